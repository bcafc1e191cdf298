"""The processes at both ends of a timed run: a publisher for each stereo pair, and listeners that do nothing."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from live.node import BIN, PATIENCE_S, PROFILE, image_profile, running
from live.recording import INFO_TYPE, TRANSPORTS, Recording


class Set(NamedTuple):
    """One frame set of a run."""

    # The recording's frame that it shows.
    frame: int
    # The index of its messages among each camera's.
    message: int
    stamp_ns: int


def back_and_forth(stamps_ns: Sequence[int], sets: int) -> list[Set]:
    """Goes through a recording and back again, with rising stamps."""
    last = len(stamps_ns) - 1
    frames = [last - abs(last - count % (2 * last)) for count in range(sets)]
    steps_ns = np.abs(np.diff([stamps_ns[frame] for frame in frames], prepend=stamps_ns[0]))
    return list(map(Set, frames, frames, (stamps_ns[0] + np.cumsum(steps_ns)).tolist()))


class Pair:
    """The messages of two cameras, in memory that a publishing process can map."""

    def __init__(self, recording: Recording, cameras: Sequence[int]) -> None:
        self.tape = os.fdopen(os.memfd_create("tape"), "wb")
        self.topics: list[str] = []
        # For each topic, the offset and the length of each message.
        self.places: list[list[tuple[int, int]]] = []
        for camera in cameras:
            self._add(TRANSPORTS[recording.transport], recording.image_topic(camera), recording.images[camera])
            self._add(INFO_TYPE, f"/visual_slam/camera_info_{camera}", [recording.infos[camera]])
        self.tape.flush()

    def _add(self, kind: str, topic: str, messages: list[bytes]) -> None:
        self.topics += [kind, topic]
        self.places.append([(self.tape.tell(), self.tape.write(message)) for message in messages])

    def calls(self, plan: Sequence[Set], dues_ns: Sequence[int]) -> bytes:
        lines = []
        for each, due_ns in zip(plan, dues_ns, strict=True):
            for topic, places in enumerate(self.places):
                offset, length = places[each.message % len(places)]
                lines.append(f"{due_ns} {topic} {offset} {length} {each.stamp_ns}\n")
        return "".join(lines).encode()


class Publishers:
    """They have the shipped DDS profile. Each sends its left image, its right one, and a CameraInfo after either."""

    def __init__(self, stack: ExitStack, pairs: Sequence[Pair]) -> None:
        self.pairs, self.processes = pairs, []
        self.outputs = [stack.enter_context(tempfile.TemporaryFile()) for _ in pairs]  # noqa: SIM115
        for pair, output in zip(pairs, self.outputs, strict=True):
            process = subprocess.Popen(
                [BIN / "probe_publish", str(pair.tape.fileno()), *pair.topics],
                pass_fds=[pair.tape.fileno()],
                env=os.environ | {PROFILE: image_profile()},
                stdin=subprocess.PIPE,
                stdout=output,
            )
            stack.callback(process.kill)
            self.processes.append(process)

    def start(self, plan: Sequence[Set], dues_ns: Sequence[int]) -> None:
        for pair, process in zip(self.pairs, self.processes, strict=True):
            assert process.stdin
            process.stdin.write(pair.calls(plan, dues_ns))
            process.stdin.close()

    def calls_ns(self) -> list[tuple[int, int]]:
        """Waits for their end. Returns when the publish calls of each set's first and last image began."""
        began_ns = []
        for pair, process, output in zip(self.pairs, self.processes, self.outputs, strict=True):
            if process.wait():
                raise RuntimeError("a publisher has failed")
            output.seek(0)
            began_ns.append(np.loadtxt(output, np.int64).reshape(-1, len(pair.places))[:, ::2])
        return [(min(images), max(images)) for images in np.hstack(began_ns).tolist()]


class Arrivals:
    """When a listener took each message of its topic."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # By stamp. It is filled in when the listener has ended.
        self.times_ns: dict[int, int] = {}

    def has_publisher(self) -> bool:
        return self.path.stat().st_size > 0


@contextmanager
def listening(kind: str, topic: str) -> Iterator[Arrivals]:
    with tempfile.NamedTemporaryFile() as output:
        arrivals = Arrivals(Path(output.name))
        with running([str(BIN / "probe_listen"), kind, topic], output) as process:
            yield arrivals
        if process.wait(PATIENCE_S):
            raise RuntimeError(f"the listener to {topic} has failed: {arrivals.path.read_text()[-500:]}")
        lines = [line.split() for line in arrivals.path.read_text().splitlines() if line[:1].isdigit()]
        arrivals.times_ns = {int(stamp_ns): int(at_ns) for stamp_ns, at_ns in lines}
