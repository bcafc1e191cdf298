#!/usr/bin/env python3
"""Render a seeded multi-camera warehouse sequence with exact ground truth (EuRoC ASL layout).

Frames: world z is up; the body is x forward, y left, z up; cameras follow OpenCV, with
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
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from cameras import LENSES, AutoExposure, build_lens, build_rig, lens_residual, sharpen_and_compress, stated_calibration
from motion import IMU_HZ, IMU_NOISE, body_pose, imu_mount, moving_box, truth_and_imu
from warehouse import PHOTOS, build_looks, build_scene, build_tree, load_photos

KERNELS = Path(__file__).with_suffix(".cu")
START_NS = 1_000_000_000
SETTLING_FRAMES = 60  # that auto exposure has seen before the first one


class Gpu:
    def __init__(self, source: str) -> None:
        import cupy

        self.xp, self.download = cupy, cupy.asnumpy
        self.module = cupy.RawModule(code=source)

    def call(self, name: str, pixels: int, *args: Any) -> None:
        scalar = {int: np.int32, float: np.float32}
        args = tuple(scalar[type(a)](a) if type(a) in scalar else a for a in args)
        self.module.get_function(name)(((pixels + 127) // 128,), (128,), args)


class Cpu:
    def __init__(self, source: str) -> None:
        self.xp, self.download = np, np.copy
        with tempfile.TemporaryDirectory() as tmp:
            compiler = [os.environ.get("CXX", "c++"), "-O3", "-march=native", "-ffast-math", "-fopenmp"]
            subprocess.run(
                [*compiler, "-fPIC", "-shared", "-xc++", "-", "-o", f"{tmp}/rig.so"], input=source.encode(), check=True
            )
            self.module = ctypes.CDLL(f"{tmp}/rig.so")

    def call(self, name: str, _pixels: int, *args: Any) -> None:
        scalar = {int: ctypes.c_int, float: ctypes.c_float}
        getattr(self.module, name)(
            *(scalar[type(a)](a) if type(a) in scalar else ctypes.c_void_p(a.ctypes.data) for a in args)
        )


def open_backend(args: argparse.Namespace) -> Gpu | Cpu:
    source = f"#define REAL {args.real_camera:d}\n#define KNOTS {len(row_delays(args))}\n{KERNELS.read_text()}"
    if args.device != "cpu":
        try:
            backend = Gpu(source)
            backend.xp.zeros(1)
            return backend
        except (ImportError, RuntimeError):
            if args.device == "gpu":
                raise
    return Cpu(source)


def write_sensor(folder: Path, kind: str, mount: np.ndarray, **fields: object) -> None:
    def text(value: object) -> str:
        # YAML 1.1 reads "2e-05" as a string, so floats are written positionally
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


def write_cameras(
    root: Path,
    rig: np.ndarray,
    intrinsics: list[float],
    distortion: list[float],
    stamps: np.ndarray,
    args: argparse.Namespace,
) -> None:
    shutter = {"line_delay_ns": line_delay_ns(args)} if args.readout_ms else {}
    for cam, mount in enumerate(rig):
        folder, (mount, stated) = root / f"cam{cam}", stated_calibration(cam, mount, intrinsics, args)
        write_sensor(
            folder,
            "camera",
            mount,
            rate_hz=args.fps,
            resolution=args.size,
            camera_model="pinhole",
            intrinsics=stated,
            distortion_coefficients=distortion,
            distortion_model="equidistant" if args.lens == "equidistant" else "radial-tangential",
            **shutter,
        )
        (folder / "data").mkdir(exist_ok=True)
        (folder / "data.csv").write_text(
            "#timestamp [ns],filename\n" + "".join(f"{ns},{ns}.{args.format}\n" for ns in stamps)
        )


def write_truth_and_imu(root: Path, stamps: np.ndarray, args: argparse.Namespace) -> None:
    """Ground truth at every image and IMU time, and a biased, noisy IMU."""
    imu_stamps = np.arange(START_NS, stamps[-1] + 10**9 // IMU_HZ, 10**9 // IMU_HZ)
    both = np.union1d(stamps, imu_stamps)
    states, readings = truth_and_imu((both - START_NS) / 1e9, args)
    write_sensor(root / "imu0", "imu", imu_mount(args), rate_hz=IMU_HZ, **IMU_NOISE)
    write_table(root / "imu0/data.csv", "w_x,w_y,w_z,a_x,a_y,a_z", imu_stamps, readings[np.isin(both, imu_stamps)])
    truth = root / "state_groundtruth_estimate0"
    write_sensor(truth, "visual-inertial", np.eye(4))
    write_table(
        truth / "data.csv", "p_x,p_y,p_z,q_w,q_x,q_y,q_z,v_x,v_y,v_z,bw_x,bw_y,bw_z,ba_x,ba_y,ba_z", both, states
    )


def line_delay_ns(args: argparse.Namespace) -> int:
    return round(float(args.readout_ms * 1e6 / args.size[1]))


def row_delays(args: argparse.Namespace) -> np.ndarray:
    """Seconds from the stamp to the knots: rows, evenly spaced from first to last, between which the pose is linear."""
    return np.linspace(-0.5, 0.5, 9 if args.readout_ms else 1) * (args.size[1] - 1) * line_delay_ns(args) / 1e9


def plan_shots(t: float, rig: np.ndarray, args: argparse.Namespace) -> np.ndarray:
    """The `shots` table of the trace kernel: samples spread over the pixel and over the exposure."""
    n = args.samples
    index = np.arange(n)
    if n == 4:
        offsets = np.array([[3, 1], [7, 3], [1, 5], [5, 7]]) / 8
    else:
        offsets = np.column_stack([index * 0.7548777 % 1, index * 0.5698403 % 1])
        offsets += 0.5 - offsets.mean(0)
    delays = row_delays(args)
    times = np.add.outer(t + ((index + 0.5) / n - 0.5) * args.exposure_ms / 1e3, delays).ravel()
    rotation, position = body_pose(times, args)
    rotation = rotation.as_matrix()
    movers = [moving_box(when, args) for when in times]
    return np.array(
        [
            np.hstack(
                [
                    (rotation @ mount[:3, :3]).reshape(-1, 9),
                    position + rotation @ mount[:3, 3],
                    offsets.repeat(len(delays), 0),
                    movers,
                ]
            )
            for mount in rig
        ],
        np.float32,
    )


def frames(
    backend: Gpu | Cpu, rig: np.ndarray, rays: np.ndarray, stamps: np.ndarray, args: argparse.Namespace
) -> Iterator[np.ndarray]:
    """Yield what the sensors give at each stamp, as [camera, row, column]."""
    (w, h), xp, cams = args.size, backend.xp, len(rig)
    boxes, kinds = build_scene(args)
    rays, *scene = map(xp.asarray, (rays, build_tree(boxes), boxes, build_looks(kinds, args), load_photos()))
    radiance, images = xp.empty((cams, h, w), np.float32), xp.empty((cams, h, w), np.uint8)
    rate, phase = np.random.default_rng([args.seed, 4]).uniform([0.3, 0], [1.2, 2 * np.pi], (8, 2))[:cams].T
    day, exposure = args.seed + 1000 * args.day, AutoExposure(cams, args)

    def expose(index: int, t: float) -> np.ndarray:
        gains = exposure.gains.copy() if args.real_camera else 1.1 * (1 + args.gain_drift * np.sin(rate * t + phase))
        if args.cover and args.cover[0] <= index < args.cover[1]:
            gains[args.cover_cams] = 0
        backend.call(
            "expose",
            images.size,
            images,
            radiance,
            xp.asarray(gains, np.float32),
            w,
            h,
            cams,
            (day * 1_000_003 + index) % 2**31,
            args.blur,
            args.noise,
        )
        return backend.download(images)

    for index, t in enumerate((stamps - START_NS) / 1e9):
        backend.call(
            "trace",
            images.size,
            radiance,
            rays,
            xp.asarray(plan_shots(t, rig, args)),
            *scene,
            len(PHOTOS),
            len(scene[0]),
            w,
            h,
            cams,
            args.samples,
            args.seed,
            day,
        )
        for _ in range(SETTLING_FRAMES if args.real_camera and index == 0 else 1):
            frame = expose(index, t)
            exposure.meter(frame)
        yield np.zeros_like(frame) if int(t) in args.blackouts else frame


def render(args: argparse.Namespace) -> None:
    root, rig, (w, h) = args.out / "mav0", build_rig(args.pairs), args.size
    intrinsics, distortion, rays = build_lens(args)
    rays = np.array(
        [build_lens(args, lens_residual(cam, args))[2] if args.real_camera else rays for cam in range(len(rig))]
    )
    stamps = START_NS + np.round(np.arange(args.frames) * 1e9 / args.fps).astype(np.int64)
    write_cameras(root, rig, intrinsics, distortion, stamps, args)
    write_truth_and_imu(root, stamps, args)
    (args.out / "render.json").write_text(json.dumps(vars(args), default=str) + "\n")

    def save(ns: int, frame: np.ndarray) -> None:
        for cam, image in enumerate(map(sharpen_and_compress, frame) if args.real_camera else frame):
            if not cv2.imwrite(str(root / f"cam{cam}/data/{ns}.{args.format}"), image):
                raise OSError(f"cannot write cam{cam} frame {ns}")

    backend = open_backend(args)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        pending: deque[Future[None]] = deque()
        for ns, frame in zip(stamps, frames(backend, rig, rays, stamps, args), strict=False):
            pending.append(pool.submit(save, ns, frame))
            if len(pending) > 32:
                pending.popleft().result()
        for job in pending:
            job.result()
    print(f"{args.out}: {args.frames} frames, {len(rig)} cameras, {w}x{h}, {type(backend).__name__}")


def parse_args() -> argparse.Namespace:
    def ints(separator: str) -> Callable[[str], list[int]]:
        return lambda text: [int(part) for part in text.split(separator)]

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("out", type=Path)
    add("--size", type=ints("x"), default=[1280, 720], metavar="WxH")
    add("--frames", type=int, default=720, help="720 is one lap at 30 Hz")
    add("--fps", type=float, default=30.0)
    add("--pairs", type=int, choices=[1, 2, 3, 4], default=3)
    add("--lens", choices=LENSES, default="pinhole")
    add("--fov", type=float, help="horizontal field of view in degrees, before distortion")
    add("--motion", choices=["ground", "handheld", "agile"], default="ground", help="agile reaches 290 deg/s")
    add("--speed", type=float, default=1.0, help="1 is about 1.6 m/s")
    add("--skip", type=float, default=0.0, help="seconds of the lap that pass before the first frame")
    add("--tilt", type=float, default=0.0, help="degrees added to both pitch and roll")
    add("--lane", type=float, default=0.0, help="metres inside the usual route")
    add("--weave", type=float, default=0.0, help="metres by which the lane wanders, so that three laps all differ")
    add("--reverse", action="store_true", help="drive the loop the other way")
    add("--seed", type=int, default=1)
    add("--day", type=int, default=0, help="on other days the light differs and a fifth of the cartons have moved")
    add("--building", type=int, default=0, help="other buildings have the same kind of racks and goods, laid out anew")
    add("--bare", action="store_true", help="plain walls and floor, and racks that are all alike")
    add("--samples", type=int, default=4, help="rays per pixel")
    add("--noise", type=float, default=2.0, help="grey levels of noise at mid grey")
    add("--gain-drift", type=float, default=0.1, help="amplitude of each camera's own gain drift")
    add("--blur", type=float, default=0.6, help="sigma of the optical blur in pixels")
    add("--exposure-ms", type=float, default=0.0, help="motion blur; raise --samples with it")
    add("--readout-ms", type=float, default=0.0, help="rolling shutter, top to bottom; the stamp is the middle row's")
    add(
        "--real-camera",
        action="store_true",
        help="hard light, gloss and a real camera's faults, which cameras.py describes",
    )
    add("--rough-imu", action="store_true", help="the IMU is turned, off the origin, 8 ms late and vibrating")
    add("--blackouts", type=ints(","), default=[], metavar="S,S", help="seconds during which every pixel is zero")
    add("--cover", type=ints(":"), metavar="FIRST:END", help="frames in which --cover-cams see black")
    add("--cover-cams", type=ints(","), default=[0, 1], metavar="A,B")
    add("--mover", type=ints(":"), metavar="FIRST:END", help="frames in which a vehicle fills the front view")
    add("--miscalibrate", action="store_true", help="state right eyes 0.2 degrees off, focal lengths up to 0.1%% off")
    add("--format", choices=["png", "pgm"], default="png")
    add("--device", choices=["auto", "gpu", "cpu"], default="auto")
    return parser.parse_args()


if __name__ == "__main__":
    render(parse_args())
