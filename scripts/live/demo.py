"""Plays a simulated six-camera bag to the node, listens, and judges the poses."""

import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from live.node import PROFILE, ROOT, Listener, image_profile, node_command, running, start_ros
from live.truth import Truth
from live.verdict import judge

# Slow enough for two busy cores with no GPU. The poses do not depend on it.
RATE = "0.33"


def commands(bag: Path) -> tuple[list[str], list[str]]:
    """The node's and the player's."""
    if shutil.which("ros2"):
        player = ["ros2", "bag", "play", str(bag), "--rate", RATE, "--delay", "5"]
        return ["ros2", "launch", "rigodom", "six_cameras.launch.py"], ["env", f"{PROFILE}={image_profile()}", *player]
    node = node_command("--params-file", str(ROOT / "config/six_cameras.yaml"))
    return node, [sys.executable, "-m", "live.play", str(bag), "--rate", RATE]


def main(bag: Path) -> int:
    start_ros(publishes_images=False)
    truth, listener = Truth(bag / "truth.tum"), Listener()
    sets, (node_words, player_words) = len(truth.stamps_ns), commands(bag)
    # The node stops first, or it would report that its cameras have gone.
    with ExitStack() as afterwards, running(node_words) as node:
        listener.wait(lambda: listener.diagnostics or node.poll() is not None)
        if node.returncode is not None:
            raise subprocess.CalledProcessError(node.returncode, node_words)
        print(f"playing {sets} frame sets to the node over DDS, at {RATE} times their speed", flush=True)
        player = afterwards.enter_context(running(player_words))
        listener.wait(lambda: len(listener.odometry) == sets or player.poll() is not None, patience_s=600)
    listener.close()
    return judge(sets, len(listener.odometry), truth.ate_m(listener.poses()), truth.path_m())


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
