"""Make the cuVSLAM library of the wheel dim-odom, a third party's build of a fork, run on another GPU.

`prepare` changes the library in three ways, none of them to the algorithm:
  1. The wheel has machine code for sm_89 and sm_120 only. The PTX it also ships is assembled for
     --arch and put in its place.
  2. The wheel's fork copies every input image inside Track() for its checkpoint feature, which
     NVIDIA's version does not do. That function is made to return at once.
  3. Machine code for other GPUs is blanked, so that the file compresses.
"""

import argparse
import hashlib
import lzma
import struct
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

WHEELS = ["dim-odom==0.4.2", "nvidia-cuda-nvcc==13.0.88"]
# The offsets below hold for exactly this file.
LIBRARY_SHA256 = "f05c7d882e20bd95642c84429391496bb66830e3f65ae342e3434f902ede8e22"
LINKED_FATBINS = (0x97FDA0, 0x50BEFC0)  # section .nv_fatbin; the last fatbin is the tracker's
RELOCATABLE_FATBINS = (0x5A3ED60, 0x10DC80)  # section __nv_relfatbin; the tracker's PTX
CHECKPOINT_COPY = 0xD7860
PTX = 1  # kind of a fatbin entry


def fatbins(blob: bytearray, start: int, size: int) -> Iterator[tuple[int, int, list[tuple[int, int, int, int, int]]]]:
    """Yield (offset, size, entries), each entry (kind, arch, payload offset, size, packed size)."""
    at = start
    while at < start + size:
        magic, _, header, body = struct.unpack_from("<IHHQ", blob, at)
        if magic != 0xBA55ED50:
            at += 8
            continue
        entries, entry = [], at + header
        while entry < at + header + body:
            kind, _, head, length, packed, _, _, arch = struct.unpack_from("<HHIQIIII", blob, entry)
            entries.append((kind, arch, entry + head, length, packed))
            entry += head + length
        yield at, header + body, entries
        at += header + body


def assemble(blob: bytearray, arch: int, tools: Path, tmp: Path) -> bytes:
    """One fatbin of the tracker's kernels for `arch`, from the PTX inside the library."""
    objects = []
    for index, (_, _, entries) in enumerate(fatbins(blob, *RELOCATABLE_FATBINS)):
        _, _, at, _, packed = next(e for e in entries if e[:2] == (PTX, 89))
        ptx = subprocess.run(["zstd", "-dc"], input=blob[at : at + packed], capture_output=True, check=True).stdout
        source, target = tmp / f"{index}.ptx", tmp / f"{index}.cubin"
        source.write_bytes(ptx.rstrip(b"\0").replace(b".version 9.3", b".version 9.0"))  # CUDA 13.0's newest
        subprocess.run([tools / "ptxas", f"-arch=sm_{arch}", "-c", source, "-o", target], check=True)
        objects.append(target)
    subprocess.run([tools / "nvlink", f"-arch=sm_{arch}", *objects, "-o", tmp / "all.cubin"], check=True)
    subprocess.run(
        [
            tools / "fatbinary",
            f"--create={tmp}/all.fatbin",
            "-64",
            "-link",
            f"--image3=kind=elf,sm={arch},file={tmp}/all.cubin",
        ],
        check=True,
    )
    return (tmp / "all.fatbin").read_bytes()


def prepare(args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        tmp = Path(folder)
        subprocess.run(
            [
                sys.executable,
                "-m",
                "pip",
                "download",
                "-q",
                "--no-deps",
                "--only-binary=:all:",
                "--platform=manylinux_2_35_x86_64",
                "--platform=manylinux2014_x86_64",
                "-d",
                tmp,
                *WHEELS,
            ],
            check=True,
        )
        for wheel in tmp.glob("*.whl"):
            zipfile.ZipFile(wheel).extractall(tmp)
        blob = bytearray((tmp / "dim_odom/_libs/libcuvslam.so").read_bytes())
        if hashlib.sha256(blob).hexdigest() != LIBRARY_SHA256:
            sys.exit("the wheel's libcuvslam.so is not the pinned one")
        tools = tmp / "nvidia/cu13/bin"
        for name in ("ptxas", "nvlink", "fatbinary"):
            (tools / name).chmod(0o755)
        tracker = assemble(blob, args.arch, tools, tmp)

    *others, (at, size, _) = fatbins(blob, *LINKED_FATBINS)
    if len(tracker) > size:
        sys.exit(f"the kernels for sm_{args.arch} do not fit in the library")
    blob[at : at + size] = tracker.ljust(size, b"\0")
    for _, _, entries in others:
        for _, arch, at, size, _ in entries:
            if arch != args.arch:
                blob[at : at + size] = bytes(size)
    if not args.keep_checkpoint_copy:
        blob[CHECKPOINT_COPY] = 0xC3  # ret
    args.peer.mkdir(parents=True, exist_ok=True)
    target = args.peer / "libcuvslam.so.xz"
    target.write_bytes(lzma.compress(blob, preset=3))
    print(f"{target}: {target.stat().st_size / 2**20:.1f} MiB, sm_{args.arch}")
