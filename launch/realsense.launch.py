"""Starts the node for the infrared pair of a RealSense. config/realsense.yaml says how to start the driver."""

import sys
from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch_ros.actions import Node

sys.path.append(str(Path(__file__).parent))

from rigodom_launch.arguments import Arguments, argument, describe, node_arguments
from rigodom_launch.node import start_node


def start(context: LaunchContext, arguments: Arguments) -> list[Node]:
    to_driver = [
        (f"visual_slam/{ours}_{index}", f"{arguments.own['camera']}/infra{index + 1}/{theirs}")
        for index in (0, 1)
        for ours, theirs in (("image", "image_rect_raw"), ("camera_info", "camera_info"))
    ]
    return start_node(context, arguments, to_driver)


def generate_launch_description() -> LaunchDescription:
    camera = argument("camera", "/camera/camera", "The driver's full name")
    return describe([camera, *node_arguments("realsense.yaml")], start)
