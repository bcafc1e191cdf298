//! Rates, gaps and skew, from the stamps alone.

use serde::Serialize;

use crate::cli::report::score::Percentiles;

/// A step of more than this many frame intervals has lost a frame.
const GAP_INTERVALS: f64 = 1.5;

/// How one camera delivered.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Timing {
    pub images: usize,
    /// From the median step between stamps.
    pub rate_hz: Option<f64>,
    pub gaps: usize,
    pub longest_gap_ms: Option<f64>,
}

impl Timing {
    /// Also gives the stamps before and after each step that has lost a frame.
    pub fn of(stamps_ns: &[i64]) -> (Self, Vec<[i64; 2]>) {
        let steps = || stamps_ns.windows(2).map(|step| [step[0], step[1]]);
        let length_ms = |[before_ns, after_ns]: [i64; 2]| (after_ns - before_ns) as f64 / 1e6;
        let forward_ms = steps().map(length_ms).filter(|&step_ms| step_ms > 0.0);
        let Percentiles { p50: interval_ms, max: longest_ms, .. } = Percentiles::of(forward_ms);
        let gaps: Vec<_> = steps().filter(|&step| length_ms(step) > GAP_INTERVALS * interval_ms).collect();
        let timing = Self {
            images: stamps_ns.len(),
            rate_hz: (interval_ms > 0.0).then(|| 1e3 / interval_ms),
            gaps: gaps.len(),
            longest_gap_ms: (!gaps.is_empty()).then_some(longest_ms),
        };
        (timing, gaps)
    }
}

/// The median time from a left stamp to the nearest right one.
pub fn skew_ms(left_ns: &[i64], right_ns: &[i64]) -> Option<f64> {
    let mut right_ns = right_ns.to_vec();
    right_ns.sort_unstable();
    let nearest_ms = |&stamp_ns: &i64| {
        let next = right_ns.partition_point(|&other_ns| other_ns < stamp_ns);
        let around = right_ns[next.saturating_sub(1)..].iter().take(2);
        around.map(|other_ns| (other_ns - stamp_ns).abs()).min().map(|skew_ns| skew_ns as f64 / 1e6)
    };
    let skews_ms: Vec<_> = left_ns.iter().filter_map(nearest_ms).collect();
    (!skews_ms.is_empty()).then(|| Percentiles::of(skews_ms).p50)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lost_frames_are_gaps_and_change_neither_the_rate_nor_the_skew() {
        let stamps = |offset_ms: i64, lost: &[i64]| -> Vec<_> {
            (0..20).filter(|frame| !lost.contains(frame)).map(|frame| (50 * frame + offset_ms) * 1_000_000).collect()
        };
        let lossy = stamps(7, &[3, 10, 11]);
        assert_eq!(
            Timing::of(&lossy).0,
            Timing { images: 17, rate_hz: Some(20.0), gaps: 2, longest_gap_ms: Some(150.0) }
        );
        assert_eq!(skew_ms(&stamps(0, &[]), &lossy), Some(7.0));
        assert_eq!(Timing::of(&[5]).0.rate_hz, None);
    }
}
