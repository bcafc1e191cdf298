"""The package as colcon installs it. The pinned ROS has no `launch`, so a model of it reads the launch files."""

import os
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
import yaml

from live.node import ROOT, node_command

PREFIX = os.environ.get("RIGODOM_PREFIX")
SHARE = Path(PREFIX, "share/rigodom") if PREFIX else ROOT


@pytest.fixture
def launch(monkeypatch):
    """Runs a launch file with these arguments, and returns the keywords of the processes that it would start."""

    def run(name, **given):
        files = []

        def include(path):
            files.append(path)
            return execute(runpy.run_path(path)["generate_launch_description"]())

        def execute(actions):
            return [process for action in actions for process in action() or []]

        def group(actions):
            outside = dict(given)
            processes = execute(actions)
            given.clear()
            given.update(outside)
            return processes

        def declare(name, default_value=None, choices=None, description=""):
            assert default_value is not None or len(files) == 1, f"the include must pass {name}"

            def action():
                assert given.setdefault(name, default_value) is not None, f"{name} is required"
                assert choices is None or given[name] in choices

            return action

        context = SimpleNamespace(launch_configurations=given)
        model = SimpleNamespace(
            LaunchContext=object,
            LaunchDescription=list,
            DeclareLaunchArgument=declare,
            GroupAction=lambda actions: lambda: group(actions),
            IncludeLaunchDescription=lambda path: lambda: include(path),
            OpaqueFunction=lambda function: lambda: function(context),
            PythonLaunchDescriptionSource=str,
            Node=dict,
            ExecuteProcess=dict,
            Shutdown=object,
        )
        for module in ("launch", "launch.actions", "launch.launch_description_sources", "launch_ros.actions"):
            monkeypatch.setitem(sys.modules, module, model)
        passed = dict(given)
        processes = include(str(SHARE / f"launch/{name}.launch.py"))
        assert given == passed, "arguments leak into a file that includes this one"
        return processes

    return run


def command(node):
    rules = [("__node", node["name"]), ("__ns", "/" + node["namespace"]), *node["remappings"]]
    remappings = [word for source, target in rules for word in ("-r", f"{source}:={target}")]
    return node_command(*node["arguments"][1:], *remappings, **dict(*node["parameters"]))


@pytest.mark.parametrize(
    ("name", "given", "last_topic"),
    [
        ("six_cameras", {}, "/robot/visual_slam/image_5"),
        ("stereo", {}, "/robot/visual_slam/image_1"),
        ("realsense", {}, "/camera/camera/infra2/image_rect_raw"),
        ("replay", {"bag": "drive", "params_file": str(SHARE / "config/stereo.yaml")}, "/robot/visual_slam/image_1"),
    ],
)
def test_each_launch_file_starts_the_node_with_a_namespace_and_remappings(robot, launch, name, given, last_topic):
    node = launch(name, namespace="robot", remappings="visual_slam/image_0:=/left", **given)[0]
    assert (node["package"], node["executable"], node["respawn"]) == ("rigodom", "rigodom_node", False)
    listener = robot.listen()
    robot.run(command(node))
    listener.wait_for_report("waiting for images on /left,", f"waiting for images on {last_topic},")


def test_replay_plays_the_bag_with_its_clock_and_the_profile(launch):
    node, player = launch("replay", bag="drive", loop="true")
    assert node["parameters"] == [{"use_sim_time": True}]
    assert player["cmd"][:5] == ["ros2", "bag", "play", "drive", "--clock"]
    assert "--loop" in player["cmd"]
    assert Path(player["additional_env"]["FASTRTPS_DEFAULT_PROFILES_FILE"]).is_file()


def test_a_node_that_respawns_leaves_its_transform_to_a_filter(launch):
    (node,) = launch("stereo", respawn="true")
    assert (node["respawn"], node["parameters"]) == (True, [{"publish_odom_to_base_tf": False}])
    with pytest.raises(ValueError, match="FROM:=TO"):
        launch("stereo", remappings="a=b")


def test_the_rviz_view_and_the_filter_name_topics_that_the_node_publishes(robot):
    displays = yaml.safe_load((SHARE / "config/rigodom.rviz").read_text())["Visualization Manager"]["Displays"]
    ekf = yaml.safe_load((SHARE / "config/ekf.yaml").read_text())["ekf_filter_node"]["ros__parameters"]
    assert len(ekf["odom0_config"]) == len(ekf["odom1_config"]) == 15
    topics = [display["Topic"]["Value"] for display in displays if "Topic" in display] + ["/" + ekf["odom1"]]
    listener = robot.listen()
    robot.start()
    listener.wait(lambda: all(map(listener.node.count_publishers, topics)))


@pytest.mark.skipif(not PREFIX, reason="the package is not installed: run scripts/test")
def test_colcon_installs_both_executables_at_the_version_of_the_crate():
    for path in ("lib/rigodom/rigodom_node", "lib/rigodom/rigodom", "bin/rigodom"):
        assert os.access(Path(PREFIX, path), os.X_OK)
    assert Path(PREFIX, "share/ament_index/resource_index/packages/rigodom").exists()
    version = ElementTree.parse(SHARE / "package.xml").findtext("version")
    assert f'\nversion = "{version}"\n' in (ROOT / "Cargo.toml").read_text()
