#!/usr/bin/env python3
"""Run cuVSLAM 17.0.0 as a benchmark peer. The library is a third party's build of a fork: see cuvslam_prepare.py.

  prepare DIR        download the pinned wheel and write DIR/libcuvslam.so.xz (needs pip and zstd)
  run DIR SEQ OUT    track SEQ; write OUT.tum and OUT.json (needs an NVIDIA GPU and CUDA 13)
  score SEQ TUM      the same accuracy figures for any tracker's TUM trajectory

SEQ is an EuRoC ASL folder with any even number of cameras, or a KITTI odometry sequence.

The library is under the NVIDIA Community License, which allows its use only on systems with
NVIDIA hardware. Never commit it. `run` and `score` need numpy, scipy, PyYAML and OpenCV.
"""

import argparse
import hashlib
import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from cuvslam_library import MODES, Library, Tracker
from cuvslam_prepare import prepare
from sequences import accuracy, load_images, read_sequence, to_matrices

WARMUP_FRAMES = 150  # tracked by a throw-away tracker, so that every kernel is loaded
UNTIMED_FRAMES = 10  # a new tracker allocates during its first frames


def playlist(stamps: np.ndarray, count: int) -> tuple[list[int], list[int]]:
    """`count` frame numbers and rising time stamps, playing back and forth if need be."""
    last = len(stamps) - 1
    frames = last - np.abs(np.arange(count) % (2 * last) - last)
    return frames.tolist(), (stamps[0] + np.append(0, np.abs(np.diff(stamps[frames])).cumsum())).tolist()


def run(args: argparse.Namespace) -> None:
    sequence = read_sequence(args.sequence, args.cameras)
    count = args.frames or len(sequence.stamps)
    if min(count, len(sequence.stamps)) < 2:
        sys.exit("at least two frames are needed")
    frames, stamps = playlist(sequence.stamps, count)
    images = load_images(sequence.files[:count])
    library = Library(args.peer)
    address = library.place(images, args.memory)

    tracker = Tracker(library, sequence.lenses, images, address, args)
    for frame, stamp in zip(frames[:WARMUP_FRAMES], stamps, strict=False):
        tracker.track(frame, stamp)
    tracker.close()

    idle_mib = library.used_mib()
    tracker = Tracker(library, sequence.lenses, images, address, args)
    untimed, results = min(UNTIMED_FRAMES, count // 4), []
    begin = time.perf_counter()
    for index, (frame, stamp) in enumerate(zip(frames, stamps, strict=False)):
        if index == untimed:
            wall, cpu = time.perf_counter(), time.process_time()
        if args.rate:
            time.sleep(max(0.0, begin + index / args.rate - time.perf_counter()))
        results.append(tracker.track(frame, stamp))
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    used_mib = library.used_mib()
    tracker.close()

    valid = np.array([pose is not None and np.isfinite(pose).all() for pose, _ in results])
    poses = np.array([pose for (pose, _), ok in zip(results, valid, strict=False) if ok]).reshape(-1, 7)
    mount, estimate = sequence.lenses[0].body_from_camera, np.full((count, 4, 4), np.nan)
    if valid.any():
        estimate[valid] = mount @ to_matrices(poses[:, 4:], Rotation.from_quat(poses[:, :4])) @ np.linalg.inv(mount)
    ms = 1e3 * np.array([elapsed for _, elapsed in results])
    timed = ms[untimed:]
    report = {
        "sequence": str(args.sequence),
        "cameras": images.shape[1],
        "size": images.shape[:1:-1],
        "frames": count,
        **{name: getattr(args, name) for name in ("backend", "mode", "rectified", "sync_ba", "memory", "rate")},
        "latency_ms": {
            "mean": timed.mean(),
            "p50": np.median(timed),
            "p99": np.percentile(timed, 99),
            "max": timed.max(),
        },
        "frames_per_s": len(timed) / wall,
        "cpu_s_per_frame": cpu / len(timed),
        "gpu_tracker_mib": used_mib - idle_mib,
        "gpu_total_mib": used_mib - (images.nbytes / 2**20 if args.memory == "device" else 0),
        "host_peak_mib": (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - images.nbytes) / 2**20,
        "lost_frames": int((~valid).sum()),
        "poses_sha256": hashlib.sha256(poses.tobytes()).hexdigest()[:16],
        **accuracy(estimate, sequence.truth[frames]),
    }
    print(json.dumps(report))
    args.out.parent.mkdir(parents=True, exist_ok=True)
    Path(f"{args.out}.json").write_text(json.dumps({**report, "frame_ms": ms.round(3).tolist()}) + "\n")
    with open(f"{args.out}.tum", "w") as file:
        for index in np.flatnonzero(valid):
            values = (*estimate[index, :3, 3], *Rotation.from_matrix(estimate[index, :3, :3]).as_quat())
            seconds, nanoseconds = divmod(stamps[index], 10**9)
            print(f"{seconds}.{nanoseconds:09d}", *(f"{x:.9f}" for x in values), file=file)


def score(args: argparse.Namespace) -> None:
    sequence, rows = read_sequence(args.sequence), np.loadtxt(args.trajectory, ndmin=2)
    gaps = np.abs(sequence.stamps[:, None] / 1e9 - rows[:, 0])
    estimate = to_matrices(rows[:, 1:4], Rotation.from_quat(rows[:, 4:8]))[gaps.argmin(1)]
    lost = gaps.min(1) > 1e-3
    estimate[lost] = np.nan
    print(json.dumps({"lost_frames": int(lost.sum()), **accuracy(estimate, sequence.truth)}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)

    def command(action: Callable[[argparse.Namespace], None], *paths: str) -> Callable[..., argparse.Action]:
        sub = commands.add_parser(action.__name__)
        sub.set_defaults(action=action)
        for path in paths:
            sub.add_argument(path, type=Path)
        return sub.add_argument

    add = command(prepare, "peer")
    add("--arch", type=int, default=90, help="compute capability, 89 or later; 90 is the H100 and H200")
    add("--keep-checkpoint-copy", action="store_true", help="leave the fork's per-frame image copy in")
    add = command(run, "peer", "sequence", "out")
    add("--backend", choices=["gpu", "cpu"], default="gpu", help="cpu still needs a GPU in the machine")
    add("--mode", choices=MODES, default="precision")
    add("--rectified", action="store_true", help="search stereo matches along rows only")
    add("--sync-ba", action="store_true", help="bundle adjustment inside Track(), not on its own thread")
    add("--memory", choices=["host", "pinned", "device"], default="host", help="where the images wait")
    add("--cameras", type=int, help="use only the first N cameras")
    add("--frames", type=int, help="more than the sequence has plays it back and forth")
    add("--rate", type=float, help="feed frames at this rate in Hz, not back to back")
    command(score, "sequence", "trajectory")
    args = parser.parse_args()
    args.action(args)


if __name__ == "__main__":
    main()
