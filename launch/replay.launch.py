"""Plays a bag to the node under sim time, and stops when the bag ends."""

import os
from pathlib import Path

from launch import LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    GroupAction,
    IncludeLaunchDescription,
    OpaqueFunction,
    Shutdown,
)
from launch.launch_description_sources import PythonLaunchDescriptionSource

SHARE = Path(__file__).parent.parent
PROFILE = "FASTRTPS_DEFAULT_PROFILES_FILE"


def play(context: LaunchContext) -> list[ExecuteProcess]:
    given = context.launch_configurations
    # The delay lets the node discover the player before the first image.
    command = ["ros2", "bag", "play", given["bag"], "--clock", "100", "--rate", given["rate"], "--delay", "3"]
    player = ExecuteProcess(
        cmd=command + (["--loop"] if given["loop"].lower() == "true" else []),
        additional_env={PROFILE: os.environ.get(PROFILE, str(SHARE / "config/fastdds.xml"))},
        on_exit=[Shutdown()],
        output="screen",
    )
    return [player]


def generate_launch_description() -> LaunchDescription:
    actions = [
        DeclareLaunchArgument("bag", description="The bag to play"),
        DeclareLaunchArgument("rate", default_value="1.0", description="The speed to play it at"),
        DeclareLaunchArgument("loop", default_value="false", description="Plays it again and again"),
        DeclareLaunchArgument("params_file", default_value=str(SHARE / "config/six_cameras.yaml")),
        DeclareLaunchArgument("use_sim_time", default_value="true"),
        IncludeLaunchDescription(PythonLaunchDescriptionSource(str(SHARE / "launch/rigodom.launch.py"))),
        OpaqueFunction(function=play),
    ]
    return LaunchDescription([GroupAction(actions)])
