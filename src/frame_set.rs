//! The images of one instant.

use crate::Image;

/// One camera's image and the time it was taken.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub camera: usize,
    pub stamp_ns: i64,
    pub image: Image<'a>,
}

/// The images that the cameras took at one instant. Cameras may be missing, and stamps may differ by a few milliseconds.
#[derive(Debug, Clone, Default)]
pub struct FrameSet<'a> {
    pub(crate) frames: Vec<Frame<'a>>,
}

impl<'a> FrameSet<'a> {
    /// A set with no images.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the image of the camera with this index in the rig.
    pub fn insert(&mut self, camera: usize, stamp_ns: i64, image: Image<'a>) {
        self.frames.retain(|frame| frame.camera != camera);
        self.frames.push(Frame { camera, stamp_ns, image });
    }

    /// The newest stamp, which the pose will carry. `None` for an empty set.
    pub fn stamp_ns(&self) -> Option<i64> {
        self.frames.iter().map(|frame| frame.stamp_ns).max()
    }
}
