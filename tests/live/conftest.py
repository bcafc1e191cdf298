"""The built node over DDS, with rclpy as the cameras and the listener. Run these through scripts/test."""

from contextlib import ExitStack

import pytest

from launching import Launcher
from live.cameras import Cameras
from live.node import PROFILE, Listener, node_command, restamped, running, stamp_ns, start_ros
from live.recording import Recording, simulate
from live.truth import Truth


@pytest.fixture(scope="session", autouse=True)
def ros():
    start_ros(publishes_images=True)


@pytest.fixture(scope="session")
def bag(tmp_path_factory):
    path = tmp_path_factory.mktemp("simulated") / "bag"
    simulate(path, pairs=2, size="320x240", frames=60)
    return path


class Robot:
    """A node, its cameras and a listener. Each frame waits for its answer, so a slow machine drops none."""

    def __init__(self, stack, bag, log_path):
        self.stack, self.bag, self.log_path = stack, bag, log_path
        self.truth = Truth(bag / "truth.tum")
        self.listener = None

    def listen(self, namespace=""):
        self.listener = Listener(namespace)
        self.stack.callback(self.listener.close)
        return self.listener

    def plug_in(self, cameras=4, **qos):
        self.recording = Recording.read(self.bag, range(cameras))
        self.cameras = Cameras((self.listener or self.listen()).node, self.recording, **qos)
        return self.cameras

    def run(self, command):
        self.node = self.stack.enter_context(running(command, self.stack.enter_context(self.log_path.open("w"))))

    def start(self, *arguments, cameras=4, **parameters):
        self.run(node_command(*arguments, **({"num_cameras": cameras, "backend": "cpu"} | parameters)))

    def calibrate(self):
        """Sends TF, and repeats CameraInfo until the node lacks nothing but images."""
        self.listener.wait(self.cameras.are_heard)
        self.listener.wait_for_publishers()
        self.cameras.send_mounts()

        def calibrated():
            self.cameras.send_infos()
            return "CameraInfo" not in self.listener.report() and "transform" not in self.listener.report()

        self.listener.wait(calibrated)

    def ready(self, *arguments, cameras=4, **parameters):
        self.start(*arguments, cameras=cameras, **parameters)
        self.plug_in(cameras)
        self.calibrate()
        return self.listener

    def play(self, frames, cameras=range(4), answered=True):
        for frame in frames:
            heard, at_ns = len(self.listener.status), self.recording.stamps_ns[frame]
            images = self.recording.images
            self.cameras.send(
                {camera: restamped(images[camera][frame], at_ns) for camera in cameras if camera in images}
            )
            if answered:
                self.wait_for_set(at_ns, heard)

    def wait_for_set(self, at_ns, heard):
        def has(messages):
            return messages and stamp_ns(messages[-1]) == at_ns

        self.listener.wait(lambda: has(self.listener.status[heard:]) and has(self.listener.odometry))

    def assert_tracked(self, sets):
        assert len(self.listener.odometry) == sets
        assert self.truth.ate_m(self.listener.poses()) < 0.01

    def log(self):
        return self.log_path.read_text()


@pytest.fixture
def robot(bag, tmp_path):
    log_path = tmp_path / "node.log"
    log_path.touch()
    with ExitStack() as stack:
        yield Robot(stack, bag, log_path)
    print(log_path.read_text())
    assert "panicked" not in log_path.read_text()


@pytest.fixture
def launch(monkeypatch):
    # The tests' own process has the profile, as it publishes images.
    monkeypatch.delenv(PROFILE)
    return Launcher(monkeypatch)
