//! The images of one instant.

use crate::{DeviceImage, Image};

/// Where an image's pixels are.
#[derive(Debug, Clone, Copy)]
pub enum ImageRef<'a> {
    Host(Image<'a>),
    Device(DeviceImage<'a>),
    /// A host image whose luma is on the GPU already. Each front end reads its own.
    #[cfg_attr(not(feature = "recording"), allow(dead_code))]
    Staged {
        host: Image<'a>,
        device: DeviceImage<'a>,
    },
}

impl ImageRef<'_> {
    pub fn size(&self) -> [usize; 2] {
        match self {
            Self::Host(image) | Self::Staged { host: image, .. } => [image.width(), image.height()],
            Self::Device(image) => [image.width(), image.height()],
        }
    }
}

/// One camera's image and the time it was taken.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub camera: usize,
    pub stamp_ns: i64,
    pub source: ImageRef<'a>,
    /// An encoder repeats the pixels of a view that hardly changes.
    pub is_video: bool,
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
        self.put(Frame { camera, stamp_ns, source: ImageRef::Host(image), is_video: false });
    }

    /// Like [`insert`](Self::insert), for an image that is already on the GPU.
    pub fn insert_device(&mut self, camera: usize, stamp_ns: i64, image: DeviceImage<'a>) {
        self.put(Frame { camera, stamp_ns, source: ImageRef::Device(image), is_video: false });
    }

    /// The newest stamp, which the pose will carry. `None` for an empty set.
    pub fn stamp_ns(&self) -> Option<i64> {
        self.frames.iter().map(|frame| frame.stamp_ns).max()
    }

    pub(crate) fn has_leases(&self) -> bool {
        self.frames.iter().any(|frame| !matches!(frame.source, ImageRef::Host(_)))
    }

    /// Whether it has an image that is nowhere else.
    pub(crate) fn needs_gpu(&self) -> bool {
        self.frames.iter().any(|frame| matches!(frame.source, ImageRef::Device(_)))
    }

    pub(crate) fn frame(&self, camera: usize) -> Option<&Frame<'a>> {
        self.frames.iter().find(|frame| frame.camera == camera)
    }

    pub(crate) fn put(&mut self, frame: Frame<'a>) {
        self.frames.retain(|other| other.camera != frame.camera);
        self.frames.push(frame);
    }
}
