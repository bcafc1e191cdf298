"""How far the states and the twist's sigmas of a run can be believed."""

import csv
from pathlib import Path

import numpy as np
from scipy.linalg import logm
from scipy.spatial.transform import Rotation

AXES = ["vx", "vy", "vz", "wx", "wy", "wz"]


def honesty(sequence: Path, frames_csv: Path) -> dict[str, float]:
    """The share of frames called tracking, and in a rendered scene the share of those whose twist is 5 sigmas off."""
    frames = list(csv.DictReader(frames_csv.read_text().splitlines()))
    tracking = [index for index, frame in enumerate(frames) if frame["state"] == "tracking"]
    figures = {"tracking_share": len(tracking) / len(frames)}
    # Recorded truth is too rough to judge a twist by.
    if not (sequence / "render.json").exists():
        return figures
    lines = (sequence / "mav0/state_groundtruth_estimate0/data.csv").read_text().splitlines()
    truth = {row[0]: np.array(row[1:8], float) for row in csv.reader(lines[1:])}

    def world_from_base(stamp_ns: str) -> np.ndarray:
        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_quat(np.roll(truth[stamp_ns][3:], -1)).as_matrix()
        pose[:3, 3] = truth[stamp_ns][:3]
        return pose

    def is_wrong(index: int) -> bool:
        frame, before, after = frames[index], frames[index - 1]["stamp_ns"], frames[index]["stamp_ns"]
        step = np.real(logm(np.linalg.solve(world_from_base(before), world_from_base(after))))
        twist = np.array([*step[:3, 3], step[2, 1], step[0, 2], step[1, 0]]) * 1e9 / (int(after) - int(before))
        errors = np.array([float(frame[axis]) for axis in AXES]) - twist
        return bool(np.any(np.abs(errors) > [5 * float(frame[f"sigma_{axis}"]) for axis in AXES]))

    wrong = sum(is_wrong(index) for index in tracking if index > 0)
    return figures | {"wrong_share": wrong / max(len(tracking), 1)}
