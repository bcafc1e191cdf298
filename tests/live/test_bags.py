"""Whole bags, played by another process or frame by frame."""

import os
import subprocess
import sys

import numpy as np
import pytest

from live.node import BIN, ROOT, running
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
    bag = tmp_path / "euroc"
    convert_asl(EUROC, bag)
    recording, listener = Recording.read(bag, range(0)), robot.listen()
    robot.start(**recording.parameters())
    listener.wait(lambda: listener.diagnostics)
    scripts = os.pathsep.join([str(ROOT / "scripts"), os.environ.get("PYTHONPATH", "")])
    with running(
        ["env", f"PYTHONPATH={scripts}", sys.executable, "-m", "live.play", str(bag), "--rate", "0.75"]
    ) as player:
        listener.wait(lambda: player.poll() is not None, patience_s=300)
    ate_m = Truth(bag / "truth.tum").ate_m(listener.poses())
    print(f"{len(listener.odometry)} of {len(recording.stamps_ns)} poses, ATE {1000 * ate_m:.1f} mm")
    assert len(listener.odometry) >= 0.99 * len(recording.stamps_ns)
    assert ate_m < 0.01
