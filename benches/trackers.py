"""Render a scene, run either tracker on it in a process of its own, and time the two side by side."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from honesty import honesty

Figures = dict[str, Any]

HERE = Path(__file__).resolve().parent
PEER_MODES = {"default": [], "sync": ["--sync-ba"], "fast": ["--mode", "performance"]}
SPEED_CASES = {  # render options, run options
    "720p-30Hz": ("", "--rate 30 --frames 450"),
    "720p": ("", ""),
    "720p-device": ("", "--memory device"),
    "1200p": ("--size 1920x1200", ""),
    "720p-stereo": ("--pairs 1", ""),
}
LOSSES: list[str] = []  # rigodom's runs that lack a pose for some frame


def call(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))}: exit {done.returncode}\n{done.stderr[-800:]}")
    return done.stdout


def last_json(text: str) -> Figures:
    figures: Figures = json.loads([line for line in text.splitlines() if line.startswith("{")][-1])
    return figures


def script(name: str, *args: object) -> str:
    return call(sys.executable, HERE / name, *args)


def render(folder: Path, options: str) -> Path:
    if not (folder / "done").exists():
        script("render_rig.py", folder, "--format", "pgm", *options.split())
        (folder / "done").touch()
    return folder


def note_losses(sequence: Path, result: Figures) -> None:
    if result["lost_frames"]:
        LOSSES.append(f"{sequence.name}: {result['lost_frames']}")


def peer(args: argparse.Namespace, sequence: Path, *options: str, launcher: Sequence[str] = ()) -> Figures:
    with tempfile.TemporaryDirectory() as out:
        return last_json(
            call(
                *launcher, sys.executable, HERE / "cuvslam_peer.py", "run", args.peer, sequence, f"{out}/run", *options
            )
        )


def rigodom(
    args: argparse.Namespace, verb: str, sequence: Path, *options: str, launcher: Sequence[str] = ()
) -> Figures:
    """What the command printed (bench only), with its trajectory scored as cuVSLAM's is."""
    with tempfile.TemporaryDirectory() as out:
        printed = call(*launcher, args.rigodom, verb, sequence, "--backend", args.backend, "--out", out, *options)
        score = last_json(script("cuvslam_peer.py", "score", sequence, f"{out}/trajectory.tum"))
        if verb == "run":
            score |= honesty(sequence, Path(out) / "frames.csv")
    result = {**last_json(printed), "ate_rmse_m": score["ate_rmse_m"]} if verb == "bench" else score
    note_losses(sequence, result)
    return result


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


def time_case(args: argparse.Namespace, case: str, launcher: Sequence[str] = ()) -> dict[str, list[float]]:
    """Each tracker's median of every speed column, and their ratios. `launcher` goes before both commands."""
    sequence, options = speed_scene(args, case), SPEED_CASES[case][1].split()
    fastest = [*PEER_MODES["fast"], "--rectified", "--backend", args.backend]
    runners: dict[str, Callable[[], Figures]] = {
        "cuVSLAM": lambda: peer(args, sequence, *options, *fastest, launcher=launcher)
    }
    if args.rigodom:
        runners["rigodom"] = lambda: rigodom(args, "bench", sequence, *options, launcher=launcher)
    # The trackers take turns, so that a slow spell of the machine falls on both.
    repeats = [{name: speed_columns(run()) for name, run in runners.items()} for _ in range(args.repeats)]
    rows = {
        name: [median(column) for column in zip(*(repeat[name] for repeat in repeats), strict=True)] for name in runners
    }
    if args.rigodom:
        rows["ratio"] = [
            ours / theirs if theirs else float("nan")
            for ours, theirs in zip(rows["rigodom"], rows["cuVSLAM"], strict=True)
        ]
    return rows


def print_speed_header() -> None:
    print(f"{'':26}{'p50 ms':>9}{'p99 ms':>9}{'frames/s':>9}{'CPU ms':>9}{'GPU MiB':>9}{'ATE cm':>9}")


def print_speed(label: str, rows: dict[str, list[float]]) -> None:
    for name, figures in rows.items():
        print(f"{label:14}{name:12}" + "".join(f"{x:9.2f}" for x in figures), flush=True)
