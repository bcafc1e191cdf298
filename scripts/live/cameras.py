"""Publishes a recording as camera drivers would."""

from typing import Any

from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from tf2_msgs.msg import TFMessage

from live.node import LATCHED, restamped
from live.recording import Recording


class Cameras:
    """The publishers of those cameras whose images the recording holds."""

    def __init__(
        self, node: Any, recording: Recording, qos: Any = qos_profile_sensor_data, info_qos: Any = None
    ) -> None:
        kind, end = (CompressedImage, "/compressed") if recording.compressed else (Image, "")
        self.recording = recording
        self.tf = node.create_publisher(TFMessage, "/tf_static", LATCHED)
        self.infos = {
            camera: node.create_publisher(CameraInfo, f"visual_slam/camera_info_{camera}", info_qos or qos)
            for camera in recording.images
        }
        self.images = {
            camera: node.create_publisher(kind, f"visual_slam/image_{camera}{end}", qos) for camera in recording.images
        }

    def are_heard(self) -> bool:
        return all(each.get_subscription_count() for each in (*self.images.values(), *self.infos.values()))

    def send_mounts(self) -> None:
        self.tf.publish(self.recording.mounts)

    def send_infos(self) -> None:
        for camera, publisher in self.infos.items():
            publisher.publish(self.recording.infos[camera])

    def frame(self, index: int, stamp_ns: int) -> dict[int, bytes]:
        return {camera: restamped(images[index], stamp_ns) for camera, images in self.recording.images.items()}

    def send(self, images: dict[int, bytes]) -> None:
        for camera, image in images.items():
            self.images[camera].publish(image)
