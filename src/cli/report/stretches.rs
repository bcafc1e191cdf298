//! A run as the timeline draws it: stretches of equally many frame sets, in which one bad set still shows.

use super::samples::Sample;
use crate::{MAX_CAMERAS, State};

/// About one for each pixel of a plot.
const MAX_STRETCHES: usize = 1024;
const WORST_FIRST: [State; 5] = [State::Lost, State::Coasting, State::Waiting, State::Degraded, State::Tracking];

/// The least and the greatest of some values. Both are NaN if there are none.
#[derive(Debug, Clone, Copy)]
pub struct Extremes(pub [f64; 2]);

impl Extremes {
    fn of(value: Option<f64>) -> Self {
        Self([value.unwrap_or(f64::NAN); 2])
    }

    fn include(&mut self, Self([least, greatest]): Self) {
        self.0 = [self.0[0].min(least), self.0[1].max(greatest)];
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Stretch {
    pub first_s: f64,
    pub last_s: f64,
    pub worst: State,
    /// For each pair.
    pub inliers: [Extremes; MAX_CAMERAS / 2],
    pub residual_px: Extremes,
    pub speed_m_s: Extremes,
    pub latency_ms: Extremes,
}

impl Stretch {
    fn include(&mut self, later: &Self) {
        self.last_s = later.last_s;
        self.worst =
            WORST_FIRST.into_iter().find(|state| [self.worst, later.worst].contains(state)).unwrap_or(self.worst);
        self.inliers.iter_mut().zip(later.inliers).for_each(|(own, later)| own.include(later));
        self.residual_px.include(later.residual_px);
        self.speed_m_s.include(later.speed_m_s);
        self.latency_ms.include(later.latency_ms);
    }
}

#[derive(Default)]
pub struct Stretches {
    pub all: Vec<Stretch>,
    sets: usize,
    /// How often neighbours have been joined.
    doublings: u32,
}

impl Stretches {
    pub fn push(&mut self, sample: &Sample, speed_m_s: Option<f64>, pair_inliers: &[usize]) {
        let new = Stretch {
            first_s: sample.time_s,
            last_s: sample.time_s,
            worst: sample.state,
            inliers: std::array::from_fn(|pair| Extremes::of(pair_inliers.get(pair).map(|&count| count as f64))),
            residual_px: Extremes::of(Some(sample.residual_px).filter(|&residual_px| residual_px > 0.0)),
            speed_m_s: Extremes::of(speed_m_s),
            latency_ms: Extremes::of(Some(sample.latency_ms)),
        };
        if self.sets >> self.doublings == MAX_STRETCHES {
            let joined = |&[mut first, second]: &[Stretch; 2]| {
                first.include(&second);
                first
            };
            self.all = self.all.as_chunks().0.iter().map(joined).collect();
            self.doublings += 1;
        }
        match self.all.get_mut(self.sets >> self.doublings) {
            Some(open) => open.include(&new),
            None => self.all.push(new),
        }
        self.sets += 1;
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::Isometry3;

    use super::*;

    #[test]
    fn one_lost_frame_set_among_many_shows_at_its_time() {
        let mut stretches = Stretches::default();
        for frame in 0..100_000 {
            let (state, inliers) = if frame == 4321 { (State::Lost, 0) } else { (State::Tracking, 90) };
            stretches.push(&Sample::at(frame, state, Isometry3::identity()), None, &[70, inliers]);
        }
        assert!((MAX_STRETCHES / 2..=MAX_STRETCHES).contains(&stretches.all.len()));
        let lost = Vec::from_iter(stretches.all.iter().filter(|stretch| stretch.worst == State::Lost));
        assert!(lost.len() == 1 && (lost[0].first_s..=lost[0].last_s).contains(&432.1));
        assert_eq!((lost[0].inliers[0].0, lost[0].inliers[1].0), ([70.0; 2], [0.0, 90.0]));
    }
}
