//! Any encoding to 8-bit luma, a row at a time, so that threads can share an image.

use super::Image;

/// Reads an image as 8-bit luma.
pub(crate) struct Luma<'a> {
    image: Image<'a>,
}

impl<'a> Luma<'a> {
    pub fn new(image: Image<'a>) -> Self {
        Self { image }
    }

    /// Writes row `y` to `luma`, which is as long as the image is wide.
    pub fn write_row(&self, y: usize, luma: &mut [u8]) {
        luma.copy_from_slice(self.image.row(y));
    }
}
