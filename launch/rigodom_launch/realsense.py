"""The node on the topics of a RealSense's driver."""

from launch import LaunchContext, LaunchDescription
from launch_ros.actions import Node

from rigodom_launch.arguments import Arguments, argument, describe, node_arguments
from rigodom_launch.node import start_node


def describe_realsense(params_file: str) -> LaunchDescription:
    """`params_file` names the default in config/."""
    camera = argument("camera", "/camera/camera", "The driver's full name")
    return describe([camera, *node_arguments(params_file)], start)


def start(context: LaunchContext, arguments: Arguments) -> list[Node]:
    driver = arguments.own["camera"]
    to_driver = [
        (f"visual_slam/{ours}_{index}", f"{driver}/infra{index + 1}/{theirs}")
        for index in (0, 1)
        for ours, theirs in (("image", "image_rect_raw"), ("camera_info", "camera_info"))
    ]
    return start_node(context, arguments, [*to_driver, ("visual_slam/imu", f"{driver}/imu")])
