"""Publishes a bag's TF without the transforms of its recorded odometry. `ros2 bag play` can only drop a whole topic."""

import argparse
import signal
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from tf2_msgs.msg import TFMessage

# That of tf2's listeners.
DEPTH = 100
SIGNAL_POLL_S = 0.1


def latched(depth: int) -> QoSProfile:
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Relay:
    def __init__(self, options: argparse.Namespace) -> None:
        self.odom, self.base = options.odom.lstrip("/"), options.base.lstrip("/")
        self.node = rclpy.create_node("rigodom_tf_relay", start_parameter_services=False)
        self.moving = self.node.create_publisher(TFMessage, options.tf, DEPTH)
        self.static = self.node.create_publisher(TFMessage, options.tf_static, latched(1))
        self.static_by_child: dict[str, Any] = {}
        for topic in options.topics:
            if topic.endswith("_static"):
                self.node.create_subscription(TFMessage, topic, self.on_static, latched(DEPTH))
            else:
                self.node.create_subscription(TFMessage, topic, self.on_moving, DEPTH)

    def touches_odom(self, link: Any) -> bool:
        return self.odom in (link.header.frame_id.lstrip("/"), link.child_frame_id.lstrip("/"))

    def on_moving(self, message: Any) -> None:
        # Whatever moves the base is odometry too, under any name.
        links = [link for link in message.transforms if link.child_frame_id.lstrip("/") != self.base]
        if links := [link for link in links if not self.touches_odom(link)]:
            self.moving.publish(TFMessage(transforms=links))

    def on_static(self, message: Any) -> None:
        # A late subscriber gets only the last message, so each has them all.
        self.static_by_child |= {
            link.child_frame_id: link for link in message.transforms if not self.touches_odom(link)
        }
        self.static.publish(TFMessage(transforms=list(self.static_by_child.values())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="+", help="where the bag's TF is played")
    parser.add_argument("--odom", required=True, help="no transform from or to this frame passes")
    parser.add_argument("--base", required=True, help="no moving transform to this frame passes")
    parser.add_argument("--tf", required=True, help="the topic for moving transforms")
    parser.add_argument("--tf-static", required=True, help="the topic for static ones")
    options = parser.parse_args()
    # rclpy's own handlers would pull the context from under a node that is starting, and can miss a spin that is.
    # This one leaves SIGINT ignored, so that a second one, from `launch`, cannot break the exit.
    signal.signal(signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, signal.SIG_IGN))
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    executor, relay = SingleThreadedExecutor(), Relay(options)
    executor.add_node(relay.node)
    while signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        executor.spin_once(timeout_sec=SIGNAL_POLL_S)
    rclpy.shutdown()


if __name__ == "__main__":
    main()
