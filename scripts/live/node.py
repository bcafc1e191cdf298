"""The node as a process, and a listener to what it publishes."""

import os
import signal
import struct
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions

from live.truth import Position

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("RIGODOM_BIN", ROOT / "target/release"))
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
PROFILE = "FASTRTPS_DEFAULT_PROFILES_FILE"
# Long enough for a loaded machine. Only a failure waits for it.
PATIENCE_S = 60.0


def image_profile() -> str:
    """The DDS profile for a process that publishes images."""
    return str(ROOT / "config/fastdds.xml")


def start_ros(publishes_images: bool) -> None:
    if publishes_images:
        os.environ[PROFILE] = image_profile()
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)


def node_command(*arguments: str, **parameters: object) -> list[str]:
    settings = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
    return [str(BIN / "rigodom_node"), "--ros-args", *arguments, *settings]


@contextmanager
def running(command: Sequence[str], log: IO[Any] | None = None) -> Iterator["subprocess.Popen[bytes]"]:
    """Starts a process with the default DDS settings, and stops it as Ctrl-C would."""
    environment = {name: value for name, value in os.environ.items() if name != PROFILE}
    process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(PATIENCE_S)
        finally:
            process.kill()


def stamp_ns(message: Any) -> int:
    return int(message.header.stamp.sec * 10**9 + message.header.stamp.nanosec)


def stamp_ns_of_bytes(serialized: bytes) -> int:
    """The stamp of a serialized message that starts with a header."""
    sec, nanosec = struct.unpack_from("<iI", serialized, 4)
    return int(sec * 10**9 + nanosec)


def restamped(serialized: bytes, new_ns: int) -> bytes:
    return b"".join((serialized[:4], struct.pack("<iI", *divmod(new_ns, 10**9)), memoryview(serialized)[12:]))


def position(odometry: Any) -> Position:
    point = odometry.pose.pose.position
    return (point.x, point.y, point.z)


def values(diagnostics: Any) -> dict[str, str]:
    return {entry.key: entry.value for entry in diagnostics.status[0].values}


class Listener:
    """Keeps every message of the node's main topics."""

    def __init__(self, namespace: str = "") -> None:
        self.node = rclpy.create_node("listener", namespace=namespace, start_parameter_services=False)
        self.executor = SingleThreadedExecutor()
        self.executor.add_node(self.node)
        self.odometry = self.listen(Odometry, "visual_slam/tracking/odometry")
        self.status = self.listen(DiagnosticArray, "visual_slam/status")
        self.diagnostics = self.listen(DiagnosticArray, "/diagnostics")

    def listen(self, kind: type, topic: str) -> list[Any]:
        messages: list[Any] = []
        self.node.create_subscription(kind, topic, messages.append, 1000)
        return messages

    def report(self) -> str:
        """The message of the latest /diagnostics."""
        return str(self.diagnostics[-1].status[0].message) if self.diagnostics else ""

    def wait(self, done: Callable[[], object], patience_s: float = PATIENCE_S) -> None:
        deadline = time.monotonic() + patience_s
        while not done():
            if time.monotonic() > deadline:
                raise TimeoutError(
                    f"gave up after {patience_s:.0f} s. The node last said: {self.report() or 'nothing'}"
                )
            self.executor.spin_once(timeout_sec=0.05)

    def wait_for_report(self, *words: str) -> None:
        """Waits for a new /diagnostics message that holds all the words."""
        heard = len(self.diagnostics)
        self.wait(lambda: len(self.diagnostics) > heard and all(word in self.report() for word in words))

    def wait_for_publishers(self) -> None:
        """Waits until the node has found a publisher for every image topic that it waits for."""
        self.wait(lambda: self.diagnostics and "which has no publisher" not in self.report())

    def poses(self) -> list[tuple[int, Position]]:
        return [(stamp_ns(odometry), position(odometry)) for odometry in self.odometry]

    def close(self) -> None:
        self.executor.shutdown()
        self.node.destroy_node()
