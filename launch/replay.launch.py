"""Plays a bag to the node under sim time, with the cameras that `rigodom run` finds, and stops when the bag ends."""

import sys
from pathlib import Path

from launch import LaunchDescription

sys.path.append(str(Path(__file__).parent))

from rigodom_launch.arguments import argument, describe, node_arguments
from rigodom_launch.replay import start_replay


def generate_launch_description() -> LaunchDescription:
    declared = [
        argument("bag", None, "The bag to play"),
        argument("rate", "1.0", "The speed to play it at"),
        argument("loop", "false", "Plays it again and again"),
    ]
    return describe([*declared, *node_arguments(use_sim_time="true")], start_replay)
