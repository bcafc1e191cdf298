"""Starts the node with any parameter file. The other launch files include this one."""

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, OpaqueFunction
from launch_ros.actions import Node


def parse_remappings(text: str) -> list[tuple[str, str]]:
    rules = [rule.partition(":=") for rule in text.replace(",", " ").split()]
    if not all(source and target for source, _, target in rules):
        raise ValueError(f"remappings is '{text}': write it as 'FROM:=TO FROM:=TO'")
    return [(source, target) for source, _, target in rules]


def start(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    respawn = given["respawn"].lower() == "true"
    overrides = {}
    if given["use_sim_time"]:
        overrides["use_sim_time"] = given["use_sim_time"].lower() == "true"
    if respawn:
        # A restart puts the pose back at the identity, and odom -> base must never jump.
        overrides["publish_odom_to_base_tf"] = False
    node = Node(
        package="rigodom",
        executable="rigodom_node",
        name=given["name"],
        namespace=given["namespace"],
        # launch_ros only warns of a missing file in `parameters`. Given this way, the node refuses it.
        arguments=["--ros-args", "--params-file", given["params_file"]] if given["params_file"] else [],
        parameters=[overrides] if overrides else [],
        # The first rule for a name wins, so the user's come before those of an including file.
        remappings=parse_remappings(f"{given['remappings']} {given.get('default_remappings', '')}"),
        respawn=respawn,
        respawn_delay=1.0,
        output="screen",
    )
    return [node]


def generate_launch_description() -> LaunchDescription:
    actions = [
        DeclareLaunchArgument("params_file", default_value="", description="The node's parameters"),
        DeclareLaunchArgument("name", default_value="visual_slam", description="The node's name"),
        DeclareLaunchArgument("namespace", default_value="", description="The node's namespace"),
        DeclareLaunchArgument("remappings", default_value="", description="'FROM:=TO FROM:=TO ...'"),
        DeclareLaunchArgument(
            "use_sim_time",
            default_value="",
            choices=["", "true", "false", "True", "False"],
            description="Overrides the parameter file",
        ),
        DeclareLaunchArgument(
            "respawn",
            default_value="false",
            choices=["true", "false", "True", "False"],
            description="Restarts the node if it exits. It then leaves odom -> base to a filter",
        ),
        OpaqueFunction(function=start),
    ]
    # The group keeps the arguments from a file that includes this one. Nav2 has a params_file too.
    return LaunchDescription([GroupAction(actions)])
