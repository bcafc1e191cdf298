"""replay.launch.py on a robot's own bag. The tests send its messages themselves, as the player's command line says."""

import json
import subprocess
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from geometry_msgs.msg import TransformStamped
from rclpy.serialization import deserialize_message, serialize_message
from rosbags.rosbag2 import Reader, Writer
from rosbags.typesys import Stores, get_typestore
from tf2_msgs.msg import TFMessage

from launching import SHARE, UDP_ONLY
from live.node import BIN, LATCHED, PROFILE, running, stamp_ns
from live.recording import TYPES
from live.truth import Truth

NAMES = {
    "/visual_slam/image_0": "/stereo/left/image_raw",
    "/visual_slam/image_1": "/stereo/right/image_raw",
    "/visual_slam/camera_info_0": "/stereo/left/camera_info",
    "/visual_slam/camera_info_1": "/stereo/right/camera_info",
    "/ground_truth": "/visual_slam/tracking/odometry",
}


def link(parent, child):
    transform = TransformStamped(child_frame_id=child)
    transform.header.frame_id, transform.transform.translation.z = parent, 7.0
    return transform


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    """Raw images under a driver's names, with odometry, a clock, and the mounts on /tf."""
    folder = tmp_path_factory.mktemp("drive")
    options = ["--bag", "--pairs", "1", "--size", "320x240", "--frames", "20", "--lens", "radtan"]
    subprocess.run([BIN / "rigodom", "simulate", folder / "simulated", *options], check=True)
    store, topics = get_typestore(Stores.ROS2_JAZZY), {}
    with Reader(folder / "simulated") as reader, Writer(folder / "bag", version=8) as writer:

        def write(topic, kind, at_ns, data):
            if topic not in topics:
                topics[topic] = writer.add_connection(topic, kind, typestore=store)
            writer.write(topics[topic], at_ns, data)

        for connection, at_ns, data in reader.messages():
            if connection.topic == "/tf_static":
                mounts = deserialize_message(bytes(data), TFMessage).transforms
                static = [link("base_link", "lidar"), link("map", "odom")]
                moving = [*mounts, link("odom", "footprint"), link("wheel_odom", "base_link"), link("map", "odom")]
                write("/tf_static", connection.msgtype, at_ns, serialize_message(TFMessage(transforms=static)))
                write("/tf", connection.msgtype, at_ns, serialize_message(TFMessage(transforms=moving)))
                write("/clock", "rosgraph_msgs/msg/Clock", at_ns, bytes([0, 1]) + bytes(10))
            else:
                write(NAMES[connection.topic], connection.msgtype, at_ns, data)
    return folder / "bag"


def remapped(player):
    return dict(rule.split(":=") for rule in player.command[player.command.index("--remap") + 1 :])


def test_a_robots_bag_gives_the_trajectory_of_the_command_and_only_the_live_odometry(robot, launch, drive, tmp_path):
    node, player, relay = launch("replay", bag=drive, backend="cpu")
    assert launch.warnings == []
    listener = robot.listen()
    moving, static = listener.listen(TFMessage, "/tf"), []
    listener.node.create_subscription(TFMessage, "/tf_static", static.append, LATCHED)
    robot.run(node.command)
    robot.stack.enter_context(running(relay.command))

    offers = json.loads(Path(*player.after("--qos-profile-overrides-path")).read_text())
    with Reader(drive) as reader:
        played = [each for each in reader.connections if each.msgtype in TYPES]
        publishers = {
            each.topic: listener.node.create_publisher(
                TYPES[each.msgtype],
                remapped(player).get(each.topic, each.topic),
                LATCHED if offers[each.topic]["durability"] == "transient_local" else 10,
            )
            for each in played
        }
        messages = [(each.topic, at_ns, bytes(data)) for each, at_ns, data in reader.messages(played)]
    listener.wait(lambda: all(publisher.get_subscription_count() for publisher in publishers.values()))
    listener.wait_for_publishers()

    def calibrated():
        for topic, at_ns, data in messages:
            if at_ns == messages[0][1] and "image" not in topic:
                publishers[topic].publish(data)
        return moving and static and not any(word in listener.report() for word in ("CameraInfo", "transform"))

    listener.wait(calibrated)
    for topic, at_ns, data in messages:
        if "image" in topic:
            publishers[topic].publish(data)
        if topic == "/stereo/right/image_raw":
            listener.wait(lambda at_ns=at_ns: listener.odometry and stamp_ns(listener.odometry[-1]) == at_ns)

    subprocess.run([BIN / "rigodom", "run", drive, "--backend", "cpu", "--out", tmp_path / "run"], check=True)
    assert len(listener.odometry) == 20
    assert Truth(tmp_path / "run/trajectory.tum").ate_m(listener.poses()) < 1e-6
    listener.wait(lambda: any(it.header.frame_id == "odom" for each in moving for it in each.transforms))
    links = [
        {(it.header.frame_id, it.child_frame_id) for each in heard for it in each.transforms}
        for heard in (moving, static)
    ]
    mounts = {("base_link", f"front_{side}_optical") for side in ("left", "right")}
    assert links == [mounts | {("odom", "base_link")}, {("base_link", "lidar")}]


def test_the_player_reads_little_ahead_and_keeps_what_was_recorded_apart(launch, drive):
    node, player, _ = launch("replay", bag=drive / "metadata.yaml", loop="true", rate="0.5")
    assert node.parameters()["use_sim_time"] is True
    assert player.command[:4] == ["ros2", "bag", "play", str(drive)]
    assert [player.after(flag) for flag in ("--clock", "--rate", "--read-ahead-queue-size")] == [
        ["100"],
        ["0.5"],
        ["20"],
    ]
    assert "--loop" in player.command
    assert "--topics" in player.command and "/clock" not in player.command
    apart = ["/visual_slam/tracking/odometry", "/tf", "/tf_static"]
    assert remapped(player) == {topic: "/recorded" + topic for topic in apart}
    assert set(remapped(launch("replay", bag=drive, namespace="other")[1])) == {"/tf", "/tf_static"}
    rule = "visual_slam/tracking/vo_pose:=/visual_slam/tracking/odometry"
    assert set(remapped(launch("replay", bag=drive, namespace="other", remappings=rule)[1])) == set(apart)


def test_the_users_choices_win_over_those_for_the_bag(launch, drive, bag):
    node = launch("replay", bag=drive, rectified_images="true", base_frame="front_left_optical")[0]
    assert (node.parameters()["rectified_images"], node.parameters()["base_frame"]) == (True, "front_left_optical")
    assert "--base=" in launch.processes[2].command, "the right camera's mount leads through the base's parent"

    swapped = "visual_slam/image_0:=/stereo/right/image_raw visual_slam/image_1:=/stereo/left/image_raw"
    assert (
        "visual_slam/camera_info_0:=/stereo/right/camera_info"
        in launch("replay", bag=drive, remappings=swapped)[0].command
    )

    assert launch("replay", bag=bag)[0].parameters()["num_cameras"] == 4
    assert launch("replay", bag=bag, params_file=SHARE / "config/stereo.yaml")[0].parameters()["num_cameras"] == 2
    assert launch.warnings == []
    launch("replay", bag=bag, params_file=SHARE / "config/six_cameras.yaml")
    assert "num_cameras is 6, but the recording has 4" in launch.warnings[0]


def test_what_cannot_be_played_stops_the_launch(launch, drive, tmp_path):
    (tmp_path / "cut").mkdir()
    (tmp_path / "cut/bag.db3").symlink_to(drive / "bag.db3")
    for given, words in [
        ({"bag": tmp_path / "absent"}, "absent: "),
        ({"bag": SHARE / "config"}, "no ROS 2 bag"),
        ({"bag": tmp_path / "cut"}, "ros2 bag reindex"),
        ({"bag": drive, "remappings": "visual_slam/image_0:=/lfet"}, "/lfet: choose from .*/stereo/left/image_raw"),
        ({"bag": drive, "image_transport": "compressed"}, "image_transport does not fit"),
        ({"bag": drive, "loop": "forever"}, "true or false"),
    ]:
        with pytest.raises((RuntimeError, ValueError), match=words):
            launch("replay", **given)
        assert launch.processes == []


def test_a_process_that_fails_makes_the_launch_fail(launch, drive):
    from launch.actions import Shutdown

    for process in launch("replay", bag=drive):
        (action,) = process.options["on_exit"](SimpleNamespace(returncode=0), launch.context)
        assert isinstance(action, Shutdown)
        with pytest.raises(RuntimeError, match="status 2"):
            process.options["on_exit"](SimpleNamespace(returncode=2), launch.context)
        assert process.options["on_exit"](SimpleNamespace(returncode=-2), SimpleNamespace(is_shutdown=True)) == []


def test_only_fast_dds_is_given_the_profile(launch, drive, monkeypatch):
    def profiles():
        return [process.environment.get(PROFILE) for process in launch("replay", bag=drive)[:2]]

    shipped = str(SHARE / "config/fastdds.xml")
    assert profiles() == [None, shipped]
    monkeypatch.setenv("FASTDDS_BUILTIN_TRANSPORTS", "UDPv4")
    assert profiles() == [shipped, shipped]
    for other in ("rmw_cyclonedds_cpp", "rmw_zenoh_cpp"):
        monkeypatch.setenv("RMW_IMPLEMENTATION", other)
        assert profiles() == [None, None]


def test_an_exported_profile_gains_shared_memory_and_keeps_its_limits(launch, drive, monkeypatch, tmp_path):
    exported = tmp_path / "udp.xml"
    exported.write_text(UDP_ONLY)
    monkeypatch.setenv(PROFILE, str(exported))
    node, player, _ = launch("replay", bag=drive)
    amended = node.environment[PROFILE]
    assert player.environment[PROFILE] == amended
    assert [str(exported) in warning for warning in launch.warnings] == [True]
    profile = ElementTree.parse(amended)
    kinds = {each.findtext("transport_id"): each.findtext("type") for each in profile.iter("transport_descriptor")}
    assert [kinds[each.text] for each in profile.find(".//userTransports")] == ["SHM", "UDPv4"]
    assert [profile.findtext(f".//{tag}") for tag in ("address", "useBuiltinTransports")] == ["127.0.0.1", "false"]

    exported.write_text(Path(amended).read_text())
    assert launch("replay", bag=drive)[1].environment[PROFILE] == str(exported), "one that serves is left alone"
    assert len(launch.warnings) == 1
    exported.write_text("<profiles>")
    with pytest.raises(RuntimeError, match="mend or unset it"):
        launch("replay", bag=drive)


@pytest.mark.parametrize("step", ["init", "create_node"])
def test_the_relay_ends_cleanly_on_a_ctrl_c_while_it_starts(launch, drive, step):
    *_, relay = launch("replay", bag=drive, backend="cpu")
    python, *arguments = relay.command
    interrupted = f"""
import os, rclpy, runpy, signal, sys
step = rclpy.{step}
rclpy.{step} = lambda *args, **named: (step(*args, **named), os.kill(os.getpid(), signal.SIGINT))[0]
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""
    ended = subprocess.run([python, "-c", interrupted, *arguments], capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (0, "")
