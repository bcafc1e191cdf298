"""`rigodom run` on bags that another library wrote."""

import subprocess

import numpy as np
import pytest
from rosbags.rosbag2 import Reader, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from live.node import BIN, ROOT
from live.recording import convert_asl

EUROC = ROOT.parent / "shared/data/euroc_mh01"


def track(recording, out):
    subprocess.run([BIN / "rigodom", "run", recording, "--out", out], check=True)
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
