"""The node, as a launch file's arguments ask for it."""

import difflib
import os
from collections.abc import Sequence
from typing import Any

from launch import LaunchContext
from launch_ros.actions import Node

from rigodom_launch import plan
from rigodom_launch.arguments import Arguments
from rigodom_launch.output import temporary_file, warn

Rule = tuple[str, str]
# An unknown name at least this like one of the launch file's is taken for a slip of it.
NEAR_MISS = 0.75


class NodeLaunch:
    """The node's names, and the action that starts it."""

    def __init__(self, context: LaunchContext, arguments: Arguments) -> None:
        self.context, self.arguments = context, arguments
        self.params_file = os.path.expanduser(arguments.own["params_file"])
        self.remappings = parse_remappings(arguments.own["remappings"])
        # What PushRosNamespace has set goes before a relative namespace, as launch_ros has it.
        pushed = context.launch_configurations.get("ros_namespace", "")
        self.namespace = os.path.join("/", pushed, arguments.own["namespace"]).rstrip("/")
        self.full_name = f"{self.namespace}/{arguments.own['name']}"

    def expand(self, topic: str) -> str:
        if topic.startswith("~"):
            return self.full_name + topic[1:]
        return topic if topic.startswith("/") else f"{self.namespace}/{topic}"

    def rules(self) -> list[Rule]:
        """Those of an including file's SetRemap and then the user's, by full names. The first that matches wins."""
        rules = [*self.context.launch_configurations.get("ros_remaps", []), *self.remappings]
        return [(self.expand(source), self.expand(target)) for source, target in rules]

    def resolve(self, topic: str) -> str:
        name = self.expand(topic)
        return next((target for source, target in self.rules() if source == name), name)

    def plan(self, replay: object = None) -> Any:
        """Checks the parameters, and warns of each argument that is none."""
        own, given = self.arguments.own, dict(self.arguments.others)
        if own["use_sim_time"]:
            given["use_sim_time"] = str(self.arguments.is_on("use_sim_time")).lower()
        if "rig_file" in given:
            given["rig_file"] = os.path.expanduser(given["rig_file"])
        if self.arguments.is_on("respawn"):
            # A restart puts the pose back at the identity, and odom -> base must never jump.
            if given.setdefault("publish_odom_to_base_tf", "false").lower() != "false":
                warn("publish_odom_to_base_tf is ignored: with respawn, a filter must publish odom -> base")
            given["publish_odom_to_base_tf"] = "false"
        answer = plan.ask(
            self.context, node=self.full_name, params_file=self.params_file or None, arguments=given, replay=replay
        )
        for name, problem in answer["unknown"].items():
            meant = difflib.get_close_matches(name, own, 1, NEAR_MISS)
            warn(f"{name} is not an argument: did you mean {meant[0]}?" if meant else problem)
        return answer

    def action(self, parameters: dict[str, str], remappings: Sequence[Rule] = (), **options: Any) -> Node:
        """`parameters` are YAML. The user's remappings win over these."""
        # launch_ros would guess the types in a dictionary anew, and takes no empty list.
        lines = "".join(f"    {name}: {value}\n" for name, value in parameters.items())
        return Node(
            package="rigodom",
            executable="rigodom_node",
            name=self.arguments.own["name"],
            namespace=self.arguments.own["namespace"],
            arguments=["--ros-args", "--params-file", self.params_file] if self.params_file else [],
            parameters=[temporary_file(".yaml", f"/**:\n  ros__parameters:\n{lines}")] if lines else [],
            remappings=[*self.remappings, *remappings],
            respawn=self.arguments.is_on("respawn"),
            respawn_delay=1.0,
            output="screen",
            **options,
        )


def start_node(context: LaunchContext, arguments: Arguments, remappings: Sequence[Rule] = ()) -> list[Node]:
    node = NodeLaunch(context, arguments)
    return [node.action(node.plan()["parameters"], remappings)]


def parse_remappings(text: str) -> list[Rule]:
    rules = [rule.partition(":=") for rule in text.replace(",", " ").split()]
    if not all(source and target for source, _, target in rules):
        raise ValueError(f"remappings is '{text}': write it as 'FROM:=TO FROM:=TO'")
    return [(source, target) for source, _, target in rules]
