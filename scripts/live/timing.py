"""One timed run: of a build of the node, or of subscribers that do nothing."""

import os
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sensor_msgs.msg import CameraInfo
from tf2_msgs.msg import TFMessage

from live.feed import Pair, Publishers, Set, listening
from live.node import LATCHED, Listener, node_command, running, stamp_ns, values
from live.recording import TRANSPORTS, Recording
from live.truth import Truth

MEMORY_SAMPLES = 10
# A publisher may learn of a subscriber a little after the subscriber has learnt of it, and must read its plan.
SETTLE_NS = 1_500_000_000
CAUSES = ("missed", "bad", "undecoded", "out_of_order", "late", "unpaired", "uncalibrated", "skipped")


class Usage(NamedTuple):
    time_s: float
    # The CPU time: in all, and by the threads' names without their numbers.
    ticks: int
    threads: Counter[str]
    resident_mb: float
    # The part of that which is the publishers' DDS segments, mapped into the node.
    shared_mb: float


def usage(pid: int) -> Usage:
    kibibytes = dict(re.findall(r"(\w+):\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text()))
    resident_mb, shared_mb = (round(int(kibibytes.get(key, 0)) * 1024 / 1e6, 1) for key in ("VmRSS", "RssShmem"))
    threads: Counter[str] = Counter()
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError):
            threads[re.split(r"[.-]?\d|\n", (thread / "comm").read_text())[0]] += _ticks(thread)
    return Usage(time.monotonic(), _ticks(Path(f"/proc/{pid}")), threads, resident_mb, shared_mb)


def _ticks(task: Path) -> int:
    user, system = (task / "stat").read_text().rpartition(")")[2].split()[11:13]
    return int(user) + int(system)


def cores(first: Usage, last: Usage) -> dict[str, Any]:
    span = os.sysconf("SC_CLK_TCK") * (last.time_s - first.time_s)
    by_thread = {name: round(ticks / span, 3) for name, ticks in (last.threads - first.threads).most_common()}
    return {"cpu_cores": round((last.ticks - first.ticks) / span, 3), "cpu_cores_by_thread": by_thread}


def spread_ms(seconds: Sequence[float]) -> dict[str, float] | None:
    shares = {"p50": 50, "p99": 99, "max": 100}
    return {name: round(1e3 * float(np.percentile(seconds, at)), 3) for name, at in shares.items()} if seconds else None


@dataclass
class Run:
    """What is fed, and how fast."""

    recording: Recording
    pairs: list[Pair]
    plan: list[Set]
    rate_hz: float
    truth: Truth

    def of_floor(self) -> dict[str, Any]:
        """A process for each camera takes its images. A set has arrived when the last of them has."""
        kind, topics = TRANSPORTS[self.recording.transport], map(self.recording.image_topic, self.recording.images)
        with ExitStack() as stack:
            waiter, publishers = stack.enter_context(closing(Listener())), Publishers(stack, self.pairs)
            cameras = [stack.enter_context(listening(kind, topic)) for topic in topics]
            waiter.wait(lambda: all(camera.has_publisher() for camera in cameras))
            self._start(publishers)
            calls_ns = publishers.calls_ns()
        whole = set.intersection(*(set(camera.times_ns) for camera in cameras))
        heard_ns = {at_ns: max(camera.times_ns[at_ns] for camera in cameras) for at_ns in whole}
        return {"whole_set_share": round(len(whole) / len(self.plan), 5)} | self._delays(calls_ns, heard_ns)

    def of_node(self, folder: Path, settings: dict[str, str]) -> dict[str, Any]:
        _, *arguments = node_command(**(self.recording.parameters() | settings))
        with ExitStack() as stack:
            listener, publishers = stack.enter_context(closing(Listener())), Publishers(stack, self.pairs)
            poses = stack.enter_context(listening("nav_msgs/msg/Odometry", "/visual_slam/tracking/odometry"))
            node = stack.enter_context(running([str(folder / "rigodom_node"), *arguments], sys.stderr))
            listener.wait(lambda: (listener.diagnostics and poses.has_publisher()) or node.poll() is not None)
            if node.returncode is not None:
                sys.exit("the node did not start")
            self._calibrate(listener)
            dues_ns, usages = self._start(publishers), []
            for due_ns in np.linspace(dues_ns[0], dues_ns[-1], MEMORY_SAMPLES + 1).tolist():
                listener.wait(_is_past(due_ns), patience_s=float("inf"))
                usages.append(usage(node.pid))
            listener.wait(lambda: all(each.poll() is not None for each in publishers.processes), float("inf"))
            calls_ns = publishers.calls_ns()
            listener.wait_for_report()
        statuses = [values(status) for status in listener.status]
        return {
            **self._outcome(listener),
            **self._delays(calls_ns, poses.times_ns),
            "arrival_to_publish_ms": spread_ms([float(status["node_callback_execution_time"]) for status in statuses]),
            "track_ms": spread_ms([float(status["track_execution_time"]) for status in statuses]),
            **cores(usages[0], usages[-1]),
            "resident_mb": [each.resident_mb for each in usages],
            "resident_shared_mb": [each.shared_mb for each in usages],
        }

    def _calibrate(self, listener: Listener) -> None:
        listener.node.create_publisher(TFMessage, "/tf_static", LATCHED).publish(self.recording.mounts)
        for camera, info in enumerate(self.recording.infos):
            listener.node.create_publisher(CameraInfo, f"visual_slam/camera_info_{camera}", LATCHED).publish(info)
        listener.wait_for_publishers()
        listener.wait(lambda: "CameraInfo" not in listener.report() and "transform" not in listener.report())

    def _start(self, publishers: Publishers) -> list[int]:
        """Returns when each set is due."""
        start_ns = time.monotonic_ns() + SETTLE_NS
        dues_ns = [start_ns + round(1e9 * count / self.rate_hz) for count in range(len(self.plan))]
        publishers.start(self.plan, dues_ns)
        return dues_ns

    def _delays(self, calls_ns: list[tuple[int, int]], heard_ns: dict[int, int]) -> dict[str, Any]:
        sets = zip((each.stamp_ns for each in self.plan), calls_ns, strict=True)
        delays_s = [[(heard_ns[at] - call) / 1e9 for call in calls] for at, calls in sets if at in heard_ns]
        from_first_s, from_last_s = ([each[call] for each in delays_s] for call in (0, 1))
        return {
            "published_hz": round(1e9 * (len(calls_ns) - 1) / (calls_ns[-1][0] - calls_ns[0][0]), 2),
            "first_publish_to_listener_ms": spread_ms(from_first_s),
            "first_publish_to_listener_last_tenth_ms": spread_ms(from_first_s[-len(from_first_s) // 10 :]),
            "last_publish_to_listener_ms": spread_ms(from_last_s),
        }

    def _outcome(self, listener: Listener) -> dict[str, Any]:
        totals, poses, recorded_ns = values(listener.diagnostics[-1]), listener.poses(), self.recording.stamps_ns
        measured = {stamp_ns(status) for status in listener.status if values(status)["vo_state"] == "1"}
        shown_ns = {each.stamp_ns: recorded_ns[each.frame] for each in self.plan}
        return {
            "backend": totals["backend"],
            "poses": len(poses),
            "pose_share": round(len(poses) / len(self.plan), 5),
            "predicted_poses": len(poses) - len(measured),
            "images": {it: sum(int(n) for key, n in totals.items() if key.endswith(f"_{it}")) for it in CAUSES},
            "ate_m": self.truth.ate_m([(shown_ns[at_ns], place) for at_ns, place in poses]),
            "first_pass_ate_m": self.truth.ate_m([pose for pose in poses if pose[0] <= recorded_ns[-1]]),
        }


def _is_past(due_ns: float) -> Callable[[], bool]:
    return lambda: time.monotonic_ns() >= due_ns
