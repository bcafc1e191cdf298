"""As much of `launch` and `launch_ros` as the launch files use, for a ROS that has neither.

Where they are installed the same tests run on them instead, which is what keeps this model true.
"""

import logging
import os
import runpy
import sys
from types import SimpleNamespace

from live.node import BIN


def visit(entity, context):
    for inner in entity.execute(context) or []:
        visit(inner, context)


class LaunchContext:
    def __init__(self):
        self.launch_configurations, self.is_shutdown = {}, False


class Action:
    def __init__(self, function):
        self.execute = function


class LaunchDescription(Action):
    def __init__(self, entities):
        super().__init__(lambda _: entities)


class DeclareLaunchArgument:
    def __init__(self, name, default_value=None, description=None):
        self.name, self.default = name, default_value

    def execute(self, context):
        if context.launch_configurations.setdefault(self.name, self.default) is None:
            raise RuntimeError(f"missing required argument '{self.name}'")


class GroupAction:
    def __init__(self, actions):
        self.actions = actions

    def execute(self, context):
        outside = dict(context.launch_configurations)
        return [*self.actions, Action(lambda _: setattr(context, "launch_configurations", outside))]


class IncludeLaunchDescription:
    def __init__(self, path, launch_arguments=()):
        self.path, self.launch_arguments = path, tuple(launch_arguments)

    def execute(self, context):
        context.launch_configurations.update(self.launch_arguments)
        return [runpy.run_path(self.path)["generate_launch_description"]()]


class PushRosNamespace(Action):
    def __init__(self, namespace):
        super().__init__(lambda context: context.launch_configurations.update(ros_namespace="/" + namespace))


class ExecuteProcess:
    def __init__(self, cmd, **options):
        self.cmd, self.additional_env = cmd, options.get("additional_env", {})

    def prepare(self, context):
        self.process_description = SimpleNamespace(final_cmd=self.cmd, final_env=os.environ | self.additional_env)


class Node(ExecuteProcess):
    def __init__(self, package, executable, name, namespace, arguments, parameters, remappings, **options):
        ExecuteProcess.__init__(
            self, [str(BIN / executable), *arguments, "--ros-args", "-r", f"__node:={name}"], **options
        )
        self.namespace = namespace
        self.rest = [word for file in parameters for word in ("--params-file", file)]
        self.rest += [word for source, target in remappings for word in ("-r", f"{source}:={target}")]

    def prepare(self, context):
        namespace = os.path.join("/", context.launch_configurations.get("ros_namespace", ""), self.namespace)
        self.cmd += ["-r", f"__ns:={namespace.rstrip('/') or '/'}", *self.rest]
        super().prepare(context)


class ExecutableInPackage:
    def __init__(self, package, executable):
        self.executable = executable

    def perform(self, context):
        return str(BIN / self.executable)


class Shutdown:
    def __init__(self, reason):
        self.reason = reason


def install():
    model = SimpleNamespace(
        **{name: value for name, value in globals().items() if isinstance(value, type)},
        OpaqueFunction=Action,
        PythonLaunchDescriptionSource=str,
        get_logger=logging.getLogger,
        normalize_to_list_of_substitutions=str,
        perform_substitutions=lambda context, text: text,
        visit_all_entities_and_collect_futures=visit,
    )
    for module in ("", ".actions", ".launch_description_sources", ".logging", ".utilities", "_ros.actions"):
        sys.modules["launch" + module] = model
    sys.modules["launch_ros.substitutions"] = model
