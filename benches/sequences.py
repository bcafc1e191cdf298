"""Read EuRoC ASL and KITTI sequences, and score a trajectory against their truth."""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import yaml
from scipy.spatial.transform import Rotation, Slerp

PINHOLE, FISHEYE, BROWN = 0, 1, 2  # as cuVSLAM numbers its lens models


@dataclass
class Lens:
    intrinsics: list[float]  # fx, fy, cx, cy
    model: int
    coefficients: list[float]
    body_from_camera: np.ndarray


@dataclass
class Sequence:
    lenses: list[Lens]
    stamps: np.ndarray  # nanoseconds
    files: list[list[Path]]  # [frame][camera]
    truth: np.ndarray  # world-from-body per frame; NaN where unknown


def to_matrices(positions: np.ndarray, rotations: Rotation) -> np.ndarray:
    matrices = np.tile(np.eye(4), (len(positions), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = rotations.as_matrix(), positions
    return matrices


def csv_rows(path: Path) -> list[list[str]]:
    lines = path.read_text().splitlines()
    return [[cell.strip() for cell in line.split(",")] for line in lines if line.strip() and line[0] != "#"]


def read_asl(root: Path, cameras: int | None) -> Sequence:
    lenses: list[Lens] = []
    listings = []
    while len(lenses) != cameras and (folder := root / f"cam{len(lenses)}").is_dir():
        sensor = yaml.safe_load((folder / "sensor.yaml").read_text().replace("%YAML:1.0", ""))
        k = [float(x) for x in sensor["distortion_coefficients"]]
        if sensor["distortion_model"] == "equidistant":
            model = FISHEYE
        elif sensor["distortion_model"] in ("radial-tangential", "radtan"):
            model, k = (BROWN, [k[0], k[1], [*k, 0][4], k[2], k[3]]) if any(k) else (PINHOLE, [])
        else:
            sys.exit(f"{folder}: unknown distortion model {sensor['distortion_model']}")
        mount = np.array(sensor["T_BS"]["data"], float).reshape(4, 4)
        lenses.append(Lens([float(x) for x in sensor["intrinsics"]], model, k, mount))
        listings.append({int(ns): folder / "data" / name for ns, name in csv_rows(folder / "data.csv")})
    stamps = np.array(sorted(set.intersection(*map(set, listings))))
    truth = np.full((len(stamps), 4, 4), np.nan)
    if (table := root / "state_groundtruth_estimate0/data.csv").exists():
        rows = csv_rows(table)
        when, t = np.array([int(row[0]) - stamps[0] for row in rows]) / 1e9, (stamps - stamps[0]) / 1e9
        values, known = np.array([row[1:8] for row in rows], float), (t >= when[0]) & (t <= when[-1])
        truth[known] = to_matrices(
            np.column_stack([np.interp(t[known], when, x) for x in values.T[:3]]),
            Slerp(when, Rotation.from_quat(values[:, [4, 5, 6, 3]]))(t[known]),
        )
    return Sequence(lenses, stamps, [[listing[ns] for listing in listings] for ns in stamps], truth)


def read_kitti(root: Path) -> Sequence:
    calib = dict(line.split(":") for line in (root / "calib.txt").read_text().splitlines() if ":" in line)
    eyes, lenses = (0, 1) if (root / "image_0").is_dir() else (2, 3), []
    for eye in eyes:
        p, mount = np.array(calib[f"P{eye}"].split(), float).reshape(3, 4), np.eye(4)
        mount[:3, 3] = -np.linalg.solve(p[:, :3], p[:, 3])
        lenses.append(Lens([p[0, 0], p[1, 1], p[0, 2], p[1, 2]], PINHOLE, [], mount))
    files = [list(pair) for pair in zip(*(sorted((root / f"image_{eye}").iterdir()) for eye in eyes), strict=False)]
    numbers = [int(left.stem) for left, _ in files]
    stamps = np.round(np.loadtxt(root / "times.txt")[numbers] * 1e9).astype(np.int64)
    truth = np.full((len(files), 4, 4), np.nan)
    for table in (root / "poses.txt", root.parent.parent / "poses" / f"{root.name}.txt"):
        if table.exists():
            truth[:, :3], truth[:, 3] = np.loadtxt(table).reshape(-1, 3, 4)[numbers], [0, 0, 0, 1]
    return Sequence(lenses, stamps, files, truth)


def read_sequence(path: Path, cameras: int | None = None) -> Sequence:
    for root in (path / "mav0", path):
        if (root / "cam0").is_dir():
            return read_asl(root, cameras)
    if (path / "calib.txt").exists():
        return read_kitti(path.resolve())
    sys.exit(f"{path}: neither an ASL folder (mav0/cam0) nor a KITTI sequence (calib.txt)")


def load_images(files: list[list[Path]]) -> np.ndarray:
    """Every image, as one [frame, camera, row, column] array."""

    def read(path: Path) -> np.ndarray:
        image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        if image is None:
            raise OSError(f"cannot read {path}")
        return image

    images = np.empty((len(files), len(files[0]), *read(files[0][0]).shape), np.uint8)

    def load(frame: int) -> None:
        for camera, path in enumerate(files[frame]):
            images[frame, camera] = read(path)

    with ThreadPoolExecutor() as pool:
        list(pool.map(load, range(len(files))))
    return images


def accuracy(estimate: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """ATE after SE(3) alignment; drift at the end, and over stretches of 10-40% of the path."""
    known = ~np.isnan(truth).any((1, 2)) & ~np.isnan(estimate).any((1, 2))
    estimate, truth = estimate[known], truth[known]
    if len(truth) < 3:
        return {}
    ours, true = (poses[:, :3, 3] - poses[:, :3, 3].mean(0) for poses in (estimate, truth))
    u, _, vt = np.linalg.svd(true.T @ ours)
    aligned = ours @ (u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt).T
    travelled = np.append(0, np.linalg.norm(np.diff(true, axis=0), axis=1).cumsum())
    result = {"path_m": travelled[-1], "ate_rmse_m": np.sqrt(((aligned - true) ** 2).sum(1).mean())}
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
