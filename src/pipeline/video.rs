//! Packets of video that gave no picture, and pictures that the tracker cannot read.

use super::Pipeline;
use super::checks::Undecoded;
use super::queue::{Arrival, NoPicture};
use super::sync::Set;
use crate::cuda::Context;
use crate::video::Loss;

impl Pipeline {
    /// The context in which the tracker reads images, while it is on the GPU.
    pub(crate) fn gpu(&self) -> Option<&Context> {
        self.odometry().map(|odometry| odometry.opener()).or(self.tracker.opener.as_ref())?.context()
    }

    /// Its stamp still counts, so that no set waits for it and its camera does not pass for dead.
    pub(super) fn take_undecoded(&mut self, camera: usize, stamp_ns: i64, loss: Loss) {
        self.hear(camera);
        self.sync.push(camera, stamp_ns, Err(NoPicture { is_loss: loss != Loss::Start }));
        self.note_undecoded(camera, loss);
        self.collect();
    }

    /// Takes out the pictures that are only on a GPU which the tracker has given up, and tells their decoders.
    pub(super) fn drop_unreadable(&mut self, set: &mut Set<Arrival>) {
        for (camera, slot) in set.images.iter_mut().enumerate() {
            if slot.take_if(|stamped| !stamped.image.picture.keep_for(self.gpu())).is_some() {
                self.sync.counts_mut(camera).undecoded += 1;
                self.note_undecoded(camera, Loss::GpuFault);
            }
        }
    }

    fn note_undecoded(&mut self, camera: usize, loss: Loss) {
        if loss == Loss::Repeated {
            return;
        }
        let undecoded = &mut self.watch.cameras[camera].undecoded;
        let first = undecoded.take().filter(|run| !run.is_over).map_or(self.now, |run| run.between[0]);
        *undecoded = Some(Undecoded { loss, between: [first, self.now], is_over: false });
    }
}
