#!/usr/bin/env python3
"""Saturate the GPU with short kernels, as a robot's neural network would. Prints a line once it does."""

import os

import cupy

ELEMENTS = 2**25  # a pass takes far longer than its launch, so the queue never runs dry


def main() -> None:
    parent = os.getppid()
    values = cupy.ones(ELEMENTS, cupy.float32)
    cupy.cos(values, out=values)  # compiles the kernel
    cupy.cuda.Device().synchronize()
    print("running", flush=True)
    while os.getppid() == parent:  # a killed parent must not leave the GPU busy
        cupy.cos(values, out=values)


if __name__ == "__main__":
    main()
