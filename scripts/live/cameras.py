"""Publishes a recording as camera drivers would."""

from collections.abc import Callable
from typing import Any

from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo
from tf2_msgs.msg import TFMessage

from live.node import LATCHED
from live.recording import TRANSPORTS, Recording, message_class


class Cameras:
    """The publishers of those cameras whose images the recording holds."""

    def __init__(
        self,
        node: Any,
        recording: Recording,
        qos: Any = qos_profile_sensor_data,
        info_qos: Any = None,
        renamed: Callable[[str], str] = str,
    ) -> None:
        kind = message_class(TRANSPORTS[recording.transport])
        self.recording = recording
        self.tf = node.create_publisher(TFMessage, "/tf_static", LATCHED)
        self.infos = {
            camera: node.create_publisher(CameraInfo, renamed(f"visual_slam/camera_info_{camera}"), info_qos or qos)
            for camera in recording.images
        }
        self.images = {
            camera: node.create_publisher(kind, renamed(recording.image_topic(camera)), qos)
            for camera in recording.images
        }

    def are_heard(self) -> bool:
        return all(each.get_subscription_count() for each in (*self.images.values(), *self.infos.values()))

    def send_mounts(self) -> None:
        self.tf.publish(self.recording.mounts)

    def send_infos(self) -> None:
        for camera, publisher in self.infos.items():
            publisher.publish(self.recording.infos[camera])

    def send(self, images: dict[int, bytes]) -> None:
        for camera, image in images.items():
            self.images[camera].publish(image)
