"""A recording's grey images as H.264 or H.265, in the message types that carry video."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fractions import Fraction
from typing import Any

import av
import numpy as np
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Image

from live.recording import TRANSPORTS, Recording, message_class

ENCODERS = {"h264": "x264", "h265": "x265"}
# From one keyframe to the next, as Isaac ROS has it.
GROUP = 5
# 20 Mbit/s for 1920x1200 at this rate.
BITS_PER_PIXEL, RATE_HZ = 0.29, 30


def as_video(recording: Recording, frames: Sequence[int], codec: str, transport: str = "compressed") -> Recording:
    """Each camera gets a packet for each of these frames. The first is a keyframe, so they can be played in a loop."""

    def of_camera(serialized: list[bytes]) -> list[bytes]:
        images = [deserialize_message(serialized[frame], Image) for frame in frames]
        packets = zip(images, _encode(images, codec), strict=True)
        return [_message(transport, codec, image, packet) for image, packet in packets]

    with ThreadPoolExecutor() as pool:
        images = dict(zip(recording.images, pool.map(of_camera, recording.images.values()), strict=True))
    return replace(recording, images=images, transport=transport)


def _encode(images: list[Any], codec: str) -> list[Any]:
    """The grey levels become the luma as they are."""
    name, width, height = ENCODERS[codec], images[0].width, images[0].height
    encoder: Any = av.CodecContext.create(f"lib{name}", "w")
    encoder.width, encoder.height, encoder.pix_fmt = width, height, "yuv420p"
    encoder.time_base, encoder.framerate = Fraction(1, RATE_HZ), Fraction(RATE_HZ)
    encoder.bit_rate = round(BITS_PER_PIXEL * width * height * RATE_HZ)
    settings = f"keyint={GROUP}:min-keyint={GROUP}:scenecut=0:bframes=0:repeat-headers=1"
    settings += ":threads=1" if codec == "h264" else ":open-gop=0:pools=none:frame-threads=1:log-level=none"
    encoder.options = {"preset": "veryfast", "profile": "main", f"{name}-params": settings}
    packets = []
    for index, image in enumerate(images):
        luma = np.frombuffer(image.data, np.uint8).reshape(height, width)
        frame = av.VideoFrame.from_ndarray(np.vstack([luma, np.full_like(luma[::2], 128)]), format="yuv420p")
        frame.pts = index
        packets += encoder.encode(frame)
    return [*packets, *encoder.encode(None)]


def _message(transport: str, codec: str, image: Any, packet: Any) -> bytes:
    header, size = image.header, {"width": image.width, "height": image.height}
    fields = {
        "compressed": {"header": header, "format": codec},
        "ffmpeg": {"header": header, "encoding": f"lib{ENCODERS[codec]}", "flags": int(packet.is_keyframe), **size},
        "foxglove": {"timestamp": header.stamp, "frame_id": header.frame_id, "format": codec},
    }
    message = message_class(TRANSPORTS[transport])(**fields[transport])
    message.data.frombytes(bytes(packet))
    return bytes(serialize_message(message))
