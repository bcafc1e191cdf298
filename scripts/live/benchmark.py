"""Feeds the node image topics over DDS at a fixed rate, and prints what it measured as JSON.

Each stereo pair has a publishing process with the shipped DDS profile. A run that is longer than its recording goes
back and forth through it, with rising stamps.
"""

import argparse
import json
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rclpy
from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo

from live.cameras import Cameras
from live.node import BIN, Listener, node_command, running, stamp_ns, stamp_ns_of_bytes, start_ros, values
from live.recording import Recording, as_rgb8, convert_asl, simulate
from live.truth import Truth

MEMORY_SAMPLES = 10


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench-node", description=__doc__)
    add = parser.add_argument
    add("--input", type=Path, help="an ASL folder, or a bag from `rigodom simulate --bag`, in place of a new one")
    add("--size", default="1280x720", metavar="WxH", help="of the simulated images (default %(default)s)")
    add("--pairs", type=int, default=3, help="simulated stereo pairs (default %(default)s)")
    add("--frames", type=int, default=90, help="simulated frame sets (default %(default)s)")
    add("--encoding", choices=["mono8", "rgb8"], default="mono8", help="what a bag's grey images are sent as")
    add("--rate", type=float, metavar="HZ", help="frame sets a second (default: the recording's)")
    add("--duration", type=float, metavar="S", help="how long to feed (default: once through the recording)")
    add("--backend", choices=["auto", "gpu", "cpu"], default="auto")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="a parameter of the node")
    add("--no-offline", action="store_true", help="leave out `rigodom run` on the same frames")
    return parser.parse_args()


def schedule(stamps_ns: Sequence[int], sets: int) -> list[tuple[int, int]]:
    """The frame and the stamp of each set."""
    last = len(stamps_ns) - 1
    frames = [last - abs(last - count % (2 * last)) for count in range(sets)]
    steps_ns = np.abs(np.diff([stamps_ns[frame] for frame in frames], prepend=stamps_ns[0]))
    return list(zip(frames, (stamps_ns[0] + np.cumsum(steps_ns)).tolist(), strict=True))


def feed(bag: Path, pair: int, rgb: bool, plan: list[tuple[int, int]], rate: float, parent: Connection) -> None:
    """Publishes one pair from the time that the parent sends. Sends back when each set had been published."""
    start_ros(publishes_images=True)
    recording = Recording.read(bag, range(2 * pair, 2 * pair + 2))
    if rgb:
        recording.images = {camera: list(map(as_rgb8, images)) for camera, images in recording.images.items()}
    node = rclpy.create_node(f"pair_{pair}", start_parameter_services=False)
    cameras = Cameras(node, recording)
    cameras.send_mounts()
    while not parent.poll(0.05):
        cameras.send_infos()
    start, published = parent.recv(), []
    for count, (frame, at_ns) in enumerate(plan):
        images = cameras.frame(frame, at_ns)
        time.sleep(max(0.0, start + count / rate - time.monotonic()))
        cameras.send_infos()
        cameras.send(images)
        published.append(time.monotonic())
    parent.send(published)
    parent.recv()
    node.destroy_node()


class Usage(NamedTuple):
    time_s: float
    cpu_s: float
    resident_mb: float
    # The part of that which is the publishers' DDS segments, mapped into the node.
    shared_mb: float


def usage(pid: int) -> Usage:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    kibibytes = dict(re.findall(r"(\w+):\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text()))
    resident_mb, shared_mb = (round(int(kibibytes.get(key, 0)) * 1024 / 1e6, 1) for key in ("VmRSS", "RssShmem"))
    return Usage(time.monotonic(), (int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), resident_mb, shared_mb)


def spread_ms(seconds: Sequence[float]) -> dict[str, float] | None:
    shares = {"p50": 50, "p99": 99, "max": 100}
    return {name: round(1e3 * float(np.percentile(seconds, at)), 3) for name, at in shares.items()} if seconds else None


def measure(arguments: argparse.Namespace, bag: Path, settings: dict[str, str]) -> dict[str, Any]:
    recording = Recording.read(bag, range(0))
    recorded = recording.stamps_ns
    rate = arguments.rate or 1e9 * (len(recorded) - 1) / (recorded[-1] - recorded[0])
    plan = schedule(recorded, round(arguments.duration * rate) if arguments.duration else len(recorded))
    rgb = arguments.encoding == "rgb8"
    if rgb and recording.compressed:
        sys.exit("--encoding rgb8 needs a bag of raw images")
    spawn, pipes = multiprocessing.get_context("spawn"), []
    for pair in range(len(recording.infos) // 2):
        ours, theirs = spawn.Pipe()
        spawn.Process(target=feed, args=(bag, pair, rgb, plan, rate, theirs), daemon=True).start()
        theirs.close()
        pipes.append(ours)

    start_ros(publishes_images=False)
    listener = Listener()
    heard: dict[int, float] = {}

    def note_arrival(serialized: bytes) -> None:
        heard[stamp_ns_of_bytes(serialized)] = time.monotonic()

    listener.node.create_subscription(Odometry, "visual_slam/tracking/odometry", note_arrival, 1000, raw=True)
    with running(node_command(**(recording.parameters() | settings)), sys.stderr) as node:
        listener.wait(lambda: listener.diagnostics or node.poll() is not None)
        if node.returncode is not None:
            sys.exit("the node did not start")
        listener.wait_for_publishers()
        listener.wait(lambda: "CameraInfo" not in listener.report() and "transform" not in listener.report())
        start = time.monotonic() + 0.2
        for pipe in pipes:
            pipe.send(start)
        usages = [usage(node.pid)]
        while not all(pipe.poll() for pipe in pipes):
            listener.executor.spin_once(timeout_sec=0.05)
            if time.monotonic() > start + len(usages) * len(plan) / rate / MEMORY_SAMPLES:
                usages.append(usage(node.pid))
        usages.append(usage(node.pid))
        published = np.max([pipe.recv() for pipe in pipes], axis=0)
        listener.wait(lambda: plan[-1][1] in heard or time.monotonic() > published[-1] + 2)
        listener.wait_for_report()
    for pipe in pipes:
        pipe.send(None)
    for feeder in multiprocessing.active_children():
        feeder.join()
    listener.close()

    sent = {at_ns: (recorded[frame], at) for (frame, at_ns), at in zip(plan, published.tolist(), strict=True)}
    delays = [at - sent[at_ns][1] for at_ns, at in heard.items()]
    statuses, totals = [values(status) for status in listener.status], values(listener.diagnostics[-1])
    measured = {
        stamp_ns(each) for each, status in zip(listener.status, statuses, strict=True) if status["vo_state"] == "1"
    }
    truth, poses = Truth(bag / "truth.tum"), listener.poses()
    info = deserialize_message(recording.infos[0], CameraInfo)
    causes = ("missed", "bad", "out_of_order", "late", "unpaired", "uncalibrated", "skipped")
    return {
        "backend": totals["backend"],
        "cameras": len(recording.infos),
        "size": f"{info.width}x{info.height}",
        "encoding": "compressed" if recording.compressed else arguments.encoding,
        "published_hz": round((len(plan) - 1) / (published[-1] - published[0]), 2),
        "sets": len(plan),
        "poses": len(poses),
        "pose_share": round(len(poses) / len(plan), 5),
        "predicted_poses": len(poses) - len(measured),
        "sets_per_pose": round(len(plan) / max(1, len(poses)), 2),
        "images": {cause: sum(int(n) for key, n in totals.items() if key.endswith(f"_{cause}")) for cause in causes},
        "arrival_to_publish_ms": spread_ms([float(status["node_callback_execution_time"]) for status in statuses]),
        "track_ms": spread_ms([float(status["track_execution_time"]) for status in statuses]),
        "publisher_to_listener_ms": spread_ms(delays),
        "publisher_to_listener_last_tenth_ms": spread_ms(delays[-len(delays) // 10 :]),
        "cpu_cores": round((usages[-1].cpu_s - usages[0].cpu_s) / (usages[-1].time_s - usages[0].time_s), 3),
        "resident_mb": [each.resident_mb for each in usages],
        "resident_shared_mb": [each.shared_mb for each in usages],
        "ate_m": truth.ate_m([(sent[at_ns][0], place) for at_ns, place in poses]),
        "first_pass_ate_m": truth.ate_m([pose for pose in poses if pose[0] <= recorded[-1]]),
    }


def offline_ate_m(source: Path, bag: Path, settings: dict[str, str], out: Path) -> float:
    """That of `rigodom run` on one pass through the recording, scored like the node's."""
    options = [word for name, value in settings.items() for word in ("--set", f"{name}={value}")]
    subprocess.run([BIN / "rigodom", "run", source, "--out", out, *options], check=True, stdout=sys.stderr)
    estimated = Truth(out / "trajectory.tum")
    return Truth(bag / "truth.tum").ate_m(list(zip(estimated.stamps_ns, estimated.positions, strict=True)))


def main() -> None:
    arguments = parse_arguments()
    settings = {"backend": arguments.backend} | dict(setting.split("=", 1) for setting in arguments.set)
    with tempfile.TemporaryDirectory() as work:
        bag = Path(work, "bag")
        if not arguments.input:
            simulate(bag, arguments.pairs, arguments.size, arguments.frames)
        elif (arguments.input / "metadata.yaml").exists():
            bag = arguments.input
        else:
            convert_asl(arguments.input, bag)
        result = measure(arguments, bag, settings)
        if not arguments.no_offline:
            result["offline_ate_m"] = offline_ate_m(arguments.input or bag, bag, settings, Path(work, "run"))
    print(json.dumps(result))


if __name__ == "__main__":
    main()
