//! The bytes of received images. All of the node's `unsafe` is here.
#![allow(unsafe_code)]

use r2r::NativeMsg;
use r2r::sensor_msgs::msg::Image;

/// An image's bytes, where the middleware or the decoder left them.
pub(super) enum Pixels {
    Received(NativeMsg<Image>),
    Decoded(Vec<u8>),
}

impl AsRef<[u8]> for Pixels {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Decoded(bytes) => bytes,
            Self::Received(message) if message.data.data.is_null() => &[],
            // SAFETY: a rosidl sequence that is not null points to `size` initialised bytes. The message owns them
            // until it is dropped, and nothing writes to a message that has been taken.
            Self::Received(message) => unsafe { std::slice::from_raw_parts(message.data.data, message.data.size) },
        }
    }
}

/// Makes glibc reuse freed image buffers. By default it maps and unmaps each one, and faults in every page anew.
pub(super) fn keep_image_buffers() {
    #[cfg(target_env = "gnu")]
    for (option, bytes) in [(libc::M_MMAP_THRESHOLD, 32 << 20), (libc::M_TRIM_THRESHOLD, 128 << 20)] {
        // SAFETY: `mallopt` takes two integers, and is called before any other thread exists.
        unsafe { libc::mallopt(option, bytes) };
    }
}
