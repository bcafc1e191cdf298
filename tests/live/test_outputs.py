"""The topics, the transforms and the service."""

import subprocess
from contextlib import suppress

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from nav_msgs.msg import Path
from rclpy.serialization import deserialize_message
from rosbags.rosbag2 import Reader
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image, PointCloud2
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from live.node import BIN, PROFILE, image_profile, node_command, position, stamp_ns, values


def links(message):
    return {(each.header.frame_id, each.child_frame_id): each for each in message.transforms}


def test_every_topic_carries_the_same_pose_and_the_image_stamp(robot):
    listener = robot.listen()
    topics = [
        listener.listen(PoseStamped, "visual_slam/tracking/vo_pose"),
        listener.listen(PoseWithCovarianceStamped, "visual_slam/tracking/vo_pose_covariance"),
        listener.listen(Path, "visual_slam/tracking/vo_path"),
        listener.listen(Image, "visual_slam/debug_image"),
    ]
    transforms = listener.listen(TFMessage, "/tf")
    # The debug image makes the node a publisher of large messages.
    robot.run(["env", f"{PROFILE}={image_profile()}", *node_command(num_cameras=4, backend="cpu", path_max_size=20)])
    robot.plug_in()
    robot.calibrate()
    robot.play(range(45))
    last_ns = robot.recording.stamps_ns[44]
    listener.wait(lambda: all(topic and stamp_ns(topic[-1]) == last_ns for topic in topics) and len(transforms) == 45)
    odometry, (pose, with_covariance, path, picture) = listener.odometry[-1], (topic[-1] for topic in topics)

    assert (odometry.header.frame_id, odometry.child_frame_id) == ("odom", "base_link")
    assert (position(listener.odometry[0]), listener.odometry[0].pose.pose.orientation.w) == ((0, 0, 0), 1)
    assert position(odometry) == pytest.approx(robot.truth.positions[44], abs=0.02)
    assert odometry.twist.twist.linear.x == pytest.approx(1, abs=0.1)
    assert pose.header == with_covariance.header == odometry.header
    assert (pose.pose, with_covariance.pose) == (odometry.pose.pose, odometry.pose)
    assert (len(path.poses), path.poses[-1]) == (20, pose)
    for covariance in (odometry.pose.covariance, odometry.twist.covariance):
        assert np.linalg.eigvalsh(covariance.reshape(6, 6)).min() > 0

    base = links(transforms[-1])["odom", "base_link"]
    assert (stamp_ns(base), base.transform.rotation) == (last_ns, odometry.pose.pose.orientation)
    assert base.transform.translation.x == position(odometry)[0]
    assert links(transforms[-1])["map", "odom"].transform.rotation.w == 1

    status = values(listener.status[-1])
    assert (status["vo_state"], status["state"]) == ("1", "tracking")
    assert 0 < float(status["track_execution_time"]) <= float(status["node_callback_execution_time"])
    pixels = np.frombuffer(picture.data, np.uint8).reshape(picture.height, picture.width, 3)
    assert (picture.encoding, pixels.shape) == ("rgb8", (480, 640, 3))
    assert (pixels[..., 0] != pixels[..., 1]).sum() > 1000, "the tracks are drawn in colour"


def test_the_cloud_has_each_frame_sets_landmarks_where_results_mcap_has_them(robot, tmp_path):
    listener = robot.ready()
    robot.play(range(10))
    clouds = listener.listen(PointCloud2, "visual_slam/vis/observations_cloud")
    # The node learns of a late subscriber at some time of its own.
    for frame in range(10, 60):
        robot.play([frame])
        with suppress(TimeoutError):
            listener.wait(lambda: clouds, patience_s=1.0)
            break
    cloud = clouds[0]

    subprocess.run([BIN / "rigodom", "run", robot.bag, "--out", tmp_path, "--backend", "cpu", "--mcap"], check=True)
    with Reader(tmp_path / "results.mcap") as reader:
        of_clouds = [each for each in reader.connections if each.topic.endswith("observations_cloud")]
        written = {at_ns: serialized for _, at_ns, serialized in reader.messages(of_clouds)}
    assert cloud.header.frame_id == "odom" and cloud.width > 100
    assert cloud == deserialize_message(bytes(written[stamp_ns(cloud)]), PointCloud2)


def test_set_slam_pose_moves_the_map_and_reset_restarts_at_the_identity(robot):
    listener = robot.listen()
    transforms = listener.listen(TFMessage, "/tf")
    poses = listener.node.create_publisher(PoseStamped, "visual_slam/set_slam_pose", 10)
    reset = listener.node.create_client(Trigger, "visual_slam/reset")
    robot.ready()
    wanted = PoseStamped()
    wanted.pose.position.y = 7.0
    poses.publish(wanted)
    wanted.header.frame_id = "elsewhere"
    poses.publish(wanted)
    listener.wait(lambda: "set_slam_pose is ignored: its frame_id is elsewhere" in robot.log())
    robot.play(range(30))
    assert links(transforms[-1])["map", "odom"].transform.translation.y == 7
    assert position(listener.odometry[-1])[0] > 0.3

    listener.wait(reset.service_is_ready)
    answer = reset.call_async(Trigger.Request())
    listener.wait(answer.done)
    assert answer.result().success
    robot.play(range(30, 33))
    assert position(listener.odometry[30]) == (0, 0, 0)
    assert links(transforms[-1])["map", "odom"].transform.translation.y == 0


def test_a_namespace_moves_every_topic_but_tf_and_diagnostics(robot):
    listener = robot.listen("/robot/front")
    robot.ready("-r", "__ns:=/robot/front")
    assert "/robot/front/visual_slam/image_0" in listener.report()
    robot.play(range(30))
    robot.assert_tracked(30)


def test_sim_time_stamps_the_outputs_only_when_asked_to(robot):
    listener = robot.ready(use_sim_time=True, override_publishing_stamp=True)
    clock = listener.node.create_publisher(Clock, "/clock", 10)

    def node_has_the_time():
        message = Clock()
        message.clock.sec = 42
        clock.publish(message)
        return stamp_ns(listener.diagnostics[-1]) == 42 * 10**9

    listener.wait(node_has_the_time)
    robot.play(range(3), answered=False)
    listener.wait(lambda: len(listener.odometry) == 3)
    assert [stamp_ns(each) for each in listener.odometry] == [42 * 10**9] * 3
