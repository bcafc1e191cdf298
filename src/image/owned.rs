//! Images that own their pixels.

use crate::{Encoding, Image};

/// An image that owns its bytes, through `D`.
#[derive(Clone, PartialEq)]
pub struct OwnedImage<D = Vec<u8>> {
    pub data: D,
    pub width: usize,
    pub height: usize,
    pub stride: usize,
    pub encoding: Encoding,
}

/// Bytes with any owner, so that they can stay where a middleware or a decoder put them.
pub struct Pixels(Box<dyn AsRef<[u8]> + Send>);

impl AsRef<[u8]> for Pixels {
    fn as_ref(&self) -> &[u8] {
        (*self.0).as_ref()
    }
}

impl OwnedImage {
    /// An image with no padding.
    pub fn packed(data: Vec<u8>, [width, height]: [usize; 2], encoding: Encoding) -> Self {
        Self { data, width, height, stride: width * encoding.pixel_bytes(), encoding }
    }

    /// Leaves out the padding.
    pub fn copy_of(image: Image) -> Self {
        let rows: Vec<_> = (0..image.height).map(|y| image.row(y)).collect();
        Self::packed(rows.concat(), [image.width, image.height], image.encoding)
    }
}

impl<D: AsRef<[u8]> + Send + 'static> OwnedImage<D> {
    pub fn size(&self) -> [usize; 2] {
        [self.width, self.height]
    }

    /// The view that the tracker takes.
    pub fn view(&self) -> crate::Result<Image<'_>> {
        Image::new(self.data.as_ref(), self.width, self.height, self.stride, self.encoding)
    }

    /// Forgets the owner's type.
    pub fn erased(self) -> OwnedImage<Pixels> {
        let Self { data, width, height, stride, encoding } = self;
        OwnedImage { data: Pixels(Box::new(data)), width, height, stride, encoding }
    }
}

/// What one camera took at one time: an image, or where to find it.
#[cfg(any(test, feature = "recording"))]
#[derive(Clone, PartialEq)]
pub struct Shot<T = OwnedImage> {
    pub camera: usize,
    pub stamp_ns: i64,
    pub content: T,
}

/// The frame set that borrows these shots, each under the stamp that it is given.
#[cfg(any(test, feature = "cli"))]
pub fn restamped_frame_set(shots: &[Shot], stamp_ns: impl Fn(&Shot) -> i64) -> crate::Result<crate::FrameSet<'_>> {
    let mut set = crate::FrameSet::new();
    for shot in shots {
        set.insert(shot.camera, stamp_ns(shot), shot.content.view()?);
    }
    Ok(set)
}

#[cfg(test)]
pub fn frame_set(shots: &[Shot]) -> crate::Result<crate::FrameSet<'_>> {
    restamped_frame_set(shots, |shot| shot.stamp_ns)
}
