"""Starts the node for a RealSense with an IMU. config/realsense_imu.yaml says how to start the driver."""

import sys
from pathlib import Path

from launch import LaunchDescription

sys.path.append(str(Path(__file__).parent))

from rigodom_launch.realsense import describe_realsense


def generate_launch_description() -> LaunchDescription:
    return describe_realsense("realsense_imu.yaml")
