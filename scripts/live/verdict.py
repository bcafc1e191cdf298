"""The demo's verdict. As a program it judges a summary.json of `rigodom run`, and needs no ROS."""

import json
import sys
from pathlib import Path

MIN_POSE_SHARE = 0.99
MAX_ERROR_SHARE = 0.001


def judge(sets: int, poses: int, ate_m: float, path_m: float) -> int:
    """Prints the figures, and returns the exit status."""
    good = poses >= MIN_POSE_SHARE * sets and ate_m < MAX_ERROR_SHARE * path_m
    print(f"poses: {poses} of {sets} frame sets (at least {MIN_POSE_SHARE:.0%} wanted)")
    print(
        f"error: {1000 * ate_m:.1f} mm ATE over {path_m:.1f} m, {ate_m / max(path_m, 1e-9):.3%} of the path "
        f"(under {MAX_ERROR_SHARE:.1%} wanted)"
    )
    print("the demo passed" if good else "the demo FAILED")
    return 0 if good else 1


if __name__ == "__main__":
    summary = json.loads(Path(sys.argv[1]).read_text())
    sets, ate_m = summary["frames"], summary.get("ate_rmse_m")
    sys.exit(judge(sets, sets - summary["lost_frames"], float("inf") if ate_m is None else ate_m, summary["path_m"]))
