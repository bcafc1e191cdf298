"""What the node makes of inputs that come late, stop, loop or are malformed."""

import itertools
import json
import math
import re

import pytest
from geometry_msgs.msg import TransformStamped
from rclpy.qos import QoSProfile, qos_profile_sensor_data
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import CameraInfo, Image
from tf2_msgs.msg import TFMessage

from live.node import LATCHED, position, stamp_ns, values

WARN, ERROR = b"\1", b"\2"
RELIABLE = QoSProfile(depth=10)


def level(listener):
    return listener.diagnostics[-1].status[0].level


def longest_step_m(listener):
    return max(math.dist(*pair) for pair in itertools.pairwise(map(position, listener.odometry)))


def test_with_no_input_the_node_says_what_it_waits_for(robot):
    listener = robot.listen()
    robot.start(cameras=2)
    listener.wait_for_report("waiting", "/visual_slam/camera_info_1", "/visual_slam/image_0, which has no publisher")
    status = listener.diagnostics[-1].status[0]
    assert (status.name, status.hardware_id) == ("Visual Slam Diagnostics", "visual_slam")
    assert values(listener.diagnostics[-1]).items() >= {"vo_status": "Lost", "backend": "cpu"}.items()
    robot.plug_in(cameras=2)
    listener.wait_for_report("though it has a publisher", "docs/middleware.md")
    assert "no map is built" in robot.log()


def test_latched_calibration_from_before_the_node_started_is_enough(robot):
    cameras = robot.plug_in(info_qos=LATCHED)
    cameras.send_mounts()
    cameras.send_infos()
    robot.start()
    robot.listener.wait(cameras.are_heard)
    robot.listener.wait_for_publishers()
    robot.listener.wait(lambda: not any(word in robot.listener.report() for word in ("CameraInfo", "transform")))
    robot.play(range(30))
    robot.assert_tracked(30)


def test_images_then_camera_info_then_tf(robot):
    robot.start()
    cameras, listener = robot.plug_in(qos=RELIABLE), robot.listener
    listener.wait(cameras.are_heard)
    listener.wait_for_publishers()
    robot.play(range(2), answered=False)
    listener.wait_for_report("waiting for CameraInfo on /visual_slam/camera_info_3")
    cameras.send_infos()
    listener.wait_for_report("waiting for the transform from base_link to front_left_optical")
    cameras.send_mounts()
    robot.wait_for_set(robot.recording.stamps_ns[1], 0)
    robot.play(range(2, 30))
    robot.assert_tracked(30)


@pytest.mark.parametrize(
    ("qos", "image_qos"), [(qos_profile_sensor_data, "SENSOR_DATA"), (RELIABLE, "SENSOR_DATA"), (RELIABLE, "DEFAULT")]
)
def test_both_kinds_of_qos_track(robot, qos, image_qos):
    robot.start(image_qos=image_qos)
    robot.plug_in(qos=qos)
    robot.calibrate()
    robot.play(range(30))
    robot.assert_tracked(30)


def test_a_qos_that_cannot_match_is_named(robot):
    robot.start(image_qos="DEFAULT")
    robot.plug_in(qos=qos_profile_sensor_data)
    robot.listener.wait_for_report("/visual_slam/image_0, whose publisher's reliability is best effort", "image_qos")


def test_a_dead_pair_is_named_and_rejoins_and_no_pair_is_an_error(robot):
    listener = robot.ready()
    robot.play(range(15))
    robot.play(range(15, 17), cameras=(0, 1), answered=False)
    robot.play(range(17, 35), cameras=(0, 1))
    listener.wait(lambda: any("/visual_slam/image_3" in each.status[0].message for each in listener.status))
    assert listener.status[-1].status[0].level == WARN
    robot.play(range(35, 60))
    assert values(listener.status[-1])["cameras"] == "4"
    robot.assert_tracked(60)
    assert longest_step_m(listener) < 0.045
    listener.wait_for_report("no stereo pair is live")
    assert level(listener) == ERROR


def test_a_bag_loop_goes_on_from_the_last_pose(robot):
    listener = robot.ready()
    robot.play(range(40))
    robot.play(range(2), answered=False)
    robot.play(range(2, 40))
    assert [stamp_ns(each) for each in listener.odometry] == 2 * robot.recording.stamps_ns[:40]
    assert longest_step_m(listener) < 0.045
    assert position(listener.odometry[-1])[0] > 1.5 * position(listener.odometry[39])[0]
    assert robot.log().count("time went back by 1.300 s") == 1


def test_bad_images_and_a_bad_camera_info_are_reported_and_survived(robot):
    listener = robot.ready()
    robot.play(range(10))
    for change in ({"encoding": "32FC1"}, {"data": b""}, {"width": 2**32 - 1}):
        image = deserialize_message(robot.recording.images[3][10], Image)
        for field, value in change.items():
            setattr(image, field, value)
        robot.cameras.send({3: serialize_message(image)})
    listener.wait(lambda: values(listener.diagnostics[-1])["camera_3_bad"] == "3")
    findings = json.loads(values(listener.diagnostics[-1])["findings"])
    (bad,) = (finding for finding in findings if finding["code"] == "bad_image")
    assert bad["cameras"] == [3]
    assert 0 < bad["first_s"] <= bad["last_s"]
    assert bad["message"] in listener.diagnostics[-1].status[0].message
    assert re.search(r"/visual_slam/image_3 sent a bad image: .* \[bad_image\]", robot.log())
    robot.cameras.infos[2].publish(CameraInfo(width=320, height=240, p=[math.nan] * 12))
    listener.wait_for_report("/visual_slam/image_2 is left out")
    robot.play(range(10, 30))
    robot.assert_tracked(30)


def test_a_rig_file_stands_in_for_camera_info_and_tf(robot, tmp_path):
    camera = "{camera_model: pinhole, intrinsics: [160, 160, 159.5, 119.5], resolution: [320, 240], "
    camera += "distortion_model: radtan, distortion_coeffs: [0, 0, 0, 0]"
    chain = "T_cn_cnm1: [[1, 0, 0, -0.12], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]"
    (tmp_path / "camchain.yaml").write_text(f"cam0: {camera}}}\ncam1: {camera}, {chain}}}\n")
    robot.start(cameras=2, rig_file=tmp_path / "camchain.yaml", base_frame="''")
    robot.plug_in(cameras=2)
    robot.listener.wait(robot.cameras.are_heard)
    robot.listener.wait_for_publishers()
    robot.play(range(30))
    last = robot.listener.odometry[-1]
    assert last.child_frame_id == "front_left_optical"
    assert position(last)[2] == pytest.approx(robot.truth.positions[29][0], abs=0.05)


def test_pairs_that_fire_in_turns_each_give_their_poses(robot):
    robot.start(image_qos="DEFAULT")
    robot.plug_in(qos=RELIABLE)
    robot.calibrate()
    for frame in range(40):
        # Until the rates are known, a set waits for the other pair's next images.
        robot.play([frame], cameras=(2, 3) if frame % 2 else (0, 1), answered=frame >= 8)
    robot.assert_tracked(40)
    assert values(robot.listener.status[-1]).items() >= {"state": "tracking", "cameras": "2"}.items()
    assert "stamp_skew" not in robot.log()


def test_a_mast_that_rises_on_tf_is_no_motion_of_the_base(robot):
    robot.start()
    robot.plug_in()
    listener = robot.listener
    stamps_ns, rise_m = robot.recording.stamps_ns, 0.005
    on_mast = deserialize_message(robot.recording.mounts, TFMessage)
    for link in on_mast.transforms:
        link.header.frame_id = "mast"
    robot.recording.mounts = serialize_message(on_mast)
    joints = listener.node.create_publisher(TFMessage, "/tf", 100)

    def send_joint(frame):
        joint = TransformStamped(child_frame_id="mast")
        joint.header.frame_id = "base_link"
        joint.header.stamp.sec, joint.header.stamp.nanosec = divmod(stamps_ns[frame], 10**9)
        joint.transform.translation.z = rise_m * frame
        joints.publish(TFMessage(transforms=[joint]))

    listener.wait(joints.get_subscription_count)
    send_joint(0)
    robot.calibrate()
    for frame in range(20):
        # Each transform comes after its images.
        robot.play([frame], answered=False)
        send_joint(frame)
        robot.wait_for_set(stamps_ns[frame], frame)
    # The cameras keep to the true path, so the base sinks below it.
    assert position(listener.odometry[-1])[2] == pytest.approx(robot.truth.positions[19][2] - 19 * rise_m, abs=0.003)
    assert robot.log().count("stereo pair /visual_slam/image_0") == 1
