"""The arguments that a launch file was given, apart from those of the files above it."""

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription, OpaqueFunction
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions

from rigodom_launch.output import note

CONFIG = Path(__file__).parents[2] / "config"
# One clock serves a whole system, so this one counts wherever it was set.
INHERITED = {"use_sim_time"}
# These are for `launch` itself.
RESERVED = {"launch-prefix", "launch-prefix-filter", "emulate_tty", "sigterm_timeout", "sigkill_timeout"}


class Arguments:
    """`own` are those that the launch file declares. All `others` are meant as parameters of the node."""

    def __init__(self, own: dict[str, str], others: dict[str, str]) -> None:
        self.own, self.others = own, others

    def is_on(self, name: str) -> bool:
        text = self.own[name].lower()
        if text not in ("true", "1", "false", "0"):
            raise ValueError(f"{name} is '{self.own[name]}', but must be true or false")
        return text in ("true", "1")


def argument(name: str, default: str | None, description: str) -> DeclareLaunchArgument:
    return DeclareLaunchArgument(name, default_value=default, description=description)


def node_arguments(params_file: str = "", use_sim_time: str = "") -> list[DeclareLaunchArgument]:
    """Those of every launch file. `params_file` names the default in config/."""
    return [
        argument(
            "params_file",
            params_file and str(CONFIG / params_file),
            "The node's parameters. Each can also be an argument, as in rectified_images:=false",
        ),
        argument("name", "visual_slam", "The node's name"),
        argument("namespace", "", "The node's namespace"),
        argument("remappings", "", "'FROM:=TO FROM:=TO ...'"),
        argument("use_sim_time", use_sim_time, "Overrides the parameter file"),
        argument("respawn", "false", "Restarts the node if it exits. It then leaves odom -> base to a filter"),
    ]


def describe(
    declared: Sequence[DeclareLaunchArgument], start: Callable[[LaunchContext, Arguments], list[Any]]
) -> LaunchDescription:
    """A launch file that takes these arguments, and runs the actions that `start` returns."""
    names = [declaration.name for declaration in declared]

    def forget_inherited(context: LaunchContext) -> None:
        for name in sorted(set(names) - INHERITED - passed_names(context, otherwise=names)):
            if context.launch_configurations.pop(name, None):
                note(f"the including file's {name} is not used: if it is for rigodom, pass it in launch_arguments")

    def begin(context: LaunchContext) -> list[Any]:
        given = context.launch_configurations
        others = passed_names(context, otherwise=names) - set(names) - RESERVED
        return start(context, Arguments({name: given[name] for name in names}, {name: given[name] for name in others}))

    # The group restores the including file's arguments afterwards. Nav2 has a params_file too.
    actions = [OpaqueFunction(function=forget_inherited), *declared, OpaqueFunction(function=begin)]
    return LaunchDescription([GroupAction(actions)])


def passed_names(context: LaunchContext, otherwise: Sequence[str]) -> set[str]:
    """The names of the arguments of the include that is running, which `ros2 launch` makes of its command line too.

    The context holds them in one dictionary with those of every file above, and has no way to the include. But
    `launch` visits actions by recursion, so the include is the nearest one on the call stack.
    """
    frame = inspect.currentframe()
    while frame:
        for value in frame.f_locals.values():
            if isinstance(value, IncludeLaunchDescription):
                names = (normalize_to_list_of_substitutions(name) for name, _ in value.launch_arguments)
                return {perform_substitutions(context, name) for name in names}
        frame = frame.f_back
    return set(otherwise)
