//! Lets the IMU's samples overtake a bag's other messages, so that no frame set finds its samples missing.
//!
//! It goes by the times of recording, so it holds across a loop or a step of the stamps' clock.

use std::collections::VecDeque;

use super::stamp_order::Recorded;
use crate::ImuSample;

/// How far the samples are played ahead. It covers a driver's delay, and the time offset that the tracker searches.
pub const LEAD_NS: i64 = 300_000_000;
/// Beyond these the lead shrinks or grows: as many images as a third of a second has at 1 GB/s, and a minute at 1 kHz.
const MAX_HELD_BYTES: usize = 300 << 20;
const MAX_HELD_SAMPLES: usize = 1 << 16;

pub(super) enum Next {
    Samples(Vec<ImuSample>),
    Message(Recorded),
}

pub(super) struct ImuLead {
    /// Zero without an IMU.
    lead_ns: i64,
    /// Each with when it was recorded.
    samples: VecDeque<(i64, ImuSample)>,
    messages: VecDeque<Recorded>,
    held_bytes: usize,
}

impl ImuLead {
    pub fn new(has_imu: bool) -> Self {
        let lead_ns = if has_imu { LEAD_NS } else { 0 };
        Self { lead_ns, samples: VecDeque::new(), messages: VecDeque::new(), held_bytes: 0 }
    }

    pub fn push_sample(&mut self, elapsed_ns: i64, sample: ImuSample) {
        self.samples.push_back((elapsed_ns, sample));
    }

    pub fn push(&mut self, message: Recorded) {
        self.held_bytes += bytes(&message);
        self.messages.push_back(message);
    }

    /// What to play next, now that the bag has been read up to `read_ns`.
    pub fn pop(&mut self, read_ns: i64) -> Option<Next> {
        if self.samples.len() > MAX_HELD_SAMPLES {
            return Some(self.take_samples(MAX_HELD_SAMPLES / 2));
        }
        let due_ns = self.messages.front()?.elapsed_ns.saturating_add(self.lead_ns);
        if read_ns < due_ns && self.held_bytes <= MAX_HELD_BYTES {
            return None;
        }
        match self.samples.partition_point(|&(elapsed_ns, _)| elapsed_ns <= due_ns) {
            0 => self.messages.pop_front().inspect(|message| self.held_bytes -= bytes(message)).map(Next::Message),
            count => Some(self.take_samples(count)),
        }
    }

    fn take_samples(&mut self, count: usize) -> Next {
        Next::Samples(self.samples.drain(..count).map(|(_, sample)| sample).collect())
    }
}

fn bytes(message: &Recorded) -> usize {
    size_of::<Recorded>() + message.data.len()
}

#[cfg(test)]
mod tests {
    use nalgebra::Vector3;

    use super::*;

    #[test]
    fn each_message_follows_the_samples_that_were_recorded_up_to_the_lead_after_it_whatever_their_stamps() {
        const STEP_NS: i64 = 10_000_000;
        let (mut lead, mut samples, mut leads) = (ImuLead::new(true), 0, Vec::new());
        for tick in 0..200 {
            let elapsed_ns = tick * STEP_NS;
            lead.push_sample(elapsed_ns, ImuSample::new(elapsed_ns % 700_000_000, Vector3::zeros(), Vector3::zeros()));
            if tick % 5 == 0 {
                lead.push(Recorded { topic: 0, elapsed_ns, data: Vec::new() });
            }
            while let Some(next) = lead.pop(elapsed_ns) {
                match next {
                    Next::Samples(batch) => samples += batch.len() as i64,
                    Next::Message(message) => leads.push((samples - 1) * STEP_NS - message.elapsed_ns),
                }
            }
        }
        assert_eq!((leads, lead.messages.len()), (vec![LEAD_NS; 34], 6));
    }
}
