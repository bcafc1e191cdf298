"""What an idle host hides: few cores, a shared GPU, larger rigs and the cost of starting."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from speed import print_speed, print_speed_header, speed_scene, time_case
from trackers import HERE, Figures, call, last_json, note_losses, render

PACED_CASE = "720p-30Hz"
RIGS = [  # stereo pairs, width, height
    *((pairs, 1280, 720) for pairs in (1, 2, 3, 4)),
    *((3, *size) for size in ((640, 360), (1920, 1200), (3840, 2160))),
]
# Short, since a 4K frame set is 50 MB, and at full speed, since a rig at rest needs no keyframes.
CLIP = "--skip 3 --frames 40"
PLAYED_FRAMES = 600


def two_cores(args: argparse.Namespace) -> Figures:
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    print(f"{PACED_CASE} on cores {cores}")
    print_speed_header()
    rows = time_case(args, PACED_CASE, launcher=["taskset", "--cpu-list", cores])
    print_speed("two-cores", rows)
    return rows


@contextmanager
def saturated_gpu() -> Iterator[None]:
    with subprocess.Popen([sys.executable, HERE / "gpu_load.py"], stdout=subprocess.PIPE) as load:
        try:
            if not (load.stdout and load.stdout.readline()):
                sys.exit("the GPU load did not start")
            yield
            if load.poll() is not None:
                sys.exit("the GPU load ended before the trackers did")
        finally:
            load.kill()


def busy_gpu(args: argparse.Namespace) -> Figures:
    speed_scene(args, PACED_CASE)  # rendered while the GPU is still free
    print(f"{PACED_CASE} beside a process that saturates the GPU")
    print_speed_header()
    with saturated_gpu():
        rows = time_case(args, PACED_CASE)
    print_speed("busy-gpu", rows)
    return rows


def scaling(args: argparse.Namespace) -> Figures:
    def clip(rig: tuple[int, int, int]) -> Path:
        (pairs, width, height), seed = rig, args.seeds[0]
        options = f"{CLIP} --pairs {pairs} --size {width}x{height} --seed {seed}"
        return render(args.work / f"scaling-{pairs}-{width}x{height}-{seed}", options)

    # Every render ends before the first clock starts.
    with ThreadPoolExecutor(len(RIGS)) as pool:
        clips = list(pool.map(clip, RIGS))
    rows = {}
    print(
        f"{'rigodom, back to back':22}"
        + "".join(f"{title:>12}" for title in ("megapixels", "p50 ms", "p99 ms", "ms a frame", "ms a MP"))
    )
    for (pairs, width, height), sequence in zip(RIGS, clips, strict=True):
        with tempfile.TemporaryDirectory() as out:
            result = last_json(
                call(
                    args.rigodom, "bench", sequence, "--backend", args.backend, "--out", out, "--frames", PLAYED_FRAMES
                )
            )
        note_losses(sequence.name, result)
        name, megapixels, ms = (
            f"{pairs} x 2 x {width}x{height}",
            2 * pairs * width * height / 1e6,
            1e3 / result["frames_per_s"],
        )
        rows[name] = {
            "megapixels": megapixels,
            "p50_ms": result["latency_ms"]["p50"],
            "p99_ms": result["latency_ms"]["p99"],
            "ms_per_frame": ms,
            "ms_per_megapixel": ms / megapixels,
        }
        print(f"{name:22}" + "".join(f"{x:12.3f}" for x in rows[name].values()), flush=True)
    return rows


def first_pose(args: argparse.Namespace) -> Figures:
    """An upper bound: the whole process on two frames. The first run fills the driver's kernel cache."""
    sequence = render(args.work / f"first-pose-{args.seeds[0]}", f"--frames 2 --seed {args.seeds[0]}")

    def wall_s() -> float:
        with tempfile.TemporaryDirectory() as out:
            start = time.perf_counter()
            call(args.rigodom, "run", sequence, "--backend", args.backend, "--out", out)
            return time.perf_counter() - start

    first, second = wall_s(), wall_s()
    print(f"first pose within {second:.3f} s of launch ({first:.3f} s in the run before)")
    return {"first_run_s": first, "second_run_s": second}


PARTS = {"two-cores": two_cores, "busy-gpu": busy_gpu, "scaling": scaling, "first-pose": first_pose}


def stress(args: argparse.Namespace) -> Figures:
    if not args.rigodom:
        sys.exit("stress needs --rigodom")
    if not args.peer and {"two-cores", "busy-gpu"} & set(args.parts):
        sys.exit("two-cores and busy-gpu need --peer: timings from another run don't compare")
    rows = {}
    for part in args.parts:
        rows[part] = PARTS[part](args)
        print(flush=True)
    return rows
