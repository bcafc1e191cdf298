"""Starts the node for the infrared pair of a RealSense. config/realsense.yaml says how to start the driver."""

import sys
from pathlib import Path

from launch import LaunchDescription

sys.path.append(str(Path(__file__).parent))

from rigodom_launch.realsense import describe_realsense


def generate_launch_description() -> LaunchDescription:
    return describe_realsense("realsense.yaml")
