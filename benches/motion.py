"""How the rendered rig moves, and what its IMU feels."""

import argparse

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import erf

LAP_S = 24.0  # the rig is at rest at the start and end of each lap
IMU_HZ = 200
IMU_NOISE = {
    "gyroscope_noise_density": 1.7e-4,
    "gyroscope_random_walk": 1.9e-5,
    "accelerometer_noise_density": 2.0e-3,
    "accelerometer_random_walk": 3.0e-3,
}
IMU_DELAY_S = 0.008  # with --rough-imu, its stamps are this much late
VIBRATION_HZ = np.array([31.0, 47.0, 83.0])
VIBRATION = np.repeat([0.015, 0.6], 3)  # rad/s and m/s^2 at each frequency; it moves the image by under 0.1 px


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
    angle = lap_angle((np.asarray(t, float) + args.skip) * args.speed) * (-1 if args.reverse else 1)
    xy, heading = floor_path(angle)
    lane = args.lane + args.weave * np.sin(angle / 3)
    xy = xy + lane[:, None] * np.column_stack([-np.sin(heading), np.cos(heading)])
    heading = heading + np.pi * args.reverse
    phase = np.random.default_rng([args.seed, 1]).uniform(0, 2 * np.pi, 8)
    wave = [np.sin(k * angle + p) for k, p in zip([5, 17, 7, 23, 9, 29, 3, 37], phase, strict=False)]
    if args.motion == "ground":
        euler, height = [heading, 0.004 * wave[3], 0.004 * wave[5]], 0.8 + 0.002 * wave[7]
    elif args.motion == "handheld":
        euler = [
            heading + 0.5 * wave[0] + 0.1 * wave[1],
            0.22 * wave[2] + 0.04 * wave[3],
            0.15 * wave[4] + 0.03 * wave[5],
        ]
        height = 1.4 + 0.3 * wave[6] + 0.025 * wave[7]
    else:
        euler = [
            heading + 0.5 * wave[0] + 0.6 * wave[1] + 0.1 * wave[7],
            0.25 * wave[2] + 0.15 * wave[3],
            0.3 * wave[4] + 0.15 * wave[5],
        ]
        height = 1.7 + 0.5 * wave[2] + 0.08 * wave[3]
    euler = np.stack(euler, -1) + np.radians([0, args.tilt, args.tilt])
    return Rotation.from_euler("ZYX", euler), np.column_stack([xy, height])


def moving_box(t: float, args: argparse.Namespace) -> np.ndarray:
    """A 2 x 2.4 m vehicle ahead on the loop, which the rig tailgates during --mover's frames."""
    if not args.mover:
        return np.zeros(8)
    first, last = np.array(args.mover) / args.fps
    close = (np.tanh(t - first) - np.tanh(t - last)) / 2
    gap = 1.3 - close * (0.95 + 0.05 * np.sin(1.3 * t))
    xy, heading = floor_path(lap_angle((t + args.skip) * args.speed) + gap)
    return np.array([*xy, 1.25, 0.4, 1.0, 1.2, np.cos(heading), np.sin(heading)])


def imu_mount(args: argparse.Namespace) -> np.ndarray:
    """The body-from-IMU matrix."""
    mount = np.eye(4)
    if args.rough_imu:
        mount[:3, :3] = Rotation.from_euler("ZYX", [93, -4, 172], degrees=True).as_matrix()
        mount[:3, 3] = -0.12, 0.06, -0.09
    return mount


def truth_and_imu(t: np.ndarray, args: argparse.Namespace) -> tuple[np.ndarray, np.ndarray]:
    """Rows of position, quaternion (w first), velocity and biases; and rows of gyro and accelerometer readings."""
    dt, mount = 1e-3, imu_mount(args)
    body = sensor = [body_pose(t + step, args) for step in (-dt, 0, dt)]
    if args.rough_imu:
        earlier = (body_pose(t + step - IMU_DELAY_S, args) for step in (-dt, 0, dt))
        sensor = [(r * Rotation.from_matrix(mount[:3, :3]), p + r.apply(mount[:3, 3])) for r, p in earlier]
    (r0, p0), (r1, p1), (r2, p2) = sensor
    ideal = np.hstack(
        [(r0.inv() * r2).as_rotvec() / (2 * dt), r1.inv().apply((p0 - 2 * p1 + p2) / dt**2 + [0, 0, 9.81])]
    )
    rng = np.random.default_rng([args.seed, 3])
    gyro_white, gyro_walk, accel_white, accel_walk = IMU_NOISE.values()
    steps = rng.normal(size=ideal.shape) * np.sqrt(np.diff(t, prepend=0))[:, None]
    bias = rng.normal(size=6) * np.repeat([2e-3, 2e-2], 3) + steps.cumsum(0) * np.repeat([gyro_walk, accel_walk], 3)
    white = rng.normal(size=ideal.shape) * np.repeat([gyro_white, accel_white], 3) * np.sqrt(IMU_HZ)
    if args.rough_imu:
        white += VIBRATION * np.sin(2 * np.pi * (t[:, None, None] * VIBRATION_HZ + rng.random((6, 3)))).sum(2)
    (_, p0), (r1, p1), (_, p2) = body
    return np.hstack([p1, np.roll(r1.as_quat(), 1, 1), (p2 - p0) / (2 * dt), bias]), ideal + bias + white
