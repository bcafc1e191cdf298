"""Time the two trackers side by side."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path
from statistics import median

from trackers import PEER_MODES, WITH_IMU, WITH_MAP, Figures, note_losses, render, track, trackers

SPEED_CASES = {  # render options, run options, then what only cuVSLAM and only rigodom take
    "720p-30Hz": ("", "--rate 30 --frames 450", "", ""),
    "720p": ("", "", "", ""),
    "720p-device": ("", "--memory device", "", ""),
    "1200p": ("--size 1920x1200", "", "", ""),
    "720p-stereo": ("--pairs 1", "", "", ""),
    "imu-30Hz": ("--speed 1.5 --frames 600", "--rate 30", "--imu --warmup 600", WITH_IMU),
    "map-30Hz": ("--speed 1.5 --frames 600", "--rate 30", "--slam --warmup 600", WITH_MAP),
    "stereo-imu-30Hz": ("--speed 1.5 --frames 600 --pairs 1", "--rate 30", "--imu --warmup 600", WITH_IMU),
    "stereo-map-30Hz": ("--speed 1.5 --frames 600 --pairs 1", "--rate 30", "--slam --warmup 600", WITH_MAP),
}


def speed_scene(args: argparse.Namespace, case: str) -> Path:
    scene, seed = SPEED_CASES[case][0], args.seeds[0]
    return render(args.work / f"speed{scene.replace(' ', '')}-{seed}", f"{scene} --seed {seed}")


def speed_columns(result: Figures) -> tuple[float, ...]:
    return (
        result["latency_ms"]["p50"],
        result["latency_ms"]["p99"],
        result["frames_per_s"],
        1e3 * result["cpu_s_per_frame"],
        result["gpu_tracker_mib"],
        100 * result["ate_rmse_m"],
    )


def time_case(args: argparse.Namespace, case: str, launcher: Iterable[str] = ()) -> dict[str, list[float]]:
    """Each tracker's median of every speed column, and their ratios. `launcher` goes before both commands."""
    folder, (_, options, theirs, ours) = speed_scene(args, case), SPEED_CASES[case]
    own = {"cuVSLAM": f"{PEER_MODES['fast']} --rectified --backend {args.backend} {theirs}", "rigodom": ours}
    # The trackers take turns, so that a slow spell of the machine falls on both.
    repeats = [
        {
            each.name: track(each.bench, folder, *f"{options} {own[each.name]}".split())
            for each in trackers(args, launcher)
        }
        for _ in range(args.repeats)
    ]
    rows = {
        name: [median(column) for column in zip(*(speed_columns(repeat[name]) for repeat in repeats), strict=True)]
        for name in repeats[0]
    }
    if args.rigodom:
        both = zip(rows["rigodom"], rows["cuVSLAM"], strict=True)
        rows["ratio"] = [figure / peers if peers else float("nan") for figure, peers in both]
        for repeat in repeats:
            note_losses(case, repeat["rigodom"])
    return rows


def print_speed_header() -> None:
    print(f"{'':28}{'p50 ms':>9}{'p99 ms':>9}{'frames/s':>9}{'CPU ms':>9}{'GPU MiB':>9}{'ATE cm':>9}")


def print_speed(label: str, rows: dict[str, list[float]]) -> None:
    for name, figures in rows.items():
        print(f"{label:16}{name:12}" + "".join(f"{x:9.2f}" for x in figures), flush=True)


def speed(args: argparse.Namespace) -> Figures:
    if not args.peer:
        sys.exit("speed needs --peer: timings from another run don't compare")
    rows = {}
    print_speed_header()
    for case in args.cases:
        rows[case] = time_case(args, case)
        print_speed(case, rows[case])
    return rows
