"""Starts the node for three stereo pairs."""

import sys
from pathlib import Path

from launch import LaunchDescription

sys.path.append(str(Path(__file__).parent))

from rigodom_launch.arguments import describe, node_arguments
from rigodom_launch.node import start_node


def generate_launch_description() -> LaunchDescription:
    return describe(node_arguments("six_cameras.yaml"), start_node)
