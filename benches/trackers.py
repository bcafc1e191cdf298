"""Run the renderer, cuVSLAM and rigodom as commands, and score both trackers alike."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np

from honesty import honesty
from scores import accuracy, alignment, ate, held, localisation, present, tilt
from sequences import read_sequence, read_trajectory, read_up

Figures = dict[str, Any]

HERE = Path(__file__).resolve().parent
WITH_IMU, WITH_MAP = "--set tracking_mode=1", "--set enable_localization_n_mapping=true"  # for rigodom
STARTS_S, CLIP_S = [0, 3, 6, 9, 12, 15], 3  # each start is a new tracker, which has one clip to find itself in the map
PATIENCE_S = 120  # with each of cuVSLAM's clips, as some visits to a three-lap map have not ended in minutes
PEER_MODES = {"default": "", "sync": "--sync-ba", "fast": "--mode performance"}
FAULTS: list[str] = []  # rigodom's runs that failed, or that lack a pose for a frame that it could see


def note_losses(name: str, report: Figures) -> None:
    if report.get("lost_frames"):
        FAULTS.append(f"{name}: {report['lost_frames']} frames without a pose")


def call(*command: object, timeout: float | None = None) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=timeout)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))}: exit {done.returncode}\n{done.stderr[-800:]}")
    return done.stdout


def last_json(text: str) -> Figures:
    figures: Figures = json.loads([line for line in text.splitlines() if line.startswith("{")][-1])
    return figures


def script(name: str, *args: object, launcher: Iterable[str] = (), timeout: float | None = None) -> str:
    return call(*launcher, sys.executable, HERE / name, *args, timeout=timeout)


def render(folder: Path, options: str) -> Path:
    if not (folder / "done").exists():
        script("render_rig.py", folder, "--format", "pgm", *options.split())
        (folder / "done").touch()
    return folder


class Peer:
    """`launcher` goes before its command."""

    name = "cuVSLAM"

    def __init__(self, args: argparse.Namespace, launcher: Iterable[str] = ()) -> None:
        self.library, self.launcher = args.peer, launcher

    def bench(self, folder: Path, out: Path, *options: object) -> Figures:
        return last_json(
            script("cuvslam_peer.py", "run", self.library, folder, out / "trajectory", *options, launcher=self.launcher)
        )

    def run(self, folder: Path, out: Path, *options: object) -> Figures:
        return self.bench(folder, out, "--warmup", 0, *options)

    def localize(self, folder: Path, out: Path, saved: Path, *options: object) -> Figures:
        try:
            return last_json(
                script(
                    "cuvslam_peer.py",
                    "localize",
                    self.library,
                    folder,
                    out / "trajectory",
                    saved,
                    "--max-poses",
                    0,
                    *options,
                    timeout=PATIENCE_S,
                )
            )
        except subprocess.TimeoutExpired:
            (out / "trajectory_map.tum").write_text("")
            return {"stopped": True}


class Rigodom:
    """`launcher` goes before its command."""

    name = "rigodom"

    def __init__(self, args: argparse.Namespace, launcher: Iterable[str] = ()) -> None:
        self.binary, self.backend, self.launcher = args.rigodom, args.backend, launcher

    def command(self, verb: str, folder: Path, out: Path, *options: object) -> str:
        return call(*self.launcher, self.binary, verb, folder, "--backend", self.backend, "--out", out, *options)

    def bench(self, folder: Path, out: Path, *options: object) -> Figures:
        return last_json(self.command("bench", folder, out, *options))

    def run(self, folder: Path, out: Path, *options: object) -> Figures:
        self.command("run", folder, out, *options)
        report = {"states": json.loads((out / "summary.json").read_text()).get("states")}
        report |= honesty(folder, out / "frames.csv")
        if WITH_IMU.split()[1] in options:
            sequence = read_sequence(folder)
            report |= tilt(read_up(out / "frames.csv", sequence.stamps), sequence.truth, sequence.stamps)
        return report

    def localize(self, folder: Path, out: Path, saved: Path, *options: object) -> Figures:
        return self.run(folder, out, *WITH_MAP.split(), "--load-map", saved, *options)


Tracker = Peer | Rigodom


def trackers(args: argparse.Namespace, launcher: Iterable[str] = ()) -> list[Tracker]:
    """Those that the arguments name."""
    peer: list[Tracker] = [Peer(args, launcher)] if args.peer else []
    return [*peer, Rigodom(args, launcher)] if args.rigodom else peer


def track(verb: Callable[..., Figures], folder: Path, *options: object) -> Figures:
    """What a tracker's `run` or `bench` reports, and the accuracy of its odometry."""
    sequence = read_sequence(folder)
    with tempfile.TemporaryDirectory() as out:
        report = verb(folder, Path(out), *options)
        score = accuracy(read_trajectory(Path(out, "trajectory.tum"), sequence.stamps), sequence.truth)
    return report | score | {"lost_frames": report.get("lost_frames", score["lost_frames"])}  # a bench may stop early


def build_map(tracker: Tracker, folder: Path, saved: Path, *options: object) -> tuple[Figures, np.ndarray]:
    """The ATE of odometry, live map poses and optimised poses; and the world-from-map transform."""
    sequence = read_sequence(folder)
    with tempfile.TemporaryDirectory() as out:
        report = tracker.run(folder, Path(out), *options, "--save-map", saved)
        odometry, live, optimized = (
            read_trajectory(Path(out, f"trajectory{kind}.tum"), sequence.stamps) for kind in ("", "_map", "_optimized")
        )
    figures = {
        "held_ate_m": ate(held(odometry), sequence.truth),
        "live_ate_m": ate(held(live), sequence.truth),
        "optimized_ate_m": ate(held(optimized), sequence.truth),
        "lost_frames": int((~present(live)).sum()),
    }
    return report | figures, alignment(optimized, sequence.truth)


def find_in_map(tracker: Tracker, folder: Path, saved: Path, world_from_map: np.ndarray, in_map: bool) -> Figures:
    sequence = read_sequence(folder)

    def clip(start: int) -> tuple[np.ndarray, Figures]:
        with tempfile.TemporaryDirectory() as out:
            report = tracker.localize(folder, Path(out), saved, "--start", start, "--duration", CLIP_S)
            poses = read_trajectory(Path(out, "trajectory_map.tum"), sequence.stamps)
        return world_from_map @ poses, report

    with ThreadPoolExecutor(len(STARTS_S)) as pool:
        clips, reports = zip(*pool.map(clip, STARTS_S), strict=False)
    figures = localisation(clips, sequence, STARTS_S, in_map) | {"stopped": sum("stopped" in each for each in reports)}
    searches = [seconds for each in reports for seconds in each.get("searches_s", [])]
    return figures | ({"search_s": mean(searches)} if searches else {})
