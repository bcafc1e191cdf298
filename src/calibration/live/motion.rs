//! Where a camera is at a stamp, if its mount moves on `/tf`.

use nalgebra::Isometry3;

use super::Calibrator;
use super::tf::Path;

/// The frame in TF that carries a camera: its own, or that of the camera against which P or a file places it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Anchor {
    /// The input whose optical frame it is.
    pub(super) input: usize,
    pub(super) anchor_from_camera: Isometry3<f64>,
}

/// A camera's mount, of which at least one link has moved.
pub(crate) struct MovingMount<'a> {
    path: Path<'a>,
    anchor_from_camera: Isometry3<f64>,
}

impl MovingMount<'_> {
    pub fn base_from_camera(&self, stamp_ns: i64) -> Isometry3<f64> {
        self.path.transform(Some(stamp_ns)) * self.anchor_from_camera
    }

    /// Whether an image should wait for TF, when the newest one is stamped `now_ns`.
    pub fn is_awaited(&self, stamp_ns: i64, now_ns: i64) -> bool {
        self.path.links().any(|(_, link)| link.is_awaited(stamp_ns, now_ns))
    }

    /// The longest time from this stamp to what is known of a link in motion, and that link's child frame.
    pub fn unknown_for_ns(&self, stamp_ns: i64) -> Option<(i64, &str)> {
        self.path.links().filter_map(|(child, link)| Some((link.unknown_for_ns(stamp_ns)?, child))).max()
    }
}

impl Calibrator {
    /// `None` for a mount that has been rigid.
    pub fn moving_mount(&self, Anchor { input, anchor_from_camera }: Anchor) -> Option<MovingMount<'_>> {
        self.tree.has_moving_mount().then_some(())?;
        let path = self.tree.path(self.base_frame(), self.frame(input)).ok()?;
        let has_moved = path.links().any(|(_, link)| link.has_moved());
        has_moved.then_some(MovingMount { path, anchor_from_camera })
    }
}
