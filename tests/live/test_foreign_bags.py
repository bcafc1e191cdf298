"""`rigodom run` on bags that another library wrote, and that library on the bag that `run` writes."""

import csv
import subprocess
from collections import defaultdict

import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import Reader, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from live.node import BIN, ROOT, position, stamp_ns
from live.recording import convert_asl

EUROC = ROOT.parent / "shared/data/euroc_mh01"


def track(recording, out, *flags):
    subprocess.run([BIN / "rigodom", "run", recording, "--out", out, *flags], check=True)
    rows = np.loadtxt(out / "trajectory.tum", dtype=str)
    return rows[:, 0].tolist(), rows[:, 1:].astype(float)


def copy_to_sqlite(source, target):
    store = get_typestore(Stores.ROS2_JAZZY)
    with Reader(source) as reader, Writer(target, version=9, storage_plugin=StoragePlugin.SQLITE3) as writer:
        copies = {
            each.id: writer.add_connection(each.topic, each.msgtype, typestore=store) for each in reader.connections
        }
        for connection, at_ns, serialized in reader.messages():
            writer.write(copies[connection.id], at_ns, serialized)


@pytest.mark.skipif(not EUROC.exists(), reason="there is no ../shared")
def test_euroc_as_mcap_and_as_sqlite_gives_the_trajectory_of_its_folder(tmp_path):
    convert_asl(EUROC, tmp_path / "mcap")
    copy_to_sqlite(tmp_path / "mcap", tmp_path / "sqlite")
    stamps, poses = track(EUROC, tmp_path / "out")
    (bag_stamps, bag_poses), (_, sqlite_poses) = (track(tmp_path / bag, tmp_path / "out") for bag in ("mcap", "sqlite"))
    assert bag_stamps == stamps and np.array_equal(bag_poses, sqlite_poses)
    # TF rounds the mounts in another way. Once that has tipped one landmark, the runs differ as their noise does.
    differences = np.abs(bag_poses - poses)
    assert differences[:40].max() < 1e-5 and differences.max() < 4e-3


def read_by_its_own_definitions(path):
    """Each topic's messages. The definitions in the file must be those of ROS."""
    topics = defaultdict(list)
    with AnyReader([path]) as reader:
        for connection, at_ns, serialized in reader.messages():
            topics[connection.topic].append(message := reader.deserialize(serialized, connection.msgtype))
            assert at_ns >= stamp_ns(getattr(message, "transforms", [message])[0])
        ros = get_typestore(Stores.ROS2_JAZZY)
        assert all(reader.typestore.hash_rihs01(it.msgtype) == ros.hash_rihs01(it.msgtype) for it in reader.connections)
    return topics


def matrix(transform):
    turn, move = transform.rotation, transform.translation
    cross = np.cross(np.eye(3), [turn.x, turn.y, turn.z])
    rotation = np.eye(3) + 2 * turn.w * cross + 2 * cross @ cross
    return np.block([[rotation, np.array([[move.x], [move.y], [move.z]])], [np.eye(4)[3]]])


def test_results_mcap_holds_the_run_for_a_reader_with_no_ros(bag, tmp_path):
    _, poses = track(bag, tmp_path, "--mcap", "--set", "odom_frame=start", "--set", "path_max_size=50")
    rows = list(csv.DictReader((tmp_path / "frames.csv").read_text().splitlines()))
    topics = read_by_its_own_definitions(tmp_path / "results.mcap")
    odometry, clouds = topics["/visual_slam/tracking/odometry"], topics["/visual_slam/vis/observations_cloud"]
    stamps_ns = [int(row["stamp_ns"]) for row in rows]
    assert [stamp_ns(each) for each in odometry] == [stamp_ns(each) for each in clouds] == stamps_ns
    assert np.abs([position(each) for each in odometry] - poses[:, :3]).max() < 1e-8
    last = odometry[-1]
    assert (last.header.frame_id, last.child_frame_id, clouds[-1].header.frame_id) == ("start", "base_link", "start")
    figures = [last.twist.twist.angular.z, last.twist.covariance[35] ** 0.5, last.pose.covariance[7] ** 0.5]
    assert figures == pytest.approx([float(rows[-1][name]) for name in ("wz", "sigma_wz", "sigma_y")], abs=1e-6)
    path = topics["/visual_slam/tracking/vo_path"][-1]
    assert [each.pose for each in path.poses] == [each.pose.pose for each in odometry[-50:]]

    # Through TF, each landmark lies in the 90 by 74 degrees of a left camera, a few metres away.
    links = {(it.header.frame_id, it.child_frame_id): matrix(it.transform) for it in topics["/tf"][-1].transforms}
    layout = {field.name: ({6: "<u4", 7: "<f4"}[field.datatype], field.offset) for field in clouds[-1].fields}
    points = clouds[-1].data.view(np.dtype(layout))
    in_start = np.stack([points["x"], points["y"], points["z"], np.ones(clouds[-1].width)])
    seen = False
    for camera in (0, 2):
        x, y, z, _ = np.linalg.solve(
            links["start", "base_link"] @ links["base_link", f"rigodom_camera_{camera}"], in_start
        )
        seen |= (abs(x) < z) & (abs(y) < 0.75 * z) & (z > 0.3) & (z < 30)
    assert seen.all() and (points["rgb"] == 0xFF00FF50).sum() == pytest.approx(int(rows[-1]["inliers"]), rel=0.05)

    pictures = topics["/visual_slam/debug_image/compressed"]
    assert [stamp_ns(each) for each in pictures] == stamps_ns[::3]
    # A JPEG's frame header gives its precision, its height and its width, and its channels.
    assert bytes.fromhex("ffc0 0011 08 01e0 0280 03") in pictures[-1].data.tobytes()
