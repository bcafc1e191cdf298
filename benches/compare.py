#!/usr/bin/env python3
"""Put rigodom and cuVSLAM side by side on the same images. docs/performance.md has the method.

  accuracy   ATE on rendered scenes and on recorded sequences, against cuVSLAM's best mode
  inertial   ATE and the error of roll and pitch, without and with the IMU
  map        ATE with loop closure, and finding oneself in a saved map
  speed      latency, throughput, CPU time and GPU memory, both measured in this run
  stress     the paced case on two cores and beside a busy GPU; rigodom's scaling and time to the first pose

Prints a table and writes every figure to --json. Leave out --rigodom to measure cuVSLAM alone.
cuVSLAM's library is a third party's build of a fork, changed as cuvslam_prepare.py describes.
"""

import argparse
import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from statistics import geometric_mean, mean

from speed import SPEED_CASES, speed
from stress import PARTS, stress
from trackers import (
    FAULTS,
    HERE,
    PEER_MODES,
    WITH_IMU,
    WITH_MAP,
    Figures,
    Peer,
    Rigodom,
    Tracker,
    build_map,
    find_in_map,
    note_losses,
    render,
    track,
    trackers,
)

REAL = "--real-camera --lens radtan --exposure-ms 6"
CARRIED = "--size 848x480 --pairs 1 --motion handheld --exposure-ms 6 --frames 600"
BLACKOUTS = "--skip 12 --frames 960 --blackouts 20,23,26,29"  # late, as cuVSLAM is slow to take up its IMU
MAPPED = f"--size 640x400 {REAL}"
ANOTHER_DAY = f"{MAPPED} --day 1 --skip 4 --lane 0.5 --frames 540"
SCENES = {
    "accuracy": {
        "clean": "",
        "handheld": "--motion handheld --exposure-ms 8 --samples 8",
        "fast": "--motion handheld --fps 10 --frames 240",
        "dim": "--noise 6 --gain-drift 0.4 --blur 1.2",
        "fisheye": "--lens equidistant",
        "cover": "--cover 240:390",
        "mover": "--mover 200:500",
        "imperfect": "--miscalibrate --frames 480",
        "camera": f"--size 848x480 --frames 600 {REAL}",
        "rolling": "--size 848x480 --frames 600 --motion handheld --exposure-ms 6 --readout-ms 20",
        "bare": "--size 848x480 --frames 600 --bare",
    },
    "inertial": {
        "inertial": f"{CARRIED} --skip 3 --tilt 15",
        "mounted": f"{CARRIED} --skip 3 --tilt 15 --rough-imu",
        "agile": f"{CARRIED} --motion agile --exposure-ms 12 --samples 16",
        "blackout": f"{CARRIED} {BLACKOUTS}",
        "blackout6": f"{CARRIED} {BLACKOUTS} --size 640x400 --pairs 3",
    },
    "map": {
        "loops": f"{MAPPED} --pairs 1 --weave 0.3 --frames 2160",
        "loops6": f"{MAPPED} --weave 0.3 --frames 900",
    },
}
VISITS = {  # to the map of each scene
    "loops": {"revisit": f"{ANOTHER_DAY} --pairs 1", "elsewhere": f"{ANOTHER_DAY} --pairs 1 --building 1"},
    "loops6": {"reverse": f"{ANOTHER_DAY} --reverse"},
}
INERTIAL_MODES = {  # cuVSLAM's background threads get paced frames, so that they can keep up
    "cuVSLAM": {"visual": "", "inertial": "--imu --rate 30", "inertial-sync": "--imu --sync-ba"},
    "rigodom": {"visual": "", "inertial": WITH_IMU},
}
MAP_MODES = {  # the visits use the map of the last one
    "cuVSLAM": {"slam": "--slam --rate 30", "slam-sync": "--slam --sync-ba --max-poses 0"},
    "rigodom": {"slam": WITH_MAP},
}
FIGURES: dict[str, tuple[str, int, Callable[[list[float]], float]]] = {  # heading, factor, and how seeds combine
    "held_ate_m": ("ATE cm", 100, geometric_mean),
    "live_ate_m": ("live cm", 100, geometric_mean),
    "optimized_ate_m": ("final cm", 100, geometric_mean),
    "tilt_deg": ("tilt deg", 1, geometric_mean),
    "level_s": ("level s", 1, mean),
    "lost_frames": ("lost", 1, sum),
    "localised": ("found %", 100, mean),
    "false": ("false", 1, sum),
    "stopped": ("stopped", 1, sum),
    "wait_s": ("wait s", 1, mean),
    "search_s": ("search s", 1, mean),
    "error_m": ("error cm", 100, geometric_mean),
}


@contextmanager
def sequence(args: argparse.Namespace, name: str, source: str | Path) -> Iterator[Path]:
    """A recorded folder as it is, or a scene rendered for the seed in its name."""
    if isinstance(source, Path):
        yield source
        return
    yield (folder := render(args.work / name.replace("/", "-"), f"{source} --seed {name.split('/')[1]}"))
    if not args.keep:
        shutil.rmtree(folder)


def measure_all(args: argparse.Namespace, measure: Callable[[str, Path], Figures]) -> Figures:
    """The rows that `measure` returns for every case. --json is kept up to date, in case the run is cut short."""
    scenes = SCENES[args.what]
    rows: Figures = {}
    cases: dict[str, str | Path] = {f"{scene}/{seed}": scenes[scene] for scene in args.scenes for seed in args.seeds}
    cases |= {path.name: path for path in args.recorded}

    def run(name: str) -> Figures:
        with sequence(args, name, cases[name]) as folder:
            return measure(name, folder)

    with ThreadPoolExecutor(args.jobs) as pool:
        jobs = [pool.submit(run, name) for name in cases]
        for job in as_completed(jobs):
            save(args, rows := rows | job.result())
    return {name: row for job in jobs for name, row in job.result().items()}


def save(args: argparse.Namespace, rows: Figures) -> None:
    if args.json:
        args.json.write_text(json.dumps(rows, indent=1) + "\n")


def groups(rows: Figures) -> dict[str, list[Figures]]:
    names = dict.fromkeys(name.split("/")[0] for name in rows)
    return {group: [row for name, row in rows.items() if name.split("/")[0] == group] for group in names}


def accuracy(args: argparse.Namespace) -> Figures:
    stored = json.loads(args.stored.read_text())

    def measure(name: str, folder: Path) -> Figures:
        row: Figures = {"peer_ate_m": stored.get(name)}
        scene = SCENES["accuracy"].get(name.split("/")[0])
        if args.peer:
            rectified = (folder / "calib.txt").exists() or (
                scene is not None and "--lens" not in scene and "--miscalibrate" not in scene
            )
            modes = PEER_MODES | {"fast": PEER_MODES["fast"] + " --rectified" * rectified}
            runs = {mode: track(Peer(args).run, folder, *options.split()) for mode, options in modes.items()}
            row = {
                "peer_ate_m": {mode: round(run["held_ate_m"], 5) for mode, run in runs.items()},
                "peer_lost_frames": {mode: run["lost_frames"] for mode, run in runs.items()},
            }
        if args.rigodom:
            row |= track(Rigodom(args).run, folder)
            note_losses(name, row)
        return {name: row}

    rows = measure_all(args, measure)
    print(f"{'ATE, cm':18}{'rigodom':>9}{'cuVSLAM':>9}{'ratio':>7}{'lost':>6}{'tracking':>10}{'5 sigma':>9}  best mode")
    for group, members in groups(rows).items():
        if not all(row["peer_ate_m"] for row in members):
            sys.exit(f"no stored cuVSLAM figure for {group}: pass --peer")
        theirs, mode = min((geometric_mean(row["peer_ate_m"][mode] for row in members), mode) for mode in PEER_MODES)
        ours = geometric_mean(row.get("held_ate_m", float("nan")) for row in members)
        lost = sum(row.get("lost_frames", 0) for row in members)
        print(f"{group:18}{100 * ours:9.2f}{100 * theirs:9.2f}{ours / theirs:7.2f}{lost:6}", end="")
        tracking = min(row.get("tracking_share", float("nan")) for row in members)
        wrong = max(row.get("wrong_share", float("nan")) for row in members)
        print(f"{tracking:10.1%}{wrong:9.2%}  {mode}".replace("nan%", "   -"))
    return rows


@contextmanager
def attempt(tracker: Tracker, name: str, mode: str, row: Figures) -> Iterator[Callable[[Figures], None]]:
    """Gives a function that enters a mode's figures in the row. A mode that fails is reported, and the others go on."""

    def enter(report: Figures) -> None:
        figures = {key: round(report[key], 5) for key in FIGURES if key in report}
        row.setdefault(tracker.name, {})[mode] = figures | {key: report[key] for key in ("states",) if key in report}
        if tracker.name == "rigodom" and not name.startswith("blackout"):
            note_losses(f"{name} {mode}", figures)

    try:
        yield enter
    except (RuntimeError, FileNotFoundError) as error:
        print(error, file=sys.stderr)
        if tracker.name == "rigodom":
            FAULTS.append(f"{name} {mode}: failed")


def inertial(args: argparse.Namespace) -> Figures:
    def measure(name: str, folder: Path) -> Figures:
        row: Figures = {}
        for tracker in trackers(args):
            for mode, options in INERTIAL_MODES[tracker.name].items():
                with attempt(tracker, name, mode, row) as enter:
                    enter(track(tracker.run, folder, *options.split()))
        return {name: row}

    return tabulate(args, measure_all(args, measure))


def mapping(args: argparse.Namespace) -> Figures:
    def measure(name: str, folder: Path) -> Figures:
        scene, _, seed = name.partition("/")
        rows: Figures = {name: {}}
        maps = {}
        with tempfile.TemporaryDirectory() as tmp:
            for tracker in trackers(args):
                if tracker.name == "rigodom":
                    with attempt(tracker, name, "visual", rows[name]) as enter:
                        enter(track(tracker.run, folder))
                for mode, options in MAP_MODES[tracker.name].items():
                    with attempt(tracker, name, mode, rows[name]) as enter:
                        saved = Path(tmp, f"{tracker.name}-{mode}")
                        report, world_from_map = build_map(tracker, folder, saved, *options.split())
                        maps[tracker] = mode, saved, world_from_map
                        enter(report)
            for visit, options in VISITS.get(scene, {}).items() if maps else ():
                row = rows[f"{visit}/{seed}"] = {}
                with sequence(args, f"{visit}/{seed}", options) as visited:
                    for tracker, (mode, saved, world_from_map) in maps.items():
                        with attempt(tracker, f"{visit}/{seed}", mode, row) as enter:
                            enter(
                                find_in_map(tracker, visited, saved, world_from_map, in_map="--building" not in options)
                            )
        return rows

    return tabulate(args, measure_all(args, measure))


def tabulate(args: argparse.Namespace, rows: Figures) -> Figures:
    """One line for each scene, tracker and mode. Without --peer, cuVSLAM's figures are the stored ones."""
    if not args.peer:
        stored = json.loads(args.stored.read_text())
        rows = {name: {"cuVSLAM": stored.get(f"{args.what} {name}", {}), **row} for name, row in rows.items()}
    keys = [
        key
        for key in FIGURES
        if any(key in run for row in rows.values() for modes in row.values() for run in modes.values())
    ]
    print(f"{'':36}{'runs':>5}" + "".join(f"{FIGURES[key][0]:>9}" for key in keys))
    for group, members in groups(rows).items():
        lines = dict.fromkeys((tracker, mode) for row in members for tracker in row for mode in row[tracker])
        for tracker, mode in lines:
            runs = [row[tracker][mode] for row in members if mode in row.get(tracker, {})]
            columns = [([run[key] for run in runs if key in run], *FIGURES[key][1:]) for key in keys]
            print(
                f"{group:13}{tracker:9}{mode:14}{len(runs):5}"
                + "".join(
                    f" {factor * combine(values):8.{0 if combine is sum else 2}f}" if values else f"{'':9}"
                    for values, factor, combine in columns
                ).rstrip()
            )
    return rows


def main() -> None:
    actions = {"accuracy": accuracy, "inertial": inertial, "map": mapping, "speed": speed, "stress": stress}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("what", choices=actions)
    add("--rigodom", type=lambda path: Path(path).resolve(), help="the rigodom executable")
    add("--backend", default="gpu")
    add("--peer", type=Path, help="the folder that `cuvslam_peer.py prepare` wrote")
    add("--stored", type=Path, default=HERE / "peer_accuracy.json", help="cuVSLAM's figures, used without --peer")
    add("--scenes", nargs="*", help="; ".join(f"{what}: {' '.join(scenes)}" for what, scenes in SCENES.items()))
    add("--seeds", nargs="+", type=int, default=[1, 2, 3])
    add("--recorded", nargs="*", type=Path, default=[], help="EuRoC or KITTI folders")
    add(
        "--cases",
        nargs="+",
        choices=SPEED_CASES,
        default=[case for case, row in SPEED_CASES.items() if not row[3]],
        help="those with the IMU or a map run only when named",
    )
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="which parts of stress to run")
    add("--repeats", type=int, default=1)
    add("--jobs", type=int, default=5, help="cases at once; each rendered one takes up to 4 GB of disk")
    add("--work", type=Path, default=Path(tempfile.gettempdir()) / "rigodom-scenes")
    add("--keep", action="store_true", help="keep the rendered scenes for the next run")
    add("--json", type=Path)
    args = parser.parse_args()
    known = SCENES.get(args.what, {})
    args.scenes = list(known) if args.scenes is None else args.scenes
    if unknown := set(args.scenes) - set(known):
        parser.error(f"{args.what} has no scene {', '.join(sorted(unknown))}")
    print("cuVSLAM is a third party's build of a fork: docs/performance.md says how it is prepared")
    save(args, actions[args.what](args))
    if FAULTS:
        sys.exit(f"these figures do not count: {'; '.join(FAULTS)}")


if __name__ == "__main__":
    main()
