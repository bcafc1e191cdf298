"""H.264 and H.265, in each type of message."""

import importlib.util
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from rclpy.qos import QoSProfile

from live.cameras import Cameras
from live.node import BIN, PATIENCE_S, node_command, values
from live.recording import TRANSPORTS, Recording
from live.truth import Truth

video = pytest.importorskip("live.video")
FRAMES = 30
SIDES = ["front_stereo_camera/left", "front_stereo_camera/right", "left_stereo_camera/left", "left_stereo_camera/right"]


def coded(bag, codec, transport):
    package = TRANSPORTS[transport].partition("/")[0]
    if not importlib.util.find_spec(package):
        pytest.skip(f"{package} is not installed")
    return video.as_video(Recording.read(bag), range(FRAMES), codec, transport)


def write(recording, bag, image_name=None):
    """With an `image_name`, the topics are named as on a Nova Carter."""

    def renamed(topic):
        match = image_name and re.fullmatch(r"visual_slam/(image|camera_info)_(\d).*", topic)
        return f"{SIDES[int(match[2])]}/{image_name if match[1] == 'image' else match[1]}" if match else topic

    recording.write(bag, enumerate(recording.stamps_ns[:FRAMES]), renamed)
    return renamed


def plug_in(robot, recording, **options):
    robot.recording = recording
    robot.cameras = Cameras(robot.listen().node, recording, QoSProfile(depth=FRAMES), **options)


def assert_as_the_command(listener, bag, out):
    subprocess.run([BIN / "rigodom", "run", bag, "--backend", "cpu", "--out", out], check=True)
    offline = Truth(out / "trajectory.tum")
    stamps_ns, positions = zip(*listener.poses(), strict=True)
    assert list(stamps_ns) == offline.stamps_ns.tolist() and len(stamps_ns) == FRAMES
    assert np.abs(np.array(positions) - offline.positions).max() < 1e-6, "the file rounds its numbers"


@pytest.mark.parametrize(("transport", "codec"), [("compressed", "h264"), ("ffmpeg", "h265"), ("foxglove", "h264")])
def test_each_type_of_message_gives_the_trajectory_of_the_command(robot, bag, tmp_path, transport, codec):
    plug_in(robot, coded(bag, codec, transport))
    write(robot.recording, tmp_path / "bag")
    robot.start(image_transport=transport)
    robot.calibrate()
    robot.play(range(FRAMES))
    robot.assert_tracked(FRAMES)
    assert_as_the_command(robot.listener, tmp_path / "bag", tmp_path / "run")


@pytest.mark.parametrize(
    ("image_name", "transport"),
    [("image_compressed", "compressed"), ("image_raw/compressed", "ffmpeg"), ("image_raw/foxglove", "foxglove")],
    ids=["nova_carter", "depthai", "foxglove"],
)
def test_a_replay_of_video_needs_only_the_bag(robot, launch, bag, tmp_path, image_name, transport):
    recording = coded(bag, "h264", transport)
    renamed = write(recording, tmp_path / "bag", image_name)
    node, *_ = launch("replay", bag=tmp_path / "bag")
    assert launch.warnings == []
    plug_in(robot, recording, renamed=renamed)
    robot.run(["env", "CUDA_VISIBLE_DEVICES=", *node.command])
    robot.calibrate()
    robot.play(range(FRAMES))
    assert_as_the_command(robot.listener, tmp_path / "bag", tmp_path / "run")


def test_a_camera_is_left_out_from_a_lost_packet_to_its_next_keyframe(robot, bag):
    plug_in(robot, coded(bag, "h264", "compressed"))
    robot.start(image_transport="compressed", image_qos="DEFAULT")
    robot.calibrate()
    lost = 2 * video.GROUP + 1
    robot.play(range(lost))
    robot.play([lost], cameras=(0, 1, 3), answered=False)
    robot.play(range(lost + 1, FRAMES))
    robot.assert_tracked(FRAMES)
    short = [frame for frame, status in enumerate(robot.listener.status) if values(status)["cameras"] != "4"]
    assert short == list(range(lost, 3 * video.GROUP))
    robot.listener.wait_for_report()
    assert values(robot.listener.diagnostics[-1])["camera_2_undecoded"] == str(len(short) - 1)
    assert "/visual_slam/image_2/compressed lost a packet" in robot.log()


def test_a_publisher_of_another_type_is_named(robot, bag):
    plug_in(robot, coded(bag, "h264", "ffmpeg"), renamed=lambda topic: topic.replace("/ffmpeg", "/compressed"))
    robot.start(image_transport="compressed")
    robot.listener.wait_for_report("image_0/compressed, whose publisher sends another type", "image_transport")


def test_a_missing_package_is_named_with_its_fix(tmp_path):
    libraries = [file for folder in os.environ["LD_LIBRARY_PATH"].split(":") for file in Path(folder).glob("*.so*")]
    for name, file in {file.name: file for file in reversed(libraries) if "foxglove" not in file.name}.items():
        (tmp_path / name).symlink_to(file)
    command, environment = node_command(image_transport="foxglove"), os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE_S)
    assert ended.returncode == 1
    assert re.search(r"CompressedVideo is not installed: run `sudo apt install ros-\w+-foxglove-msgs`", ended.stderr)
