//! The bytes of received images. All of the node's `unsafe` is here.
#![allow(unsafe_code)]

use r2r::NativeMsg;
use r2r::sensor_msgs::msg::Image;

/// An image's bytes, where the middleware left them.
pub(super) struct Received(Bytes);

enum Bytes {
    Message(NativeMsg<Image>),
    /// A loan must go back on the middleware's thread, so its bytes are copied. Only types of fixed size are lent today.
    Copied(Vec<u8>),
}

// SAFETY: a message that is not on loan is plain heap memory with one owner, which any thread may read and free.
unsafe impl Send for Received {}

impl Received {
    pub fn new(message: NativeMsg<Image>) -> Self {
        Self(if message.is_loaned { Bytes::Copied(bytes(&message).into()) } else { Bytes::Message(message) })
    }
}

impl AsRef<[u8]> for Received {
    fn as_ref(&self) -> &[u8] {
        match &self.0 {
            Bytes::Message(message) => bytes(message),
            Bytes::Copied(bytes) => bytes,
        }
    }
}

fn bytes(message: &NativeMsg<Image>) -> &[u8] {
    if message.data.data.is_null() {
        return &[];
    }
    // SAFETY: a rosidl sequence that is not null points to `size` initialised bytes. The message owns them until it is
    // dropped, and nothing writes to a message that has been taken.
    unsafe { std::slice::from_raw_parts(message.data.data, message.data.size) }
}

/// Makes glibc reuse freed image buffers. By default it maps and unmaps each one, and faults in every page anew.
pub(super) fn keep_image_buffers() {
    #[cfg(target_env = "gnu")]
    for (option, bytes) in [(libc::M_MMAP_THRESHOLD, 32 << 20), (libc::M_TRIM_THRESHOLD, 128 << 20)] {
        // SAFETY: `mallopt` takes two integers, and is called before any other thread exists.
        unsafe { libc::mallopt(option, bytes) };
    }
}
