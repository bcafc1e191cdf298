"""The seeded building that render_rig.py draws: its boxes, their looks and the photographs on them."""

import argparse
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import skimage.data

from motion import floor_path

ROOM = np.array([16.0, 12.0, 6.0])  # half length, half width, full height (m); render_rig.cu knows them too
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

SHELL, RACK, CARTON = range(3)
BARE_DETAIL = np.array([0.03, 0.1, 0.6])  # of each kind with --bare


def build_scene(args: argparse.Namespace) -> tuple[np.ndarray, np.ndarray]:
    """Rows of (centre, half size, cos yaw, sin yaw) for the shell, racks and cartons, and the kind of each."""
    rng = np.random.default_rng([args.seed, 2, args.building])
    route = floor_path(np.linspace(0, 2 * np.pi, 400))[0]
    boxes, kinds = [], []

    def add(kind: int, centre: Iterable[float], half: Iterable[float], yaw: float = 0.0) -> None:
        boxes.append([*centre, *half, np.cos(yaw), np.sin(yaw)])
        kinds.append(kind)

    def off_route(x: float, y: float, margin: float) -> bool:
        return bool(np.hypot(*(route - [x, y]).T).min() > margin)

    hx, hy, hz = ROOM
    for side in (-1, 1):
        add(SHELL, [side * (hx + 0.1), 0, hz / 2], [0.1, hy + 1, hz])
        add(SHELL, [0, side * (hy + 0.1), hz / 2], [hx + 1, 0.1, hz])
        add(SHELL, [0, 0, hz / 2 + side * (hz / 2 + 0.1)], [hx + 1, hy + 1, 0.1])
    for x in np.arange(-14, 15, 4.0):
        add(SHELL, [x, 0, hz - 0.25], [0.12, hy, 0.25])
    for y in (-10.5, -7.0, 0.0, 7.0, 10.5):
        for x in np.arange(-13.5, 14, 2.7):
            gap = rng.random() < (0.5 if args.bare else 0.25)
            if gap or not (off_route(x - 1.3, y, 1.7) and off_route(x + 1.3, y, 1.7)):
                continue
            for dx in (-1.27, 1.27):
                for dy in (-0.5, 0.5):
                    add(RACK, [x + dx, y + dy, 2.2], [0.04, 0.04, 2.2])
            for z in (0.15, 1.4, 2.65, 3.9):
                add(RACK, [x, y, z], [1.3, 0.52, 0.04])
                for dx in (-0.82, 0.0, 0.82):
                    if args.bare:
                        add(CARTON, [x + dx, y, z + 0.34], [0.3, 0.4, 0.3])
                    elif rng.random() < 0.75:
                        half = rng.uniform([0.18, 0.2, 0.15], [0.36, 0.42, 0.5])
                        add(CARTON, [x + dx, y + rng.uniform(-0.1, 0.1), z + 0.04 + half[2]], half, rng.normal(0, 0.12))
    for x, y in rng.uniform(-ROOM[:2], ROOM[:2], (8 if args.bare else 110, 2)):
        if off_route(x, y, 1.7):
            z = 0.0
            for _ in range(rng.integers(1, 4)):
                half = rng.uniform(0.18, 0.48, 3)
                add(CARTON, [x, y, z + half[2]], half, rng.uniform(0, np.pi))
                z += 2 * half[2]
    box_table, kind_table = np.array(boxes, np.float32), np.array(kinds)
    if args.day:
        swap_cartons(box_table, np.flatnonzero(kind_table == CARTON), np.random.default_rng([args.seed, 6, args.day]))
    return box_table, kind_table


def swap_cartons(boxes: np.ndarray, cartons: np.ndarray, rng: np.random.Generator) -> None:
    """Each of a fifth of the cartons takes the place of another."""
    moved = rng.choice(cartons, len(cartons) // 5, replace=False)
    places = boxes[np.roll(moved, 1)]
    boxes[moved, :2], boxes[moved, 6:] = places[:, :2], places[:, 6:]
    boxes[moved, 2] = places[:, 2] - places[:, 5] + boxes[moved, 5]


def build_looks(kinds: np.ndarray, args: argparse.Namespace) -> np.ndarray:
    """Rows of (print, detail), the moving box first. Another building has its own shell, but the same prints inside."""
    prints, detail = np.arange(len(kinds)), np.ones(len(kinds))
    if args.bare:
        prints, detail = np.where(kinds == SHELL, prints, len(kinds) + kinds), BARE_DETAIL[kinds]
    prints = prints + 10_000 * args.building * (kinds == SHELL)
    return np.vstack([[-1, 1], np.column_stack([prints, detail])]).astype(np.float32)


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
