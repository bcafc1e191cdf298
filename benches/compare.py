#!/usr/bin/env python3
"""Put rigodom and cuVSLAM side by side on the same images. docs/performance.md has the method.

  accuracy   ATE on rendered scenes and on recorded sequences, against cuVSLAM's best mode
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
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from stress import PARTS, stress
from trackers import (
    HERE,
    LOSSES,
    PEER_MODES,
    SPEED_CASES,
    Figures,
    peer,
    print_speed,
    print_speed_header,
    render,
    rigodom,
    time_case,
)

SCENES = {
    "clean": "",
    "handheld": "--motion handheld --exposure-ms 8 --samples 8",
    "fast": "--motion handheld --fps 10 --frames 240",
    "dim": "--noise 6 --gain-drift 0.4 --blur 1.2",
    "fisheye": "--lens equidistant",
    "cover": "--cover 240:390",
    "mover": "--mover 200:500",
    "imperfect": "--miscalibrate --frames 480",
}


def accuracy(args: argparse.Namespace) -> Figures:
    stored = json.loads(args.stored.read_text())
    cases: dict[str, Any] = {
        f"{scene}/{seed}": f"{SCENES[scene]} --seed {seed}" for scene in args.scenes for seed in args.seeds
    }
    cases |= {path.name: path for path in args.recorded}

    def measure(name: str) -> Figures:
        rendered = isinstance(cases[name], str)
        sequence = render(args.work / name.replace("/", "-"), cases[name]) if rendered else cases[name]
        row = {"peer_ate_m": stored.get(name)}
        if args.peer:
            ideal = name.split("/")[0] in SCENES.keys() - {"fisheye", "imperfect"}
            rectified = ["--rectified"] if ideal or (sequence / "calib.txt").exists() else []
            row["peer_ate_m"] = {
                mode: round(peer(args, sequence, *options, *(rectified if mode == "fast" else []))["ate_rmse_m"], 5)
                for mode, options in PEER_MODES.items()
            }
        if args.rigodom:
            row |= rigodom(args, "run", sequence)
        if rendered and not args.keep:
            shutil.rmtree(sequence)
        return row

    with ThreadPoolExecutor(args.jobs) as pool:
        rows = dict(zip(cases, pool.map(measure, cases), strict=False))
    print(f"{'ATE, cm':18}{'rigodom':>9}{'cuVSLAM':>9}{'ratio':>7}{'lost':>6}{'tracking':>10}{'5 sigma':>9}  best mode")
    for group in dict.fromkeys(name.split("/")[0] for name in rows):
        members = [row for name, row in rows.items() if name.split("/")[0] == group]
        if not all(row["peer_ate_m"] for row in members):
            sys.exit(f"no stored cuVSLAM figure for {group}: pass --peer")
        theirs, mode = min((geometric_mean(row["peer_ate_m"][mode] for row in members), mode) for mode in PEER_MODES)
        ours = geometric_mean(row.get("ate_rmse_m", float("nan")) for row in members)
        tracking = min(row.get("tracking_share", float("nan")) for row in members)
        wrong = max(row.get("wrong_share", float("nan")) for row in members)
        lost = sum(row.get("lost_frames", 0) for row in members)
        print(f"{group:18}{100 * ours:9.2f}{100 * theirs:9.2f}{ours / theirs:7.2f}{lost:6}", end="")
        print(f"{tracking:10.1%}{wrong:9.2%}  {mode}".replace("nan%", "   -"))
    return rows


def speed(args: argparse.Namespace) -> Figures:
    if not args.peer:
        sys.exit("speed needs --peer: timings from another run don't compare")
    rows = {}
    print_speed_header()
    for case in args.cases:
        rows[case] = time_case(args, case)
        print_speed(case, rows[case])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("what", choices=["accuracy", "speed", "stress"])
    add("--rigodom", type=lambda path: Path(path).resolve(), help="the rigodom executable")
    add("--backend", default="gpu")
    add("--peer", type=Path, help="the folder that `cuvslam_peer.py prepare` wrote")
    add("--stored", type=Path, default=HERE / "peer_accuracy.json", help="cuVSLAM's ATE, used without --peer")
    add("--scenes", nargs="*", choices=SCENES, default=list(SCENES))
    add("--seeds", nargs="+", type=int, default=[1, 2, 3])
    add("--recorded", nargs="*", type=Path, default=[], help="EuRoC or KITTI folders")
    add("--cases", nargs="+", choices=SPEED_CASES, default=list(SPEED_CASES))
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="which parts of stress to run")
    add("--repeats", type=int, default=1)
    add("--jobs", type=int, default=5, help="accuracy cases at once; each rendered one takes 4 GB of disk")
    add("--work", type=Path, default=Path(tempfile.gettempdir()) / "rigodom-scenes")
    add("--keep", action="store_true", help="keep the rendered accuracy scenes for the next run")
    add("--json", type=Path)
    args = parser.parse_args()
    print("cuVSLAM is a third party's build of a fork: docs/performance.md says how it is prepared")
    rows = {"accuracy": accuracy, "speed": speed, "stress": stress}[args.what](args)
    if args.json:
        args.json.write_text(json.dumps(rows, indent=1) + "\n")
    if LOSSES:
        sys.exit(f"frames without a pose, so these figures do not count: {', '.join(LOSSES)}")


if __name__ == "__main__":
    main()
