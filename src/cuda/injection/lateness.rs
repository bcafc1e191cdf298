//! Delays for a stream that is no executor's.

use std::time::Duration;

use rand::{RngExt, SeedableRng};

use super::Delay;
use crate::cuda::{Context, Fault, Stream};

pub struct Lateness {
    delay: Delay,
    longest: Duration,
    random: rand_pcg::Pcg32,
}

impl Lateness {
    pub fn new(context: &Context, longest: Duration, seed: u64) -> Result<Self, Fault> {
        Ok(Self { delay: Delay::load(context)?, longest, random: rand_pcg::Pcg32::seed_from_u64(seed) })
    }

    /// Makes what follows on the stream late, by up to the longest delay.
    pub fn enqueue(&mut self, stream: &Stream) -> Result<(), Fault> {
        self.delay.enqueue(stream, self.longest.mul_f64(self.random.random()))
    }
}
