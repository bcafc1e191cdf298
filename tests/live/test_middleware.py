"""What the node says of images that the middleware loses."""

import re
import signal
import subprocess
import time

import pytest

from launching import UDP_ONLY
from live.node import PROFILE, node_command

ADVICE = "config/fastdds.xml"


def test_a_node_with_a_udp_only_profile_is_told_so(robot, tmp_path):
    (tmp_path / "udp.xml").write_text(UDP_ONLY)
    # Under any other range ROS adds transports of its own. The profile keeps to loopback.
    environment = [f"{PROFILE}={tmp_path / 'udp.xml'}", "ROS_AUTOMATIC_DISCOVERY_RANGE=SYSTEM_DEFAULT"]
    robot.run(["env", *environment, *node_command(backend="cpu")])
    robot.plug_in(cameras=2)
    robot.listener.wait_for_report("though it has a publisher", "UDP-only")
    assert ADVICE not in robot.listener.report()


@pytest.mark.parametrize("driver_starts_first", [False, True])
def test_a_publisher_that_has_the_profile_is_not_told_to_take_it(robot, driver_starts_first):
    steps = [robot.plug_in, robot.start] if driver_starts_first else [robot.start, robot.plug_in]
    for step in steps:
        step(cameras=2)
    robot.calibrate()
    robot.listener.wait_for_report("though it has a publisher", "a large shared-memory buffer is in use")
    assert ADVICE not in robot.listener.report()


def test_a_dev_shm_with_too_little_room_is_named(robot):
    as_in_docker = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"', "sh"]
    if subprocess.run([*as_in_docker, "true"], check=False).returncode:
        pytest.skip("the kernel gives the node no /dev/shm of its own")
    robot.run([*as_in_docker, *node_command(backend="cpu")])
    robot.plug_in(cameras=2)
    # What the node publishes stays in its own /dev/shm.
    robot.listener.wait(lambda: re.search("though it has a publisher.*MiB free.*--shm-size", robot.log()))
    assert ADVICE not in robot.log()


def test_a_node_that_was_stopped_says_so_and_blames_no_camera(robot):
    robot.ready(cameras=2)
    robot.play(range(10))
    robot.node.send_signal(signal.SIGSTOP)
    robot.play(range(10, 35), answered=False)
    time.sleep(1.5)
    robot.node.send_signal(signal.SIGCONT)
    robot.listener.wait(lambda: "[node_stalled]" in robot.log())
    robot.listener.wait(lambda: "no camera has delivered" in robot.log())
    assert not re.search(f"{ADVICE}|ERROR|light", robot.log().partition("baseline")[2])
