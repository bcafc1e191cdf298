#!/usr/bin/env python3
"""Render a seeded multi-camera warehouse sequence with exact ground truth (EuRoC ASL layout).

Frames: world z is up; the body (= IMU) is x forward, y left, z up; cameras follow OpenCV, with
pixel centres at integers. Cameras 2k and 2k+1 are the left and right eye of pair k; the pairs
look front, left, right and back. render_rig.cu is the ray tracer on both back ends: CuPy compiles
it for the GPU, the system's C++ compiler for the CPU.

Needs numpy, scipy, scikit-image and opencv-python-headless; CuPy is optional.
"""

import argparse
import ctypes
import json
import os
import subprocess
import tempfile
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from warehouse import PHOTOS, body_pose, build_scene, build_tree, load_photos, moving_box

BASELINE_M = 0.15
START_NS = 1_000_000_000
IMU_HZ = 200
IMU_NOISE = {
    "gyroscope_noise_density": 1.7e-4,
    "gyroscope_random_walk": 1.9e-5,
    "accelerometer_noise_density": 2.0e-3,
    "accelerometer_random_walk": 3.0e-3,
}
LENSES = {  # default horizontal field of view (degrees), distortion coefficients
    "pinhole": (90.0, [0.0, 0.0, 0.0, 0.0]),
    "radtan": (80.0, [-0.28, 0.074, 2e-4, 2e-5]),
    "equidistant": (120.0, [-0.012, 0.02, -0.008, 0.001]),
}
SOURCE = Path(__file__).with_suffix(".cu").read_text()


class Gpu:
    def __init__(self) -> None:
        import cupy

        self.xp, self.download = cupy, cupy.asnumpy
        self.module = cupy.RawModule(code=SOURCE)

    def call(self, name: str, pixels: int, *args: Any) -> None:
        scalar = {int: np.int32, float: np.float32}
        args = tuple(scalar[type(a)](a) if type(a) in scalar else a for a in args)
        self.module.get_function(name)(((pixels + 127) // 128,), (128,), args)


class Cpu:
    def __init__(self) -> None:
        self.xp, self.download = np, np.copy
        with tempfile.TemporaryDirectory() as tmp:
            compiler = [os.environ.get("CXX", "c++"), "-O3", "-march=native", "-ffast-math", "-fopenmp"]
            subprocess.run(
                [*compiler, "-fPIC", "-shared", "-xc++", "-", "-o", f"{tmp}/rig.so"], input=SOURCE.encode(), check=True
            )
            self.module = ctypes.CDLL(f"{tmp}/rig.so")

    def call(self, name: str, _pixels: int, *args: Any) -> None:
        scalar = {int: ctypes.c_int, float: ctypes.c_float}
        getattr(self.module, name)(
            *(scalar[type(a)](a) if type(a) in scalar else ctypes.c_void_p(a.ctypes.data) for a in args)
        )


def open_backend(device: str) -> Gpu | Cpu:
    if device != "cpu":
        try:
            backend = Gpu()
            backend.xp.zeros(1)
            return backend
        except (ImportError, RuntimeError):
            if device == "gpu":
                raise
    return Cpu()


def build_lens(args: argparse.Namespace) -> tuple[list[float], list[float], np.ndarray]:
    """(fx, fy, cx, cy), the distortion coefficients, and the unit ray at each pixel corner."""
    (w, h), (fov, k) = args.size, LENSES[args.lens]
    half = np.radians(args.fov or fov) / 2
    focal = w / 2 / (half if args.lens == "equidistant" else np.tan(half))
    cx, cy = (w - 1) / 2, (h - 1) / 2
    xd, yd = np.meshgrid((np.arange(w + 1) - 0.5 - cx) / focal, (np.arange(h + 1) - 0.5 - cy) / focal)
    x, y, z = xd, yd, np.ones_like(xd)
    if args.lens == "equidistant":
        theta = radius = np.maximum(np.hypot(xd, yd), 1e-12)
        for _ in range(20):
            theta = radius / np.polyval([*k[::-1], 1], theta**2)
        x, y, z = xd / radius * np.sin(theta), yd / radius * np.sin(theta), np.cos(theta)
    elif args.lens == "radtan":
        for _ in range(40):
            r2 = x * x + y * y
            radial = 1 + r2 * (k[0] + k[1] * r2)
            x, y = (
                (xd - 2 * k[2] * x * y - k[3] * (r2 + 2 * x * x)) / radial,
                (yd - k[2] * (r2 + 2 * y * y) - 2 * k[3] * x * y) / radial,
            )
    rays = np.stack([x, y, z], -1)
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    return [float(focal), float(focal), cx, cy], k, rays.astype(np.float32)


def build_rig(pairs: int) -> np.ndarray:
    """Body-from-camera matrices."""
    rig = []
    for yaw in np.radians([0, 90, -90, 180][:pairs]):
        turn = Rotation.from_euler("z", yaw).as_matrix()
        for side in (1, -1):
            mount = np.eye(4)
            mount[:3, :3] = turn @ [[0, 0, 1], [-1, 0, 0], [0, -1, 0]]
            mount[:3, 3] = turn @ [0.2, side * BASELINE_M / 2, 0]
            rig.append(mount.round(12) + 0.0)
    return np.array(rig)


def stated_calibration(
    cam: int, mount: np.ndarray, intrinsics: list[float], args: argparse.Namespace
) -> tuple[np.ndarray, list[float]]:
    """The mount and intrinsics as the files state them. With --miscalibrate they differ from the rendered ones."""
    if not args.miscalibrate:
        return mount, intrinsics
    rng, mount = np.random.default_rng([args.seed, 5, cam]), mount.copy()
    if cam % 2:
        axis = rng.normal(size=3)
        mount[:3, :3] = mount[:3, :3] @ Rotation.from_rotvec(np.radians(0.2) * axis / np.linalg.norm(axis)).as_matrix()
    scale = 1 + rng.uniform(-1e-3, 1e-3)
    return mount, [intrinsics[0] * scale, intrinsics[1] * scale, *intrinsics[2:]]


def write_sensor(folder: Path, kind: str, mount: np.ndarray, **fields: object) -> None:
    def text(value: object) -> str:  # YAML 1.1 reads "2e-05" as a string, so floats are written positionally
        if isinstance(value, list):
            return "[" + ", ".join(map(text, value)) + "]"
        return np.format_float_positional(value, trim="0") if isinstance(value, float) else str(value)

    folder.mkdir(parents=True, exist_ok=True)
    lines = [f"sensor_type: {kind}", "T_BS:", "  cols: 4", "  rows: 4", f"  data: {text(mount.ravel().tolist())}"]
    lines += [f"{name}: {text(value)}" for name, value in fields.items()]
    (folder / "sensor.yaml").write_text("\n".join(lines) + "\n")


def write_table(path: Path, header: str, stamps: np.ndarray, rows: np.ndarray) -> None:
    lines = (",".join([str(ns), *(f"{x:.9f}" for x in row)]) for ns, row in zip(stamps, rows, strict=False))
    path.write_text("\n".join([f"#timestamp [ns],{header}", *lines]) + "\n")


def write_truth_and_imu(root: Path, stamps: np.ndarray, args: argparse.Namespace) -> None:
    """Ground truth at every image and IMU time; a biased, noisy IMU at the body's origin."""
    imu_stamps = np.arange(START_NS, stamps[-1] + 10**9 // IMU_HZ, 10**9 // IMU_HZ)
    both = np.union1d(stamps, imu_stamps)
    t, dt = (both - START_NS) / 1e9, 1e-3
    (r0, p0), (r1, p1), (r2, p2) = (body_pose(t + step, args) for step in (-dt, 0, dt))
    ideal = np.hstack(
        [(r0.inv() * r2).as_rotvec() / (2 * dt), r1.inv().apply((p0 - 2 * p1 + p2) / dt**2 + [0, 0, 9.81])]
    )
    rng = np.random.default_rng([args.seed, 3])
    gyro_white, gyro_walk, accel_white, accel_walk = IMU_NOISE.values()
    steps = rng.normal(size=ideal.shape) * np.sqrt(np.diff(t, prepend=0))[:, None]
    bias = rng.normal(size=6) * np.repeat([2e-3, 2e-2], 3) + steps.cumsum(0) * np.repeat([gyro_walk, accel_walk], 3)
    white = rng.normal(size=ideal.shape) * np.repeat([gyro_white, accel_white], 3) * np.sqrt(IMU_HZ)

    write_sensor(root / "imu0", "imu", np.eye(4), rate_hz=IMU_HZ, **IMU_NOISE)
    write_table(
        root / "imu0/data.csv", "w_x,w_y,w_z,a_x,a_y,a_z", imu_stamps, (ideal + bias + white)[np.isin(both, imu_stamps)]
    )
    truth = root / "state_groundtruth_estimate0"
    write_sensor(truth, "visual-inertial", np.eye(4))
    write_table(
        truth / "data.csv",
        "p_x,p_y,p_z,q_w,q_x,q_y,q_z,v_x,v_y,v_z,bw_x,bw_y,bw_z,ba_x,ba_y,ba_z",
        both,
        np.hstack([p1, np.roll(r1.as_quat(), 1, 1), (p2 - p0) / (2 * dt), bias]),
    )


def plan_shots(t: float, rig: np.ndarray, args: argparse.Namespace) -> np.ndarray:
    """The `shots` table of the trace kernel: samples spread over the pixel and over the exposure."""
    n = args.samples
    index = np.arange(n)
    if n == 4:
        offsets = np.array([[3, 1], [7, 3], [1, 5], [5, 7]]) / 8
    else:
        offsets = np.column_stack([index * 0.7548777 % 1, index * 0.5698403 % 1])
        offsets += 0.5 - offsets.mean(0)
    times = t + ((index + 0.5) / n - 0.5) * args.exposure_ms / 1e3
    rotation, position = body_pose(times, args)
    rotation = rotation.as_matrix()
    movers = [moving_box(when, args) for when in times]
    return np.array(
        [
            np.hstack([(rotation @ mount[:3, :3]).reshape(n, 9), position + rotation @ mount[:3, 3], offsets, movers])
            for mount in rig
        ],
        np.float32,
    )


def render(args: argparse.Namespace) -> None:
    root, (w, h) = args.out / "mav0", args.size
    rig, boxes = build_rig(args.pairs), build_scene(args.seed)
    intrinsics, distortion, rays = build_lens(args)
    stamps = START_NS + np.round((args.skip + np.arange(args.frames)) * 1e9 / args.fps).astype(np.int64)
    for cam, mount in enumerate(rig):
        folder, (mount, stated) = root / f"cam{cam}", stated_calibration(cam, mount, intrinsics, args)
        write_sensor(
            folder,
            "camera",
            mount,
            rate_hz=args.fps,
            resolution=[w, h],
            camera_model="pinhole",
            intrinsics=stated,
            distortion_coefficients=distortion,
            distortion_model="equidistant" if args.lens == "equidistant" else "radial-tangential",
        )
        (folder / "data").mkdir(exist_ok=True)
        (folder / "data.csv").write_text(
            "#timestamp [ns],filename\n" + "".join(f"{ns},{ns}.{args.format}\n" for ns in stamps)
        )
    write_truth_and_imu(root, stamps, args)
    (args.out / "render.json").write_text(json.dumps(vars(args), default=str) + "\n")

    backend = open_backend(args.device)
    xp, cams = backend.xp, len(rig)
    rays, nodes, boxes, photos = map(xp.asarray, (rays, build_tree(boxes), boxes, load_photos()))
    radiance, images = xp.empty((cams, h, w), np.float32), xp.empty((cams, h, w), np.uint8)
    rate, phase = np.random.default_rng([args.seed, 4]).uniform([0.3, 0], [1.2, 2 * np.pi], (8, 2))[:cams].T

    def save(ns: int, frame: np.ndarray) -> None:
        for cam, image in enumerate(frame):
            if not cv2.imwrite(str(root / f"cam{cam}/data/{ns}.{args.format}"), image):
                raise OSError(f"cannot write cam{cam} frame {ns}")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        pending: deque[Future[None]] = deque()
        for index, ns in enumerate(stamps):
            t = (ns - START_NS) / 1e9
            gains = 1.1 * (1 + args.gain_drift * np.sin(rate * t + phase))
            if args.cover and args.cover[0] <= index < args.cover[1]:
                gains[args.cover_cams] = 0
            backend.call(
                "trace",
                images.size,
                radiance,
                rays,
                xp.asarray(plan_shots(t, rig, args)),
                nodes,
                boxes,
                photos,
                len(PHOTOS),
                len(nodes),
                w,
                h,
                cams,
                args.samples,
                args.seed,
            )
            backend.call(
                "expose",
                images.size,
                images,
                radiance,
                xp.asarray(gains, np.float32),
                w,
                h,
                cams,
                (args.seed * 1_000_003 + index) % 2**31,
                args.blur,
                args.noise,
            )
            pending.append(pool.submit(save, ns, backend.download(images)))
            if len(pending) > 32:
                pending.popleft().result()
        for job in pending:
            job.result()
    print(f"{args.out}: {args.frames} frames, {cams} cameras, {w}x{h}, {len(boxes)} boxes, {type(backend).__name__}")


def parse_args() -> argparse.Namespace:
    def ints(separator: str) -> Callable[[str], list[int]]:
        return lambda text: [int(part) for part in text.split(separator)]

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("out", type=Path)
    add("--size", type=ints("x"), default=[1280, 720], metavar="WxH")
    add("--frames", type=int, default=720, help="720 is one lap at 30 Hz")
    add("--skip", type=int, default=0, help="start this many frames into the lap, which begins at rest")
    add("--fps", type=float, default=30.0)
    add("--pairs", type=int, choices=[1, 2, 3, 4], default=3)
    add("--lens", choices=LENSES, default="pinhole")
    add("--fov", type=float, help="horizontal field of view in degrees, before distortion")
    add("--motion", choices=["ground", "handheld"], default="ground")
    add("--speed", type=float, default=1.0, help="1 is about 1.6 m/s")
    add("--seed", type=int, default=1)
    add("--samples", type=int, default=4, help="rays per pixel")
    add("--noise", type=float, default=2.0, help="grey levels of noise at mid grey")
    add("--gain-drift", type=float, default=0.1, help="amplitude of each camera's own gain drift")
    add("--blur", type=float, default=0.6, help="sigma of the optical blur in pixels")
    add("--exposure-ms", type=float, default=0.0, help="motion blur; raise --samples with it")
    add("--cover", type=ints(":"), metavar="FIRST:END", help="frames in which --cover-cams see black")
    add("--cover-cams", type=ints(","), default=[0, 1], metavar="A,B")
    add("--mover", type=ints(":"), metavar="FIRST:END", help="frames in which a vehicle fills the front view")
    add(
        "--miscalibrate",
        action="store_true",
        help="state right eyes 0.2 degrees off, and focal lengths up to 0.1%% off",
    )
    add("--format", choices=["png", "pgm"], default="png")
    add("--device", choices=["auto", "gpu", "cpu"], default="auto")
    return parser.parse_args()


if __name__ == "__main__":
    render(parse_args())
