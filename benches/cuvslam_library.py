"""Bindings to the C++ interface that cuVSLAM exports, as laid out by the x86-64 Itanium ABI."""

import argparse
import ctypes as C
import importlib.util
import lzma
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from sequences import Lens

MODES = {"performance": 0, "precision": 1, "moderate": 2}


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
        ("mount", C.c_float * 7),
        ("padding", C.c_int32),
        ("model", C.c_uint8),
        ("coefficients", Vector),
        ("borders", C.c_int32 * 4),
    ]


class Config(C.Structure):
    _fields_ = [
        ("multicam_mode", C.c_uint8),
        ("odometry_mode", C.c_uint8),
        ("gpu", C.c_bool),
        ("async_ba", C.c_bool),
        ("motion_model", C.c_bool),
        ("denoise", C.c_bool),
        ("rectified", C.c_bool),
        ("exports", C.c_bool * 3),
        ("max_frame_gap_s", C.c_float),
        ("unused_here", C.c_uint64 * 8),
    ]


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
    _fields_ = [("stamp", C.c_int64), ("pose", C.c_float * 7), ("covariance", C.c_float * 36), ("valid", C.c_bool)]


class Library:
    """libcuvslam and the CUDA runtime. A C++ exception ends the process, printing its message."""

    def __init__(self, peer: Path) -> None:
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
            library = C.CDLL(file.name)
        self.create = library._ZN7cuvslam8OdometryC1ERKNS_3RigERKNS0_6ConfigE
        self.destroy = library._ZN7cuvslam8OdometryD1Ev
        self.track = library._ZN7cuvslam8Odometry5TrackERKSt6vectorINS_5ImageESaIS2_EES6_S6_PKNS_8internal9InternalsE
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
    """One odometry instance, whose rig frame is camera 0. Unset options are NVIDIA's defaults."""

    def __init__(
        self, library: Library, lenses: list[Lens], images: np.ndarray, address: int, args: argparse.Namespace
    ) -> None:
        self.library, self.address, self.strides = library, address, images.strides
        height, width = images.shape[2:]
        coefficients = [(C.c_float * len(lens.coefficients))(*lens.coefficients) for lens in lenses]
        cameras = (Camera * len(lenses))()
        for index, lens in enumerate(lenses):
            mount = np.linalg.inv(lenses[0].body_from_camera) @ lens.body_from_camera
            fx, fy, cx, cy = lens.intrinsics
            pose = (*Rotation.from_matrix(mount[:3, :3]).as_quat(), *mount[:3, 3])
            cameras[index] = Camera(
                (width, height), (cx, cy), (fx, fy), pose, 0, lens.model, vector(coefficients[index])
            )
        config = Config(
            MODES[args.mode],
            gpu=args.backend == "gpu",
            async_ba=not args.sync_ba,
            motion_model=True,
            rectified=args.rectified,
            max_frame_gap_s=1.0,
        )
        self.handle, self.estimate = C.c_void_p(), Estimate()
        library.create(C.byref(self.handle), (Vector * 2)(vector(cameras)), C.byref(config))
        self.images = (Image * len(lenses))(
            *(
                Image(None, width, height, width, on_gpu=args.memory == "device", camera=index)
                for index in range(len(lenses))
            )
        )
        arguments = (self.estimate, self.handle, vector(self.images), Vector(), Vector())
        self.arguments = (*map(C.byref, arguments), None)

    def track(self, frame: int, stamp: int) -> tuple[list[float] | None, float]:
        """(quaternion xyzw + position, or None if lost; seconds spent inside the library)."""
        for index, image in enumerate(self.images):
            image.pixels, image.stamp = self.address + frame * self.strides[0] + index * self.strides[1], stamp
        start = time.perf_counter()
        self.library.track(*self.arguments)
        elapsed = time.perf_counter() - start
        return self.estimate.pose[:] if self.estimate.valid else None, elapsed

    def close(self) -> None:
        self.library.destroy(C.byref(self.handle))
