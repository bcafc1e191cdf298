//! Images that own their pixels.

use crate::{Encoding, Image};

/// An image that owns its bytes.
#[derive(Clone, PartialEq)]
pub struct OwnedImage {
    pub data: Vec<u8>,
    pub width: usize,
    pub height: usize,
    pub stride: usize,
    pub encoding: Encoding,
}

impl OwnedImage {
    /// A picture with no padding.
    pub fn packed(data: Vec<u8>, [width, height]: [usize; 2], encoding: Encoding) -> Self {
        Self { data, width, height, stride: width * encoding.pixel_bytes(), encoding }
    }

    /// The view that the tracker takes.
    pub fn view(&self) -> crate::Result<Image<'_>> {
        Image::new(&self.data, self.width, self.height, self.stride, self.encoding)
    }
}

/// What one camera took at one time: a picture, or where to find it.
#[derive(Clone, PartialEq)]
pub struct Shot<T = OwnedImage> {
    pub camera: usize,
    pub stamp_ns: i64,
    pub content: T,
}

/// The frame set that borrows these shots.
#[cfg(test)]
pub fn frame_set(shots: &[Shot]) -> crate::Result<crate::FrameSet<'_>> {
    let mut set = crate::FrameSet::new();
    for shot in shots {
        set.insert(shot.camera, shot.stamp_ns, shot.content.view()?);
    }
    Ok(set)
}
