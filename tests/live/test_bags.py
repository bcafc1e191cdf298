"""Whole bags. scripts/demo and scripts/bench-node play them against the clock."""

import subprocess

import numpy as np
import pytest

from live.node import BIN, ROOT, values
from live.recording import Recording, convert_asl
from live.truth import Truth

EUROC = ROOT.parent / "shared/data/euroc_mh01"


def test_the_node_gives_the_trajectory_of_the_command(robot, bag, tmp_path):
    subprocess.run([BIN / "rigodom", "run", bag, "--backend", "cpu", "--out", tmp_path / "run"], check=True)
    offline = Truth(tmp_path / "run/trajectory.tum")
    listener = robot.ready()
    robot.play(range(60))
    stamps_ns, positions = zip(*listener.poses(), strict=True)
    assert list(stamps_ns) == offline.stamps_ns.tolist()
    assert np.abs(np.array(positions) - offline.positions).max() < 1e-6, "the file rounds its numbers"


@pytest.mark.skipif(not EUROC.exists(), reason="there is no ../shared")
def test_euroc_played_as_a_bag_of_jpeg_images(robot, tmp_path):
    robot.bag = tmp_path / "euroc"
    convert_asl(EUROC, robot.bag)
    listener = robot.ready(cameras=2, **Recording.read(robot.bag, range(0)).parameters())
    robot.play(range(len(robot.recording.stamps_ns)))
    measured = [status for status in listener.status if values(status)["vo_state"] == "1"]
    assert len(measured) >= 0.99 * len(robot.recording.stamps_ns)
    assert Truth(robot.bag / "truth.tum").ate_m(listener.poses()) < 0.01
