#!/usr/bin/env python3
"""Run cuVSLAM 17.0.0 as a benchmark peer. The library is a third party's build of a fork: see cuvslam_prepare.py.

  prepare DIR                 download the pinned wheel and write DIR/libcuvslam.so.xz (needs pip and zstd)
  run DIR SEQ OUT             track SEQ; write OUT.tum and OUT.json (needs an NVIDIA GPU and CUDA 13);
                              with --slam also OUT_map.tum and OUT_optimized.tum (needs a C++ compiler)
  localize DIR SEQ OUT MAP    look for the rig in a saved map; write OUT_map.tum from the frame that finds it
  score SEQ TUM               the same accuracy figures for any tracker's TUM trajectory

SEQ is an EuRoC ASL folder with any even number of cameras, or a KITTI odometry sequence.

The library is under the NVIDIA Community License, which allows its use only on systems with
NVIDIA hardware. Never commit it. The commands need numpy, scipy, PyYAML and OpenCV.
"""

import argparse
import hashlib
import json
import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from cuvslam_library import MODES, NO_POSE, Library, Tracker
from cuvslam_prepare import prepare
from scores import accuracy, tilt
from sequences import load_images, read_sequence, read_trajectory, write_trajectory

AddArgument = Callable[..., argparse.Action]

UNTIMED_FRAMES = 10  # a new tracker allocates during its first frames
HINT_ERROR_M = [0.6, -0.4, 0.0]  # cuVSLAM searches only around a hint: it gets the true pose, moved by this
SEARCH_PERIOD_S = 1.0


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
    if args.imu and (not sequence.imu or count > len(sequence.stamps)):
        sys.exit("--imu needs an imu0 folder, and cannot play back and forth")
    if args.save_map and not args.slam:
        sys.exit("--save-map needs --slam")
    frames, stamps = playlist(sequence.stamps, count)
    images, truth = load_images(sequence.files[:count]), sequence.truth[frames]
    library = Library(args.peer, args.slam)
    address = library.place(images, args.memory)

    if args.warmup:
        tracker = Tracker(library, sequence, images, address, args)
        for frame, stamp in zip(frames[: args.warmup], stamps, strict=False):
            tracker.track(frame, stamp)
        tracker.close()

    idle_mib = library.used_mib()
    tracker = Tracker(library, sequence, images, address, args)
    untimed, results, ups = min(UNTIMED_FRAMES, count // 4), [], []
    begin = time.perf_counter()
    for index, (frame, stamp) in enumerate(zip(frames, stamps, strict=False)):
        if index == untimed:
            wall, cpu = time.perf_counter(), time.process_time()
        if args.rate:
            time.sleep(max(0.0, begin + index / args.rate - time.perf_counter()))
        results.append(tracker.track(frame, stamp))
        if args.imu:
            ups.append(tracker.up_in_body())
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    used_mib = library.used_mib()

    poses, map_poses, seconds = zip(*results, strict=False)
    trajectories = {"": tracker.body_poses(poses)}
    if args.slam:
        with tempfile.TemporaryDirectory() as tmp:
            folder = args.save_map or Path(tmp)
            tracker.save_map(folder)
            np.savetxt(folder / "world_from_map.txt", truth[0])
        trajectories["_map"] = tracker.body_poses(map_poses)
        trajectories["_optimized"] = tracker.body_poses(tracker.optimized(stamps))
    tracker.close()

    ms = 1e3 * np.array(seconds)
    timed = ms[untimed:]
    options = ("backend", "mode", "rectified", "sync_ba", "imu", "slam", "memory", "rate")
    report = {
        "sequence": str(args.sequence),
        "cameras": images.shape[1],
        "size": images.shape[:1:-1],
        "frames": count,
        **{name: getattr(args, name) for name in options},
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
        "poses_sha256": hashlib.sha256(np.array(poses).tobytes()).hexdigest()[:16],
        **accuracy(trajectories[""], truth),
        **(tilt(np.array(ups), truth, np.array(stamps)) if args.imu else {}),
    }
    print(json.dumps(report))
    for suffix, trajectory in trajectories.items():
        write_trajectory(Path(f"{args.out}{suffix}.tum"), stamps, trajectory)
    Path(f"{args.out}.json").write_text(json.dumps({**report, "frame_ms": ms.round(3).tolist()}) + "\n")


def localize(args: argparse.Namespace) -> None:
    """A search holds up the frames, so its time is printed and does not show in the trajectory."""
    sequence = read_sequence(args.sequence, args.cameras)
    seconds = (sequence.stamps - sequence.stamps[0]) / 1e9 - args.start
    clip = np.flatnonzero((seconds >= 0) & (seconds < args.duration))
    images, hints = load_images([sequence.files[frame] for frame in clip]), sequence.truth[clip]
    hints[:, :3, 3] += HINT_ERROR_M
    hints = np.linalg.inv(np.loadtxt(args.map / "world_from_map.txt")) @ hints
    library = Library(args.peer, slam=True)
    tracker = Tracker(library, sequence, images, library.place(images, args.memory), args)
    searches: list[float] = []
    poses, found = [], False
    with tempfile.TemporaryDirectory() as tmp:
        folder = shutil.copytree(args.map, Path(tmp, "map"))  # the saved map stays as it is
        for index, frame in enumerate(clip):
            pose = tracker.track(index, int(sequence.stamps[frame]))[1]
            if not found and pose is not NO_POSE and seconds[frame] >= len(searches) * SEARCH_PERIOD_S:
                begin = time.perf_counter()
                pose = tracker.localize(folder, hints[index])
                searches.append(time.perf_counter() - begin)
                found = pose is not NO_POSE
            poses.append(pose if found else NO_POSE)
        tracker.close()
    write_trajectory(Path(f"{args.out}_map.tum"), sequence.stamps[clip], tracker.body_poses(poses))
    print(json.dumps({"searches_s": searches}))


def score(args: argparse.Namespace) -> None:
    sequence = read_sequence(args.sequence)
    print(json.dumps(accuracy(read_trajectory(args.trajectory, sequence.stamps), sequence.truth)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)

    def command(action: Callable[[argparse.Namespace], None], *paths: str, **defaults: object) -> AddArgument:
        sub = commands.add_parser(action.__name__)
        sub.set_defaults(action=action, **defaults)
        for path in paths:
            sub.add_argument(path, type=Path)
        return sub.add_argument

    def tracker_options(add: AddArgument) -> AddArgument:
        add("--backend", choices=["gpu", "cpu"], default="gpu", help="cpu still needs a GPU in the machine")
        add("--mode", choices=MODES, default="precision")
        add("--rectified", action="store_true", help="search stereo matches along rows only")
        add("--max-poses", type=int, default=300, help="in the map's graph; 0 is no limit")
        add("--memory", choices=["host", "pinned", "device"], default="host", help="where the images wait")
        add("--cameras", type=int, help="use only the first N cameras")
        return add

    add = command(prepare, "peer")
    add("--arch", type=int, default=90, help="compute capability, 89 or later; 90 is the H100 and H200")
    add("--keep-checkpoint-copy", action="store_true", help="leave the fork's per-frame image copy in")
    add = tracker_options(command(run, "peer", "sequence", "out"))
    add("--sync-ba", action="store_true", help="bundle adjustment and mapping inside Track(), not on their own threads")
    add("--imu", action="store_true", help="the inertial mode")
    add("--slam", action="store_true", help="keep a map and close loops")
    add("--save-map", type=Path, metavar="FOLDER")
    add("--frames", type=int, help="more than the sequence has plays it back and forth")
    add("--rate", type=float, help="feed frames at this rate in Hz, not back to back")
    add("--warmup", type=int, default=150, help="frames for a throw-away tracker, so that every kernel is loaded")
    add = tracker_options(command(localize, "peer", "sequence", "out", "map", slam=True, sync_ba=True, imu=False))
    add("--start", type=float, default=0.0, help="seconds")
    add("--duration", type=float, default=3.0, help="seconds")
    command(score, "sequence", "trajectory")
    args = parser.parse_args()
    args.action(args)


if __name__ == "__main__":
    main()
