"""Feeds the node image topics over DDS at a fixed rate, and prints what it measured as JSON.

Each stereo pair has a publishing process with the shipped DDS profile. A run that is longer than its recording goes
back and forth through it, with rising stamps. Video is encoded for one such lap, and then looped.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from decimal import Decimal
from pathlib import Path
from typing import Any

from rclpy.serialization import deserialize_message
from sensor_msgs.msg import CameraInfo

from live.feed import Pair, Set, back_and_forth
from live.node import BIN, start_ros
from live.recording import Recording, as_rgb8, convert_asl, simulate
from live.timing import Run
from live.truth import Truth

CODECS = ("h264", "h265")
MIN_POSE_SHARE = 0.95
LATENCY = "first_publish_to_listener_ms"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench-node", description=__doc__)
    add = parser.add_argument
    add("--input", type=Path, help="an ASL folder, or a bag from `rigodom simulate --bag`, in place of a new one")
    add("--size", default="1280x720", metavar="WxH", help="of the simulated images (default %(default)s)")
    add("--pairs", type=int, default=3, help="simulated stereo pairs (default %(default)s)")
    add("--frames", type=int, default=46, help="simulated frame sets (default %(default)s: a lap of 3 s)")
    add("--encoding", choices=["mono8", "rgb8", *CODECS], default="mono8", help="what a bag's grey images are sent as")
    add("--rate", type=float, metavar="HZ", help="frame sets a second (default: the recording's)")
    add("--duration", type=float, metavar="S", help="how long to feed (default: one lap). 0 only keeps the bags")
    add("--backend", choices=["auto", "gpu", "cpu"], default="auto")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="a parameter of the node")
    add("--against", type=Path, metavar="FOLDER", help="also feed the rigodom_node in this folder, for the ratio")
    add("--floor", action="store_true", help="also feed subscribers that do nothing")
    add("--keep-bag", nargs=2, action="append", default=[], metavar=("FOLDER", "SETS"), help="write that many as a bag")
    add("--no-offline", action="store_true", help="leave out `rigodom run` on the recording")
    return parser.parse_args()


def encoded(recording: Recording, encoding: str) -> Recording:
    if encoding != "mono8" and recording.transport != "raw":
        sys.exit(f"--encoding {encoding} needs a bag of raw images")
    if encoding in CODECS:
        # Only video needs PyAV.
        from live.video import as_video

        lap = back_and_forth(recording.stamps_ns, lap_sets(recording))
        return as_video(recording, [each.frame for each in lap], encoding)
    if encoding == "rgb8":
        recording.images = {camera: list(map(as_rgb8, images)) for camera, images in recording.images.items()}
    return recording


def lap_sets(recording: Recording) -> int:
    return 2 * (len(recording.stamps_ns) - 1)


def plan(recording: Recording, encoding: str, sets: int) -> list[Set]:
    each_set, lap = back_and_forth(recording.stamps_ns, sets), lap_sets(recording)
    return [it._replace(message=count % lap) if encoding in CODECS else it for count, it in enumerate(each_set)]


def keep_bag(recording: Recording, sets: list[Set], truth: Path, bag: Path) -> None:
    recording.write(bag, [(each.message, each.stamp_ns) for each in sets])
    rows = [line.split(maxsplit=1) for line in truth.read_text().splitlines() if line[:1].isdigit()]
    poses = {int(Decimal(stamp).scaleb(9)): pose for stamp, pose in rows}
    shown = [(each.stamp_ns, poses.get(recording.stamps_ns[each.frame])) for each in sets]
    lines = [f"{Decimal(at_ns).scaleb(-9)} {pose}\n" for at_ns, pose in shown if pose]
    (bag / "truth.tum").write_text("".join(lines))


def measure(arguments: argparse.Namespace, recording: Recording, truth: Path, settings: dict[str, str]) -> Any:
    recorded, cameras = recording.stamps_ns, len(recording.infos)
    rate_hz = arguments.rate or 1e9 * (len(recorded) - 1) / (recorded[-1] - recorded[0])
    sets = max(2, round(arguments.duration * rate_hz)) if arguments.duration else lap_sets(recording)
    pairs = [Pair(recording, [left, left + 1]) for left in range(0, cameras - 1, 2)]
    run = Run(recording, pairs, plan(recording, arguments.encoding, sets), rate_hz, Truth(truth))
    info, sizes = deserialize_message(recording.infos[0], CameraInfo), list(map(len, recording.images[0]))
    is_as_recorded = arguments.encoding == "mono8" and recording.transport != "raw"
    result: dict[str, Any] = {
        "cameras": cameras,
        "size": f"{info.width}x{info.height}",
        "encoding": recording.transport if is_as_recorded else arguments.encoding,
        "camera_mbit_per_s": round(8e-6 * rate_hz * sum(sizes) / len(sizes), 1),
        "sets": sets,
    }
    # The kernel would write the bags out in the middle of a run.
    os.sync()
    start_ros(publishes_images=False)
    result |= run.of_node(BIN, settings)
    if arguments.against:
        result["against"] = other = run.of_node(arguments.against, settings)
        # A build that drops sets would be timed only on the rest.
        if min(result["pose_share"], other["pose_share"]) >= MIN_POSE_SHARE:
            result["p50_ratio"] = round(result[LATENCY]["p50"] / other[LATENCY]["p50"], 3)
    if arguments.floor:
        result["floor"] = run.of_floor()
    return result


def offline_ate_m(source: Path, bag: Path, settings: dict[str, str], out: Path) -> float:
    """That of `rigodom run` on one pass through the recording, scored like the node's."""
    options = [word for name, value in settings.items() for word in ("--set", f"{name}={value}")]
    subprocess.run([BIN / "rigodom", "run", source, "--out", out, *options], check=True, stdout=sys.stderr)
    estimated = Truth(out / "trajectory.tum")
    return Truth(bag / "truth.tum").ate_m(list(zip(estimated.stamps_ns, estimated.positions, strict=True)))


def main() -> None:
    arguments = parse_arguments()
    settings = {"backend": arguments.backend} | dict(setting.split("=", 1) for setting in arguments.set)
    with tempfile.TemporaryDirectory() as work:
        bag = Path(work, "bag")
        if not arguments.input:
            simulate(bag, arguments.pairs, arguments.size, arguments.frames)
        elif (arguments.input / "metadata.yaml").exists():
            bag = arguments.input
        else:
            convert_asl(arguments.input, bag)
        recording = encoded(Recording.read(bag), arguments.encoding)
        for folder, sets in arguments.keep_bag:
            keep_bag(recording, plan(recording, arguments.encoding, int(sets)), bag / "truth.tum", Path(folder))
        if arguments.duration == 0:
            return
        result = measure(arguments, recording, bag / "truth.tum", settings)
        if not arguments.no_offline:
            result["offline_ate_m"] = offline_ate_m(arguments.input or bag, bag, settings, Path(work, "run"))
    print(json.dumps(result))


if __name__ == "__main__":
    main()
