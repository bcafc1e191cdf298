//! Video that gives no pictures.

use std::time::Duration;

use super::WINDOW;
use crate::pipeline::Pipeline;
use crate::video::Loss;
use crate::warning::{Code, Warning};

/// A camera's latest run of packets that gave no picture.
pub(in crate::pipeline) struct Undecoded {
    pub loss: Loss,
    /// When the first and the last of them arrived.
    pub between: [Duration; 2],
    pub is_over: bool,
}

impl Pipeline {
    /// Whether a stream has just begun between two keyframes, as any may.
    pub(super) fn awaits_first_keyframe(&self) -> bool {
        let mut runs = self.watch.cameras.iter().filter_map(|camera| camera.undecoded.as_ref());
        runs.any(|run| run.loss == Loss::Start && !run.is_over && self.is_in_window(run.between[0]))
    }

    pub(super) fn check_video(&self, camera: usize) -> Option<Warning> {
        let Undecoded { loss, between: [first, last], is_over } = self.watch.cameras[camera].undecoded.as_ref()?;
        let image = &self.topics(camera).image;
        let (what, fix) = match loss {
            _ if !self.is_in_window(*last) => return None,
            // A healthy start waits for less.
            Loss::Start if !is_over && *last - *first >= WINDOW => {
                let message = format!(
                    "{image} has sent no H.264 or H.265 keyframe for {:.0} s, and decoding starts only at one: have the \
                     encoder send one each second or more often, with its parameter sets",
                    (*last - *first).as_secs_f64()
                );
                return Some(Warning::new(Code::NoKeyframe, message).of_cameras([camera]));
            }
            Loss::Start | Loss::Repeated | Loss::Refused(_) => return None,
            Loss::Missing => (
                "lost a packet of video",
                self.watch.advice_on_loss.as_deref().unwrap_or("record it reliably, and with more keyframes"),
            ),
            Loss::Gap => ("has a gap in its stamps that may hide a lost keyframe", "check its encoder and its link"),
            Loss::Damaged => ("sent a damaged packet of video", "check its encoder and its link"),
            Loss::GpuFault => ("was being decoded on the GPU when that failed", "the CPU takes over there"),
            Loss::Shed => {
                let message = format!(
                    "{image} comes faster than it is decoded, and pictures were skipped: lower its frame rate or its size"
                );
                return Some(Warning::new(Code::SlowDecoding, message).of_cameras([camera]));
            }
        };
        let message = format!("{image} {what}, so its pictures are left out up to its next keyframe: {fix}");
        Some(Warning::new(Code::VideoInterrupted, message).of_cameras([camera]))
    }
}
