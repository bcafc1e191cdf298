"""The node with `tracking_mode: 1`."""

import json
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import Vector3Stamped
from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message, serialize_message
from rosbags.rosbag2 import Reader, Writer
from rosbags.typesys import Stores, get_typestore
from sensor_msgs.msg import Image, Imu

from live.node import BIN, ROOT, position, stamp_ns, stamp_ns_of_bytes, values
from live.recording import Recording, convert_asl, simulate
from live.truth import Truth

EUROC = ROOT.parent / "shared/data/euroc_mh01"
# Samples are sent this far ahead of the images, so that none is late on a slow machine.
LEAD_NS = 100_000_000
IMU_ODOMETRY, GRAVITY = "visual_slam/tracking/imu_odometry", "visual_slam/tracking/gravity"


@pytest.fixture(scope="module")
def inertial_bag(tmp_path_factory):
    path = tmp_path_factory.mktemp("inertial") / "bag"
    simulate(path, pairs=1, size="320x240", frames=90, imu=True)
    return path


class ImuDriver:
    """Plays a robot's recording with its IMU, a frame set at a time."""

    def __init__(self, robot):
        self.robot, self.unsent = robot, list(robot.recording.imu)
        self.publisher = robot.listener.node.create_publisher(Imu, "visual_slam/imu", 1000)
        robot.listener.wait(self.publisher.get_subscription_count)
        # The node learns of the publisher later, and gets what was sent before then only when it is repeated.
        robot.listener.wait_for_report()
        robot.listener.wait_for_report()

    def send_until(self, until_ns):
        while self.unsent and stamp_ns_of_bytes(self.unsent[0]) <= until_ns:
            self.publisher.publish(self.unsent.pop(0))

    def play(self, frames):
        listener = self.robot.listener
        for frame in frames:
            at_ns = self.robot.recording.stamps_ns[frame]
            self.send_until(at_ns + LEAD_NS)
            self.robot.play([frame], answered=False)
            listener.wait(lambda at_ns=at_ns: listener.status and stamp_ns(listener.status[-1]) == at_ns)


def next_diagnostics(listener):
    sets = str(len(listener.status))
    listener.wait(lambda: values(listener.diagnostics[-1])["frame_sets"] == sets)
    return values(listener.diagnostics[-1])


def xyz(vector):
    return np.array([vector.x, vector.y, vector.z])


def rotated(quaternion, vector):
    twice = 2 * np.cross(xyz(quaternion), vector)
    return vector + quaternion.w * twice + np.cross(xyz(quaternion), twice)


def darkened(serialized):
    image = deserialize_message(serialized, Image)
    np.frombuffer(image.data, np.uint8)[:] = 0
    return serialize_message(image)


@pytest.mark.skipif(not EUROC.exists(), reason="there is no ../shared")
def test_euroc_with_its_imu_gives_the_trajectory_of_the_command_and_a_pose_for_each_sample(robot, tmp_path):
    robot.bag, frames = tmp_path / "euroc", 80
    convert_asl(EUROC, robot.bag, frames, imu=True)
    command = [BIN / "rigodom", "run", robot.bag, "--backend", "cpu", "--set", "tracking_mode=1", "--out", tmp_path]
    subprocess.run(command, check=True)
    offline = Truth(tmp_path / "trajectory.tum")
    carried = robot.listen().listen(Odometry, IMU_ODOMETRY)
    parameters = Recording.read(robot.bag, range(0)).parameters()
    listener = robot.ready(cameras=2, tracking_mode=1, imu_qos="DEFAULT", **parameters)
    ImuDriver(robot).play(range(frames))
    report = next_diagnostics(listener)

    assert (report["imu"], report["imu_late"], report["imu_gaps"]) == ("fused", "0", "0")
    assert int(report["imu_received"]) == len(robot.recording.imu)
    listener.wait(lambda: len(listener.odometry) == frames)
    stamps_ns, positions = zip(*listener.poses(), strict=True)
    assert list(stamps_ns) == offline.stamps_ns.tolist()
    assert np.abs(np.array(positions) - offline.positions).max() < 1e-6, "the file rounds its numbers"

    listener.wait(lambda: carried and stamp_ns(carried[-1]) > stamps_ns[-1] - 10_000_000)
    steps_s = np.diff([stamp_ns(each) for each in carried]) / 1e9
    assert steps_s.sum() > 2 and steps_s.min() > 0
    assert 1 / steps_s.mean() == pytest.approx(200, rel=0.05)
    assert Truth(robot.bag / "truth.tum").ate_m([(stamp_ns(each), position(each)) for each in carried]) < 0.01


def test_odom_is_level_and_the_imu_carries_the_pose_through_the_dark(robot, inertial_bag):
    robot.bag, listener = inertial_bag, robot.listen()
    gravity, carried = listener.listen(Vector3Stamped, GRAVITY), listener.listen(Odometry, IMU_ODOMETRY)
    robot.ready(cameras=2, tracking_mode=1, imu_qos="DEFAULT", align_odom_to_gravity=True)
    stamps_ns, dark = robot.recording.stamps_ns, range(60, 82)
    for images in robot.recording.images.values():
        images[dark.start : dark.stop] = map(darkened, images[dark.start : dark.stop])
    driver = ImuDriver(robot)
    # A burst of many more samples than r2r's channel holds.
    driver.send_until(stamps_ns[20])
    driver.play(range(dark.start))
    listener.wait(lambda: all(it and stamp_ns(it[-1]) == stamps_ns[59] for it in (gravity, listener.odometry)))

    first, last, down = listener.odometry[0], listener.odometry[-1], xyz(gravity[-1].vector)
    assert stamp_ns(first) > stamps_ns[0] and position(first) == (0, 0, 0)
    assert gravity[-1].header.frame_id == "base_link"
    assert rotated(last.pose.pose.orientation, down) == pytest.approx([0, 0, -9.81], abs=0.17), "a degree"
    assert np.hypot(*down[:2]) > 0.17, "the base is tilted by more than that"
    listener.wait(lambda: carried and stamp_ns(carried[-1]) >= stamp_ns(last))
    ahead = next(each for each in carried if stamp_ns(each) >= stamp_ns(last))
    assert (ahead.header.frame_id, ahead.child_frame_id) == ("odom", "base_link")
    assert position(ahead) == pytest.approx(position(last), abs=0.02)
    assert xyz(ahead.twist.twist.linear) == pytest.approx(xyz(last.twist.twist.linear), abs=0.1)

    driver.play(dark)
    listener.wait(lambda: stamp_ns(listener.odometry[-1]) == stamps_ns[dark.stop - 1])
    status = listener.status[-1]
    assert [values(status)[key] for key in ("state", "vo_state", "imu")] == ["coasting", "2", "fused"]
    assert status.status[0].level == DiagnosticStatus.WARN
    assert listener.odometry[-1].twist.covariance.max() < 1
    driver.play(range(dark.stop, 90))
    assert values(listener.status[-1])["state"] == "tracking"
    assert int(next_diagnostics(listener)["imu_received"]) == len(robot.recording.imu)
    assert Truth(inertial_bag / "truth.tum").ate_m(listener.poses()) < 0.03


def test_without_its_imu_the_node_tracks_and_names_the_topic(robot):
    listener = robot.ready("-r", "visual_slam/imu:=/imu/data", cameras=2, tracking_mode=1)
    assert values(listener.diagnostics[-1])["imu"] == "waiting"
    # It is missed only while images come, and after some seconds.
    for frame in range(60):
        robot.play([frame])
        with suppress(TimeoutError):
            listener.wait(lambda: "/imu/data has no publisher" in listener.report(), patience_s=0.2)
    assert "no sample of the IMU has come" in robot.log() and "/imu/data has no publisher" in robot.log()
    robot.assert_tracked(60)


def test_a_replay_plays_the_bags_only_imu_to_the_node(launch, inertial_bag, tmp_path):
    bag, store = tmp_path / "bag", get_typestore(Stores.ROS2_JAZZY)
    with Reader(inertial_bag) as reader, Writer(bag, version=8) as writer:
        names = {each.id: each.topic.replace("/visual_slam/imu", "/imu/data") for each in reader.connections}
        copies = {it.id: writer.add_connection(names[it.id], it.msgtype, typestore=store) for it in reader.connections}
        for connection, at_ns, serialized in reader.messages():
            writer.write(copies[connection.id], at_ns, serialized)
    node, player, _ = launch("replay", bag=bag, tracking_mode=1)
    assert "visual_slam/imu:=/imu/data" in node.after("-r") and launch.warnings == []
    offers = json.loads(Path(*player.after("--qos-profile-overrides-path")).read_text())
    assert offers["/imu/data"]["reliability"] == "reliable"
    assert not any("imu" in rule for rule in launch("replay", bag=bag, tracking_mode=0)[0].after("-r"))
