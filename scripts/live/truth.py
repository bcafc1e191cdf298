"""Ground truth, and a trajectory's error against it."""

from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np

Position = Sequence[float]
MIN_POSES = 3


class Truth:
    """The positions of a TUM file."""

    def __init__(self, path: Path) -> None:
        rows = [line.split() for line in path.read_text().splitlines() if line.strip() and not line.startswith("#")]
        self.stamps_ns = np.array([int(Decimal(row[0]) * 10**9) for row in rows])
        self.positions = np.array([row[1:4] for row in rows], dtype=float)

    def path_m(self) -> float:
        return float(np.linalg.norm(np.diff(self.positions, axis=0), axis=1).sum())

    def ate_m(self, poses: Sequence[tuple[int, Position]]) -> float:
        """The RMS position error of stamped poses, after the best rotation and translation with no scale."""
        if len(poses) < MIN_POSES:
            return float("inf")
        start_ns = self.stamps_ns[0]
        times = np.array([stamp_ns for stamp_ns, _ in poses]) - start_ns
        true = np.column_stack([np.interp(times, self.stamps_ns - start_ns, axis) for axis in self.positions.T])
        estimated = np.array([position for _, position in poses])
        true, estimated = true - true.mean(axis=0), estimated - estimated.mean(axis=0)
        u, _, vt = np.linalg.svd(estimated.T @ true)
        rotation = u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt
        return float(np.sqrt(((estimated - true @ rotation.T) ** 2).sum(axis=1).mean()))
