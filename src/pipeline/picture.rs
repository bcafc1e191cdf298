//! An image's pixels while the pipeline has them: on the host, on the GPU, or in both places.

use std::cell::OnceCell;

#[cfg(feature = "recording")]
use crate::cuda::{Context, Surface};
use crate::image::{ImageRef, OwnedImage, Pixels};
#[cfg(feature = "recording")]
use crate::video::Decoded;
use crate::{Error, Image, Result};

pub(super) struct Picture {
    size: [usize; 2],
    pub is_video: bool,
    /// Empty for a picture that NVDEC has decoded, unless someone has asked to see it.
    on_host: OnceCell<OwnedImage<Pixels>>,
    #[cfg(feature = "recording")]
    surface: Option<Surface>,
}

impl Picture {
    pub fn of_host(image: OwnedImage<Pixels>) -> Self {
        Self {
            size: image.size(),
            is_video: false,
            on_host: image.into(),
            #[cfg(feature = "recording")]
            surface: None,
        }
    }

    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// Its pixels, if the tracker has to stage them itself.
    pub fn unstaged(&self) -> Option<Image<'_>> {
        #[cfg(feature = "recording")]
        if self.surface.is_some() {
            return None;
        }
        self.on_host.get()?.view().ok()
    }

    /// What the tracker reads. A lease on a surface lasts until [`end_lease`](Self::end_lease).
    pub fn lend(&self) -> Result<ImageRef<'_>> {
        let host = self.on_host.get().map(OwnedImage::view).transpose()?;
        #[cfg(feature = "recording")]
        if let Some(device) = self.surface.as_ref().map(crate::video::lend).transpose()? {
            return Ok(host.map_or(ImageRef::Device(device), |host| ImageRef::Staged { host, device }));
        }
        host.map(ImageRef::Host).ok_or_else(|| Error::DeviceImage("the picture went with the GPU".into()))
    }
}

#[cfg(feature = "recording")]
impl Picture {
    pub fn of_video(decoded: Decoded) -> Self {
        match decoded {
            Decoded::Host(image) => Self { is_video: true, ..Self::of_host(image.erased()) },
            Decoded::Device(surface) => {
                Self { size: surface.size(), is_video: true, on_host: OnceCell::new(), surface: Some(surface) }
            }
        }
    }

    /// With its luma on the GPU too. The pixels stay, for the CPU to go on with after a GPU fault.
    pub fn set_surface(&mut self, surface: Option<Surface>) {
        self.surface = surface;
    }

    pub fn end_lease(&mut self, release: &crate::Release) {
        self.surface.iter_mut().for_each(|surface| surface.end_lease(release));
    }

    /// Refuses a surface that a tracker in this context, or else on the CPU, cannot read. Returns whether pixels are left.
    pub fn keep_for(&mut self, gpu: Option<&Context>) -> bool {
        if let Some(surface) = self.surface.take_if(|surface| Some(surface.context()) != gpu) {
            surface.refuse();
        }
        self.surface.is_some() || self.on_host.get().is_some()
    }

    /// For someone to look at. It is fetched from the GPU if need be.
    #[cfg(feature = "cli")]
    pub fn on_host(&self) -> Option<Image<'_>> {
        if self.on_host.get().is_none() {
            let ((data, stride), [width, height]) = (self.surface.as_ref()?.download().ok()?, self.size);
            self.on_host
                .get_or_init(|| OwnedImage { data, width, height, stride, encoding: crate::Encoding::Mono8 }.erased());
        }
        self.on_host.get()?.view().ok()
    }
}
