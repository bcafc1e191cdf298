"""Plays a bag's images, CameraInfo, IMU and static TF: a small stand-in for `ros2 bag play`."""

import argparse
import time
from contextlib import suppress
from pathlib import Path

import rclpy
from rclpy.duration import Duration
from rosbags.rosbag2 import Reader

from live.node import LATCHED, PATIENCE_S, start_ros
from live.recording import TYPES

# A subscriber may learn of a publisher a little after the publisher has learnt of it.
SETTLE_S = 1.0


def play(bag: Path, rate: float) -> None:
    node = rclpy.create_node("player", start_parameter_services=False)
    with Reader(bag) as reader:
        connections = [connection for connection in reader.connections if connection.msgtype in TYPES]
        publishers = {
            each.topic: node.create_publisher(TYPES[each.msgtype], each.topic, LATCHED if "tf" in each.topic else 10)
            for each in connections
        }
        deadline = time.monotonic() + PATIENCE_S
        while unheard := [topic for topic, each in publishers.items() if not each.get_subscription_count()]:
            if time.monotonic() > deadline:
                raise TimeoutError(f"no one subscribes to {', '.join(unheard)}")
            time.sleep(0.02)

        start = time.monotonic() + SETTLE_S
        for connection, stamp_ns, serialized in reader.messages(connections):
            time.sleep(max(0.0, start + (stamp_ns - reader.start_time) / 1e9 / rate - time.monotonic()))
            publishers[connection.topic].publish(bytes(serialized))
    for publisher in publishers.values():
        publisher.wait_for_all_acked(Duration(seconds=2))
    time.sleep(SETTLE_S)
    node.destroy_node()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bag", type=Path)
    parser.add_argument("--rate", type=float, default=1.0, help="the speed to play it at")
    arguments = parser.parse_args()
    start_ros(publishes_images=True)
    with suppress(KeyboardInterrupt):
        play(arguments.bag, arguments.rate)
