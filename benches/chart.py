#!/usr/bin/env python3
"""Draw the README's latency chart from the --json file of `compare.py speed`."""

import argparse
import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

# Mid tones on a transparent ground read on both light and dark pages.
INK = "#768390"
COLOURS = {"rigodom": "#2f81f7", "cuVSLAM": "#c9822b"}
STYLE = {
    "font.size": 10,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": INK,
    "xtick.color": INK,
    "ytick.color": INK,
    "svg.hashsalt": "rigodom",  # else the ids in the file are random
}
BAR = 0.36
PEER_NOTE = "cuVSLAM is a third party's build of a fork, prepared for this GPU as docs/performance.md describes."


def draw(cases: dict[str, dict[str, list[float]]]) -> Figure:
    figure = Figure(figsize=(7, 1.2 + 0.52 * len(cases)), layout="constrained")
    axes = figure.subplots()
    for row, trackers in enumerate(cases.values()):
        for offset, (name, colour) in zip((-BAR / 2, BAR / 2), COLOURS.items(), strict=True):
            y, (p50, p99) = row + offset, trackers[name][:2]
            axes.barh(y, p50, 0.9 * BAR, color=colour)
            axes.plot([p50, p99], [y, y], color=colour, linewidth=1, marker="|", markevery=[1], markeredgewidth=1.5)
            axes.annotate(f"{p50:.2f} / {p99:.2f}", (p99, y), (5, 0), textcoords="offset points", va="center", size=8.5)
    axes.set_yticks(range(len(cases)), list(cases))
    axes.invert_yaxis()
    axes.set_xlim(0, 1.16 * max(trackers[name][1] for trackers in cases.values() for name in COLOURS))
    axes.set_xlabel("Latency from images to pose, ms (p50 / p99)")
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    keys = [Patch(color=colour, label=f"{name} p50") for name, colour in COLOURS.items()]
    mark = Line2D([], [], color=INK, linestyle="", marker="|", markeredgewidth=1.5, label="p99")
    figure.legend(handles=[*keys, mark], loc="outside upper center", ncols=3, frameon=False)
    figure.supxlabel(PEER_NOTE, size=8.5)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speed_json", type=Path)
    parser.add_argument("out", type=Path, help="an .svg or .png file")
    args = parser.parse_args()
    cases = json.loads(args.speed_json.read_text())
    if not cases or not all(COLOURS.keys() <= trackers.keys() for trackers in cases.values()):
        parser.error(f"{args.speed_json} is not from a speed run of both trackers")
    with matplotlib.rc_context(STYLE):
        draw(cases).savefig(args.out, transparent=True, metadata={"Date": None})


if __name__ == "__main__":
    main()
