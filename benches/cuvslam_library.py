"""cuVSLAM's exported C++ interface, as laid out by the x86-64 Itanium ABI."""

import argparse
import ctypes as C
import importlib.util
import lzma
import os
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from sequences import Sequence, to_matrices

SLAM_SHIM = Path(__file__).with_name("cuvslam_slam.cpp")
MODES = {"performance": 0, "precision": 1, "moderate": 2}
IMU_FIELDS = [
    "gyroscope_noise_density",
    "gyroscope_random_walk",
    "accelerometer_noise_density",
    "accelerometer_random_walk",
    "rate_hz",
]
Pose = C.c_float * 7  # quaternion xyzw, then position
NO_POSE = [np.nan] * 7


class Vector(C.Structure):
    _fields_ = [("begin", C.c_void_p), ("end", C.c_void_p), ("capacity", C.c_void_p)]


def vector(array: "C.Array[Any]") -> Vector:
    """A read-only std::vector over a ctypes array, which the caller keeps alive."""
    end = C.addressof(array) + C.sizeof(array)
    return Vector(C.addressof(array), end, end)


class Camera(C.Structure):
    _fields_ = [
        ("size", C.c_int32 * 2),
        ("principal", C.c_float * 2),
        ("focal", C.c_float * 2),
        ("mount", Pose),
        ("padding", C.c_int32),
        ("model", C.c_uint8),
        ("coefficients", Vector),
        ("borders", C.c_int32 * 4),
    ]


class Config(C.Structure):
    _fields_ = [
        ("multicam_mode", C.c_uint8),
        ("inertial", C.c_uint8),
        ("gpu", C.c_bool),
        ("async_ba", C.c_bool),
        ("motion_model", C.c_bool),
        ("denoise", C.c_bool),
        ("rectified", C.c_bool),
        ("exports", C.c_bool * 3),
        ("max_frame_gap_s", C.c_float),
        ("unused_here", C.c_uint64 * 8),
    ]


class ImuCalibration(C.Structure):
    _fields_ = [("mount", Pose), ("noise_and_rate", C.c_float * 5)]


class ImuSample(C.Structure):
    _fields_ = [("stamp", C.c_int64), ("accelerometer", C.c_float * 3), ("gyro", C.c_float * 3)]


class Gravity(C.Structure):
    _fields_ = [("x", C.c_float), ("y", C.c_float), ("z", C.c_float), ("valid", C.c_bool)]


class Image(C.Structure):
    _fields_ = [
        ("pixels", C.c_void_p),
        ("width", C.c_int32),
        ("height", C.c_int32),
        ("pitch", C.c_int32),
        ("encoding", C.c_uint8),
        ("type", C.c_uint8),
        ("on_gpu", C.c_bool),
        ("stamp", C.c_int64),
        ("camera", C.c_uint32),
    ]


class Estimate(C.Structure):
    _fields_ = [("stamp", C.c_int64), ("pose", Pose), ("covariance", C.c_float * 36), ("valid", C.c_bool)]


class PoseStamped(C.Structure):
    _fields_ = [("stamp", C.c_int64), ("pose", Pose)]


def to_pose(matrix: np.ndarray) -> "C.Array[C.c_float]":
    return Pose(*Rotation.from_matrix(matrix[:3, :3]).as_quat(), *matrix[:3, 3])


class Library:
    """libcuvslam and the CUDA runtime. A C++ exception ends the process, printing its message."""

    def __init__(self, peer: Path, slam: bool) -> None:
        nvidia = importlib.util.find_spec("nvidia")
        folders = [Path(root, "cu13/lib") for root in (nvidia and nvidia.submodule_search_locations) or []]
        for name in (
            "nvJitLink.so.13",
            "cublasLt.so.13",
            "cublas.so.13",
            "cusparse.so.12",
            "cusolver.so.12",
            "cudart.so.13",
        ):
            found = [folder / f"lib{name}" for folder in folders if (folder / f"lib{name}").exists()]
            self.runtime = C.CDLL(str(found[0]) if found else f"lib{name}", C.RTLD_GLOBAL)
        with tempfile.NamedTemporaryFile(suffix=".so") as file:
            file.write(lzma.decompress((peer / "libcuvslam.so.xz").read_bytes()))
            file.flush()
            library = C.CDLL(file.name, C.RTLD_GLOBAL if slam else C.RTLD_LOCAL)
        if slam:
            with tempfile.TemporaryDirectory() as tmp:
                subprocess.run(
                    [os.environ.get("CXX", "c++"), "-std=c++17", "-fPIC", "-shared", SLAM_SHIM, "-o", f"{tmp}/slam.so"],
                    check=True,
                )
                self.slam = C.CDLL(f"{tmp}/slam.so")
            self.slam.slam_create.restype, self.slam.slam_localize.restype = C.c_void_p, C.c_bool
            self.slam.slam_save.restype = C.c_bool
        self.create = library._ZN7cuvslam8OdometryC1ERKNS_3RigERKNS0_6ConfigE
        self.destroy = library._ZN7cuvslam8OdometryD1Ev
        self.track = library._ZN7cuvslam8Odometry5TrackERKSt6vectorINS_5ImageESaIS2_EES6_S6_PKNS_8internal9InternalsE
        self.register_imu = library._ZN7cuvslam8Odometry22RegisterImuMeasurementEjRKNS_14ImuMeasurementE
        self.gravity = library._ZNK7cuvslam8Odometry14GetLastGravityEv
        self.gravity.restype = Gravity
        library._ZN7cuvslam9WarmUpGPUEv()

    def cuda(self, name: str, *args: object) -> None:
        if status := getattr(self.runtime, name)(*args):
            sys.exit(f"{name} failed with CUDA error {status}")

    def used_mib(self) -> float:
        free, total = C.c_size_t(), C.c_size_t()
        self.cuda("cudaMemGetInfo", C.byref(free), C.byref(total))
        return (total.value - free.value) / 2**20

    def place(self, images: np.ndarray, memory: str) -> int:
        """The address of the images in the chosen kind of memory."""
        host, size = C.c_void_p(images.ctypes.data), C.c_size_t(images.nbytes)
        if memory == "pinned":
            self.cuda("cudaHostRegister", host, size, 0)
        if memory != "device":
            return int(images.ctypes.data)
        device = C.c_void_p()
        self.cuda("cudaMalloc", C.byref(device), size)
        self.cuda("cudaMemcpy", device, host, size, 1)
        assert device.value is not None
        return device.value


class Tracker:
    """One odometry and, with --slam, its map. The rig frame is camera 0. Unset options are NVIDIA's defaults."""

    def __init__(
        self, library: Library, sequence: Sequence, images: np.ndarray, address: int, args: argparse.Namespace
    ) -> None:
        self.library, self.address, self.strides = library, address, images.strides
        (height, width), lenses = images.shape[2:], sequence.lenses
        self.body_from_rig = lenses[0].body_from_camera
        self.rig_from_body = np.linalg.inv(self.body_from_rig)
        coefficients = [(C.c_float * len(lens.coefficients))(*lens.coefficients) for lens in lenses]
        cameras, imus = (Camera * len(lenses))(), (ImuCalibration * args.imu)()
        for index, lens in enumerate(lenses):
            fx, fy, cx, cy = lens.intrinsics
            mount = to_pose(self.rig_from_body @ lens.body_from_camera)
            cameras[index] = Camera(
                (width, height), (cx, cy), (fx, fy), mount, 0, lens.model, vector(coefficients[index])
            )
        self.samples: deque[ImuSample] = deque()
        if args.imu and (imu := sequence.imu):
            imus[0] = to_pose(self.rig_from_body @ imu.body_from_imu), tuple(float(imu.sensor[f]) for f in IMU_FIELDS)
            self.samples.extend(
                ImuSample(stamp, tuple(row[3:]), tuple(row[:3]))
                for stamp, row in zip(imu.stamps.tolist(), imu.readings.tolist(), strict=False)
            )
        config = Config(
            MODES[args.mode],
            inertial=args.imu,
            gpu=args.backend == "gpu",
            async_ba=not args.sync_ba,
            motion_model=True,
            rectified=args.rectified,
            exports=(args.slam, args.slam, False),
            max_frame_gap_s=1.0,
        )
        rig, self.handle, self.estimate = (Vector * 2)(vector(cameras), vector(imus)), C.c_void_p(), Estimate()
        library.create(C.byref(self.handle), rig, C.byref(config))
        self.slam: C.c_void_p | None = None
        self.map_pose = Pose()
        if args.slam:
            self.slam = C.c_void_p(
                library.slam.slam_create(rig, C.byref(self.handle), config.gpu, args.sync_ba, args.max_poses)
            )
        self.images = (Image * len(lenses))(
            *(
                Image(None, width, height, width, on_gpu=args.memory == "device", camera=index)
                for index in range(len(lenses))
            )
        )
        self.image_set = C.byref(vector(self.images))
        self.arguments = (
            C.byref(self.estimate),
            C.byref(self.handle),
            self.image_set,
            C.byref(Vector()),
            C.byref(Vector()),
            None,
        )

    def track(self, frame: int, stamp: int) -> tuple[list[float], list[float], float]:
        """The odometry's pose, the map's pose, and the seconds spent inside the library on the images."""
        while self.samples and self.samples[0].stamp <= stamp:
            self.library.register_imu(C.byref(self.handle), 0, C.byref(self.samples.popleft()))
        for index, image in enumerate(self.images):
            image.pixels, image.stamp = self.address + frame * self.strides[0] + index * self.strides[1], stamp
        start = time.perf_counter()
        self.library.track(*self.arguments)
        if mapped := self.slam and self.estimate.valid:
            self.library.slam.slam_track(self.slam, self.map_pose)
        elapsed = time.perf_counter() - start
        pose = self.estimate.pose[:] if self.estimate.valid else NO_POSE
        return pose, self.map_pose[:] if mapped else NO_POSE, elapsed

    def body_poses(self, poses: Iterable[list[float]]) -> np.ndarray:
        """The library's poses as matrices of the body."""
        rows = np.array(poses).reshape(-1, 7)
        valid, matrices = np.isfinite(rows).all(1), np.full((len(rows), 4, 4), np.nan)
        if valid.any():
            matrices[valid] = to_matrices(rows[valid, 4:], Rotation.from_quat(rows[valid, :4]))
        return self.body_from_rig @ matrices @ self.rig_from_body

    def up_in_body(self) -> np.ndarray:
        gravity = self.library.gravity(C.byref(self.handle))
        return self.body_from_rig[:3, :3] @ [-gravity.x, -gravity.y, -gravity.z] if gravity.valid else [np.nan] * 3

    def save_map(self, folder: Path) -> None:
        """Also waits for the map's thread to catch up."""
        if not self.library.slam.slam_save(self.slam, bytes(folder)):
            sys.exit(f"cuVSLAM could not save its map in {folder}")

    def optimized(self, stamps: list[int]) -> list[list[float]]:
        found = (PoseStamped * len(stamps))()
        count = self.library.slam.slam_poses(self.slam, found, len(found))
        poses = {each.stamp: each.pose[:] for each in found[:count]}
        return [poses.get(stamp, NO_POSE) for stamp in stamps]

    def localize(self, folder: Path, map_from_body: np.ndarray) -> list[float]:
        """Search the saved map around a hint, with the images last tracked. The map's pose, if it is found."""
        hint = to_pose(self.rig_from_body @ map_from_body @ self.body_from_rig)
        found = self.library.slam.slam_localize(
            self.slam, bytes(folder), self.image_set, C.c_int64(self.images[0].stamp), hint
        )
        return hint[:] if found else NO_POSE

    def close(self) -> None:
        if self.slam:
            self.library.slam.slam_destroy(self.slam)
        self.library.destroy(C.byref(self.handle))
