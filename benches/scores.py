"""How far a trajectory is from the truth. Poses are world-from-body matrices, one a frame, NaN where there is none."""

from collections.abc import Iterable

import numpy as np

from sequences import Sequence

SETTLING_S = 5.0  # that a tracker has to find gravity
FALSE_M = 1.0  # a localisation further off than this is false; racks repeat every 2.7 m


def present(poses: np.ndarray) -> np.ndarray:
    return ~np.isnan(poses).any((1, 2))


def alignment(estimate: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The rigid transform that brings the estimated positions closest to the true ones."""
    known = present(estimate) & present(truth)
    ours, true = estimate[known, :3, 3], truth[known, :3, 3]
    u, _, vt = np.linalg.svd((true - true.mean(0)).T @ (ours - ours.mean(0)))
    transform = np.eye(4)
    transform[:3, :3] = u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt
    transform[:3, 3] = true.mean(0) - transform[:3, :3] @ ours.mean(0)
    return transform


def rms_error(estimate: np.ndarray, truth: np.ndarray) -> float:
    return float(np.sqrt(np.nanmean(((estimate - truth)[:, :3, 3] ** 2).sum(1))))


def ate(estimate: np.ndarray, truth: np.ndarray) -> float:
    return rms_error(alignment(estimate, truth) @ estimate, truth)


def held(poses: np.ndarray) -> np.ndarray:
    """Each frame without a pose takes the last one before it, or else the first."""
    known = present(poses)
    return poses[np.maximum.accumulate(np.where(known, np.arange(len(poses)), known.argmax()))]


def accuracy(estimate: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """ATE, also with the last pose held through losses; drift at the end, and over stretches of 10-40% of the path."""
    result: dict[str, float] = {"lost_frames": int((~present(estimate)).sum())}
    known = present(estimate) & present(truth)
    if known.sum() < 3:
        return result
    result |= {"ate_rmse_m": ate(estimate, truth), "held_ate_m": ate(held(estimate), truth)}
    estimate, truth = estimate[known], truth[known]
    travelled = np.append(0, np.linalg.norm(np.diff(truth[:, :3, 3], axis=0), axis=1).cumsum())
    result["path_m"] = travelled[-1]
    if travelled[-1] == 0:
        return result

    def drift_pct(first: np.ndarray | int, last: np.ndarray | int) -> np.ndarray:
        ours, true = ((np.linalg.inv(poses[first]) @ poses[last])[..., :3, 3] for poses in (estimate, truth))
        return 100 * np.linalg.norm(ours - true, axis=-1) / (travelled[last] - travelled[first])

    stretches = []
    for share in (0.1, 0.2, 0.3, 0.4):
        last = np.searchsorted(travelled, travelled + share * travelled[-1])
        first = np.flatnonzero(last < len(travelled))
        stretches.append(drift_pct(first, last[first]).mean())
    return {**result, "end_drift_pct": drift_pct(0, -1), "segment_drift_pct": np.mean(stretches)}


def tilt(up_in_body: np.ndarray, truth: np.ndarray, stamps: np.ndarray) -> dict[str, float]:
    """The RMS angle between the estimated and the true upward direction, and when it is first under a degree."""
    true, seconds = truth[:, 2, :3], (stamps - stamps[0]) / 1e9
    angles = np.degrees(np.arctan2(np.linalg.norm(np.cross(up_in_body, true), axis=1), (up_in_body * true).sum(1)))
    settled, level = angles[(seconds >= SETTLING_S) & ~np.isnan(angles)], seconds[angles < 1]
    result = {"tilt_deg": np.sqrt((settled**2).mean())} if len(settled) else {}
    return result | ({"level_s": level[0]} if len(level) else {})


def localisation(clips: Iterable[np.ndarray], sequence: Sequence, starts: list[int], in_map: bool) -> dict[str, float]:
    """Judge one trajectory for each start, already in the world's frame. Outside the map, every pose is false."""
    seconds, waits, errors, false = (sequence.stamps - sequence.stamps[0]) / 1e9, [], [], 0
    for poses, start in zip(clips, starts, strict=False):
        if not present(poses).any():
            continue
        if in_map and (error := rms_error(poses, sequence.truth)) < FALSE_M:
            waits.append(max(seconds[present(poses).argmax()] - start, 0.0))
            errors.append(error)
        else:
            false += 1
    result = {"localised": len(waits) / len(starts), "false": false}
    return result | ({"wait_s": np.mean(waits), "error_m": np.median(errors)} if waits else {})
