"""Starts the node for three stereo pairs."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource

SHARE = Path(__file__).parent.parent


def generate_launch_description() -> LaunchDescription:
    node = PythonLaunchDescriptionSource(str(SHARE / "launch/rigodom.launch.py"))
    params_file = DeclareLaunchArgument("params_file", default_value=str(SHARE / "config/six_cameras.yaml"))
    return LaunchDescription([GroupAction([params_file, IncludeLaunchDescription(node)])])
