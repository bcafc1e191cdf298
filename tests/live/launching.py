"""Runs a launch file as far as the processes that it would start: on `launch`, or else on the model of it."""

import importlib.util
import os
from dataclasses import dataclass
from pathlib import Path

import yaml

import launch_model
from live.node import BIN, ROOT

PREFIX = os.environ.get("RIGODOM_PREFIX")
SHARE = Path(PREFIX, "share/rigodom") if PREFIX else ROOT
# As Isaac ROS's containers have it: UDP alone, after a second root element. This one also keeps to one interface.
UDP_ONLY = """<?xml version="1.0"?><license>text</license>
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles"><transport_descriptors><transport_descriptor>
<transport_id>mine</transport_id><type>UDPv4</type><interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>
</transport_descriptor></transport_descriptors><participant profile_name="mine" is_default_profile="true"><rtps>
<userTransports><transport_id>mine</transport_id></userTransports><useBuiltinTransports>false</useBuiltinTransports>
</rtps></participant></profiles>"""

if not importlib.util.find_spec("launch_ros"):
    launch_model.install()


@dataclass
class Process:
    command: list[str]
    environment: dict[str, str]
    # The keywords of its action.
    options: dict

    def after(self, flag):
        return [self.command[index + 1] for index, word in enumerate(self.command) if word == flag]

    def parameters(self):
        files = [
            yaml.safe_load(Path(file).read_text())["/**"]["ros__parameters"] for file in self.after("--params-file")
        ]
        return {name: value for file in files for name, value in file.items()}


class Launcher:
    def __init__(self, patch):
        from launch import LaunchContext
        from launch.actions import ExecuteProcess
        from launch.logging import get_logger
        from launch_ros.substitutions import ExecutableInPackage

        self.context, self.processes, self.warnings, self.notes = LaunchContext(), [], [], []
        construct = ExecuteProcess.__init__

        def remember(action, *positional, **options):
            action.options = options
            construct(action, *positional, **options)

        def record(action, context):
            action.prepare(context)
            final = action.process_description
            self.processes.append(Process(final.final_cmd, dict(final.final_env or os.environ), action.options))

        patch.setattr(ExecuteProcess, "__init__", remember)
        patch.setattr(ExecuteProcess, "execute", record, raising=False)
        if ExecutableInPackage is not launch_model.ExecutableInPackage:
            patch.setattr(ExecutableInPackage, "perform", lambda it, context: str(BIN / it.executable[0].text))
        patch.setattr(get_logger("rigodom"), "warning", self.warnings.append)
        patch.setattr(get_logger("rigodom"), "info", self.notes.append)

    def run(self, action):
        from launch.utilities import visit_all_entities_and_collect_futures

        self.processes = []
        visit_all_entities_and_collect_futures(action, self.context)
        return self.processes

    def __call__(self, file, /, **given):
        """As `ros2 launch` or a file above does it. What earlier calls have passed stays in the context."""
        from launch.actions import IncludeLaunchDescription
        from launch.launch_description_sources import PythonLaunchDescriptionSource

        source = PythonLaunchDescriptionSource(str(SHARE / f"launch/{file}.launch.py"))
        return self.run(IncludeLaunchDescription(source, launch_arguments=[(k, str(v)) for k, v in given.items()]))
