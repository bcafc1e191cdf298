"""The seeded world that render_rig.py draws: its boxes, its photographs and the route through it."""

import argparse
from pathlib import Path

import cv2
import numpy as np
import skimage.data
from scipy.spatial.transform import Rotation
from scipy.special import erf

ROOM = np.array([16.0, 12.0, 6.0])  # half length, half width, full height (m)
LAP_S = 24.0  # the rig is at rest at the start and end of each lap
PHOTOS = [
    "astronaut.png",
    "brick.png",
    "camera.png",
    "chelsea.png",
    "coffee.png",
    "coins.png",
    "grass.png",
    "gravel.png",
    "page.png",
    "text.png",
    "rocket.jpg",
    "motorcycle_left.png",
]


def lap_angle(t: np.ndarray) -> np.ndarray:
    """Progress round the loop in radians, easing to rest once a lap."""
    ease = 1.0
    laps, t = np.divmod(t, LAP_S)
    rest = ease * np.sqrt(np.pi) / 2
    moved = t - rest * (erf(t / ease) + 1 + erf((t - LAP_S) / ease))
    return 2 * np.pi * (laps + moved / (LAP_S - 2 * rest))


def floor_path(angle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Position on the floor and heading at each loop angle."""

    def point(a: np.ndarray) -> np.ndarray:
        return np.stack([7 * np.cos(a) + 0.35 * np.cos(3 * a), 4.5 * np.sin(a) + 0.4 * np.sin(2 * a)], -1)

    tangent = point(angle + 1e-4) - point(angle - 1e-4)
    return point(angle), np.arctan2(tangent[..., 1], tangent[..., 0])


def body_pose(t: np.ndarray, args: argparse.Namespace) -> tuple[Rotation, np.ndarray]:
    """World-from-body rotations and positions at the times `t` (seconds)."""
    angle = lap_angle(np.asarray(t, float) * args.speed)
    xy, heading = floor_path(angle)
    phase = np.random.default_rng([args.seed, 1]).uniform(0, 2 * np.pi, 8)
    wave = [np.sin(k * angle + p) for k, p in zip([5, 17, 7, 23, 9, 29, 3, 37], phase, strict=False)]
    if args.motion == "ground":
        euler, height = [heading, 0.004 * wave[3], 0.004 * wave[5]], 0.8 + 0.002 * wave[7]
    else:
        euler = [
            heading + 0.5 * wave[0] + 0.1 * wave[1],
            0.22 * wave[2] + 0.04 * wave[3],
            0.15 * wave[4] + 0.03 * wave[5],
        ]
        height = 1.4 + 0.3 * wave[6] + 0.025 * wave[7]
    return Rotation.from_euler("ZYX", np.stack(euler, -1)), np.column_stack([xy, height])


def moving_box(t: float, args: argparse.Namespace) -> np.ndarray:
    """A 2 x 2.4 m vehicle ahead on the loop, which the rig tailgates during --mover's frames."""
    if not args.mover:
        return np.zeros(8)
    first, last = np.array(args.mover) / args.fps
    close = (np.tanh(t - first) - np.tanh(t - last)) / 2
    gap = 1.3 - close * (0.95 + 0.05 * np.sin(1.3 * t))
    xy, heading = floor_path(lap_angle(t * args.speed) + gap)
    return np.array([*xy, 1.25, 0.4, 1.0, 1.2, np.cos(heading), np.sin(heading)])


def build_scene(seed: int) -> np.ndarray:
    """Rows of (centre, half size, cos yaw, sin yaw): the shell, racks, cartons, pallets and beams."""
    rng = np.random.default_rng([seed, 2])
    route = floor_path(np.linspace(0, 2 * np.pi, 400))[0]
    boxes = []

    def add(centre: list[float], half: list[float], yaw: float = 0.0) -> None:
        boxes.append([*centre, *half, np.cos(yaw), np.sin(yaw)])

    def off_route(x: float, y: float, margin: float) -> bool:
        return bool(np.hypot(*(route - [x, y]).T).min() > margin)

    hx, hy, hz = ROOM
    for side in (-1, 1):
        add([side * (hx + 0.1), 0, hz / 2], [0.1, hy + 1, hz])
        add([0, side * (hy + 0.1), hz / 2], [hx + 1, 0.1, hz])
        add([0, 0, hz / 2 + side * (hz / 2 + 0.1)], [hx + 1, hy + 1, 0.1])
    for x in np.arange(-14, 15, 4.0):
        add([x, 0, hz - 0.25], [0.12, hy, 0.25])
    for y in (-10.5, -7.0, 0.0, 7.0, 10.5):
        for x in np.arange(-13.5, 14, 2.7):
            if rng.random() < 0.25 or not (off_route(x - 1.3, y, 1.7) and off_route(x + 1.3, y, 1.7)):
                continue
            for dx in (-1.27, 1.27):
                for dy in (-0.5, 0.5):
                    add([x + dx, y + dy, 2.2], [0.04, 0.04, 2.2])
            for z in (0.15, 1.4, 2.65, 3.9):
                add([x, y, z], [1.3, 0.52, 0.04])
                for dx in (-0.82, 0.0, 0.82):
                    if rng.random() < 0.75:
                        half = rng.uniform([0.18, 0.2, 0.15], [0.36, 0.42, 0.5])
                        add([x + dx, y + rng.uniform(-0.1, 0.1), z + 0.04 + half[2]], half, rng.normal(0, 0.12))
    for x, y in rng.uniform(-ROOM[:2], ROOM[:2], (110, 2)):
        if off_route(x, y, 1.7):
            z = 0.0
            for _ in range(rng.integers(1, 4)):
                half = rng.uniform(0.18, 0.48, 3)
                add([x, y, z + half[2]], half, rng.uniform(0, np.pi))
                z += 2 * half[2]
    return np.array(boxes, np.float32)


def build_tree(boxes: np.ndarray) -> np.ndarray:
    """A bounding-box tree in depth-first order, as rows of (low, high, next on a miss, box)."""
    cos, sin = np.abs(boxes[:, 6]), np.abs(boxes[:, 7])
    hx, hy, hz = boxes[:, 3:6].T
    reach = np.column_stack([cos * hx + sin * hy, sin * hx + cos * hy, hz]) + 1e-3
    low, high, nodes = boxes[:, :3] - reach, boxes[:, :3] + reach, []

    def visit(ids: np.ndarray) -> None:
        node = [*low[ids].min(0), *high[ids].max(0), 0, ids[0] if len(ids) == 1 else -1]
        nodes.append(node)
        if len(ids) > 1:
            order = ids[np.argsort(boxes[ids, np.ptp(boxes[ids, :3], axis=0).argmax()], kind="stable")]
            visit(order[: len(ids) // 2])
            visit(order[len(ids) // 2 :])
        node[6] = len(nodes)

    large = reach.max(1) > 5  # walls and beams would bloat every node above them
    visit(np.flatnonzero(~large))
    visit(np.flatnonzero(large))
    return np.array(nodes, np.float32)


def load_photos() -> np.ndarray:
    strips = np.zeros((len(PHOTOS), 512, 1024), np.float32)
    for strip, name in zip(strips, PHOTOS, strict=False):
        photo = cv2.imread(str(Path(skimage.data.__file__).parent / name), cv2.IMREAD_GRAYSCALE)
        if photo is None:
            raise SystemExit(f"this scikit-image does not ship {name}")
        photo = cv2.resize(photo.astype(np.float32) / 255, (512, 512), interpolation=cv2.INTER_AREA)
        for n in 512 >> np.arange(8):
            strip[:n, 1024 - 2 * n : 1024 - n] = cv2.resize(photo, (int(n), int(n)), interpolation=cv2.INTER_AREA)
    return strips
