"""Asks the `rigodom` command what to tell the node, so that its parameters and its choices are known in one place."""

import json
import subprocess
from typing import Any

from launch import LaunchContext
from launch_ros.substitutions import ExecutableInPackage

# The command's advice names its flags. These are the launch arguments that do the same.
FLAGS = {"--rig": "rig_file:=FILE", "--camera": "remappings:='visual_slam/image_0:=TOPIC ...'"}


def ask(context: LaunchContext, **question: object) -> Any:
    """The question and the answer are those of src/cli/launch."""
    command = [ExecutableInPackage(package="rigodom", executable="rigodom").perform(context), "plan-launch"]
    answer = subprocess.run(command, input=json.dumps(question), capture_output=True, encoding="utf-8")
    if answer.returncode:
        cause = ("\n" + answer.stderr).split("\nerror: ", 1)[-1].strip()
        hints = [f" (here, {flag} is {argument})" for flag, argument in FLAGS.items() if f" {flag}" in cause]
        raise RuntimeError((cause or f"{command[0]} ended with status {answer.returncode}") + "".join(hints))
    return json.loads(answer.stdout)
