"""Read EuRoC ASL folders and KITTI odometry sequences; read and write TUM trajectories."""

import csv
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml
from scipy.spatial.transform import Rotation, Slerp

PINHOLE, FISHEYE, BROWN = 0, 1, 2  # as cuVSLAM numbers them


@dataclass
class Lens:
    intrinsics: list[float]  # fx, fy, cx, cy
    model: int
    coefficients: list[float]
    body_from_camera: np.ndarray


@dataclass
class Imu:
    body_from_imu: np.ndarray
    sensor: dict[str, Any]  # its sensor.yaml
    stamps: np.ndarray  # nanoseconds
    readings: np.ndarray  # gyro, then accelerometer


@dataclass
class Sequence:
    lenses: list[Lens]
    stamps: np.ndarray  # nanoseconds
    files: list[list[Path]]  # [frame][camera]
    truth: np.ndarray  # world-from-body per frame; NaN where unknown
    imu: Imu | None = None


def to_matrices(positions: np.ndarray, rotations: Rotation) -> np.ndarray:
    matrices = np.tile(np.eye(4), (len(positions), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = rotations.as_matrix(), positions
    return matrices


def csv_rows(path: Path) -> list[list[str]]:
    lines = path.read_text().splitlines()
    return [[cell.strip() for cell in line.split(",")] for line in lines if line.strip() and line[0] != "#"]


def read_sensor(folder: Path) -> tuple[dict[str, Any], np.ndarray]:
    """The fields of sensor.yaml, and its body-from-sensor matrix."""
    sensor = yaml.safe_load((folder / "sensor.yaml").read_text().replace("%YAML:1.0", ""))
    return sensor, np.array(sensor["T_BS"]["data"], float).reshape(4, 4)


def read_imu(folder: Path) -> Imu:
    (sensor, mount), rows = read_sensor(folder), csv_rows(folder / "data.csv")
    return Imu(mount, sensor, np.array([int(row[0]) for row in rows]), np.array([row[1:7] for row in rows], float))


def read_asl(root: Path, cameras: int | None) -> Sequence:
    lenses: list[Lens] = []
    listings = []
    while len(lenses) != cameras and (folder := root / f"cam{len(lenses)}").is_dir():
        sensor, mount = read_sensor(folder)
        k = [float(x) for x in sensor["distortion_coefficients"]]
        if sensor["distortion_model"] == "equidistant":
            model = FISHEYE
        elif sensor["distortion_model"] in ("radial-tangential", "radtan"):
            model, k = (BROWN, [k[0], k[1], ([*k, 0])[4], k[2], k[3]]) if any(k) else (PINHOLE, [])
        else:
            sys.exit(f"{folder}: unknown distortion model {sensor['distortion_model']}")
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
    imu = read_imu(root / "imu0") if (root / "imu0/data.csv").exists() else None
    return Sequence(lenses, stamps, [[listing[ns] for listing in listings] for ns in stamps], truth, imu)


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


def read_trajectory(path: Path, stamps: np.ndarray) -> np.ndarray:
    """The pose at each of `stamps`; NaN where the file has none."""
    rows = np.array([line.split() for line in path.read_text().splitlines() if line.strip() and line[0] != "#"], float)
    if not len(rows):
        return np.full((len(stamps), 4, 4), np.nan)
    gaps = np.abs(stamps[:, None] / 1e9 - rows[:, 0])
    poses = to_matrices(rows[:, 1:4], Rotation.from_quat(rows[:, 4:8]))[gaps.argmin(1)]
    poses[gaps.min(1) > 1e-3] = np.nan
    return poses


def read_up(path: Path, stamps: np.ndarray) -> np.ndarray:
    """The upward direction in body axes at each of `stamps`, from rigodom's frames.csv; NaN where it states none."""
    rows = {int(row["stamp_ns"]): row for row in csv.DictReader(path.read_text().splitlines())}
    return np.array([[rows.get(stamp, {}).get(f"up_{axis}") or np.nan for axis in "xyz"] for stamp in stamps], float)


def write_trajectory(path: Path, stamps: Iterable[int], poses: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        for stamp, pose in zip(stamps, poses, strict=False):
            if np.isfinite(pose).all():
                values = (*pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat())
                print(f"{stamp // 10**9}.{stamp % 10**9:09d}", *(f"{x:.9f}" for x in values), file=file)
