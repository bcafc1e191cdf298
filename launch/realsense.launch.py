"""Starts the node for the infrared pair of a RealSense. config/realsense.yaml says how to start the driver."""

from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription, OpaqueFunction
from launch.launch_description_sources import PythonLaunchDescriptionSource

SHARE = Path(__file__).parent.parent


def remap_to_driver(context: LaunchContext) -> None:
    driver = context.launch_configurations["camera"]
    context.launch_configurations["default_remappings"] = " ".join(
        f"visual_slam/{ours}_{index}:={driver}/infra{index + 1}/{theirs}"
        for index in (0, 1)
        for ours, theirs in (("image", "image_rect_raw"), ("camera_info", "camera_info"))
    )


def generate_launch_description() -> LaunchDescription:
    actions = [
        DeclareLaunchArgument("params_file", default_value=str(SHARE / "config/realsense.yaml")),
        DeclareLaunchArgument("camera", default_value="/camera/camera", description="The driver's full name"),
        OpaqueFunction(function=remap_to_driver),
        IncludeLaunchDescription(PythonLaunchDescriptionSource(str(SHARE / "launch/rigodom.launch.py"))),
    ]
    return LaunchDescription([GroupAction(actions)])
