"""The rendered cameras: their mounts, their lenses, what their files state, and their electronics."""

import argparse

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

BASELINE_M = 0.15
LENSES = {  # default horizontal field of view (degrees), distortion coefficients
    "pinhole": (90.0, [0.0, 0.0, 0.0, 0.0]),
    "radtan": (80.0, [-0.28, 0.074, 2e-4, 2e-5]),
    "equidistant": (120.0, [-0.012, 0.02, -0.008, 0.001]),
}
RESIDUAL_PX = 0.3  # RMS
EXPOSURE_LAG_S = 0.4
JPEG_QUALITY = 80


def lens_residual(cam: int, args: argparse.Namespace) -> np.ndarray:
    """What no lens model fits: a smooth shift of each pixel corner in x and y, with no affine part."""
    (w, h), rng = args.size, np.random.default_rng([args.seed, 7, cam])
    x, y = np.meshgrid(np.linspace(-1, 1, w + 1), np.linspace(-1, 1, h + 1))
    shifts = np.array(
        [sum(np.cos(a * x + b * y + phase) for a, b, phase in waves) for waves in rng.uniform(-4, 4, (2, 6, 3))]
    )
    for term in (np.ones_like(x), x, y):
        shifts -= term * (shifts * term).sum((1, 2), keepdims=True) / (term * term).sum()
    return shifts * RESIDUAL_PX / np.sqrt((shifts**2).sum(0).mean())


def build_lens(
    args: argparse.Namespace, residual: np.ndarray | tuple[float, float] = (0, 0)
) -> tuple[list[float], list[float], np.ndarray]:
    """(fx, fy, cx, cy), the distortion coefficients, and the unit ray at each pixel corner."""
    (w, h), (fov, k) = args.size, LENSES[args.lens]
    half = np.radians(args.fov or fov) / 2
    focal = w / 2 / (half if args.lens == "equidistant" else np.tan(half))
    cx, cy = (w - 1) / 2, (h - 1) / 2
    xd, yd = np.meshgrid((np.arange(w + 1) - 0.5 - cx) / focal, (np.arange(h + 1) - 0.5 - cy) / focal)
    xd, yd = xd + residual[0] / focal, yd + residual[1] / focal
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
    """The mount and intrinsics as the files state them, which two options make differ from the rendered ones."""
    mount, (fx, fy, cx, cy) = mount.copy(), intrinsics
    if args.miscalibrate:
        rng = np.random.default_rng([args.seed, 5, cam])
        if cam % 2:
            axis = rng.normal(size=3)
            turn = Rotation.from_rotvec(np.radians(0.2) * axis / np.linalg.norm(axis))
            mount[:3, :3] = mount[:3, :3] @ turn.as_matrix()
        scale = 1 + rng.uniform(-1e-3, 1e-3)
        fx, fy = fx * scale, fy * scale
    if args.real_camera:
        # As after a good calibration: a pair shares most of its focal error, and the mount's
        # rotation makes up for the wrong principal point in the middle of the image.
        pair, own = (np.random.default_rng([args.seed, *key]) for key in ((8, cam // 2), (9, cam)))
        scale, (dx, dy) = 1 + pair.normal(0, 2e-3) + own.normal(0, 2e-4), own.normal(0, 0.5, 2).tolist()
        mount[:3, :3] = mount[:3, :3] @ Rotation.from_rotvec([-dy / fy, dx / fx, 0]).as_matrix()
        fx, fy, cx, cy = fx * scale, fy * scale, cx + dx, cy + dy
    return mount, [fx, fy, cx, cy]


class AutoExposure:
    """Each camera steers its own mean grey level to a target of its own, and lags."""

    def __init__(self, cams: int, args: argparse.Namespace) -> None:
        self.targets = np.random.default_rng([args.seed, 10]).uniform(100, 125, 8)[:cams]
        self.gains, self.step = np.ones(cams), 1 - np.exp(-1 / args.fps / EXPOSURE_LAG_S)

    def meter(self, frame: np.ndarray) -> None:
        error = self.targets / np.maximum(frame[:, ::8, ::8].mean((1, 2)), 1)
        self.gains = np.clip(self.gains * error ** (2.2 * self.step), 0.05, 20)


def sharpen_and_compress(image: np.ndarray) -> np.ndarray:
    sharp = cv2.addWeighted(image, 1.7, cv2.GaussianBlur(image, (0, 0), 1.2), -0.7, 0)
    return cv2.imdecode(cv2.imencode(".jpg", sharp, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1], cv2.IMREAD_GRAYSCALE)
