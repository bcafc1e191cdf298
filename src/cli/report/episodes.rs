//! When each finding held. A finding itself has only its first and last time, and may have come and gone in between.

use std::collections::BTreeMap;

use crate::Finding;

/// Of one finding. Beyond it, the two that are closest become one.
const MAX_EPISODES: usize = 100;

#[derive(Default)]
struct History {
    spans_s: Vec<[f64; 2]>,
    /// The last look at which it held.
    look: usize,
}

/// By code and cameras, which are few.
#[derive(Default)]
pub struct Episodes {
    histories: BTreeMap<(&'static str, Vec<usize>), History>,
    looks: usize,
}

impl Episodes {
    pub fn look_at(&mut self, findings: &[Finding]) {
        self.looks += 1;
        for Finding { code, cameras, first_s, last_s, .. } in findings.iter().filter(|finding| finding.is_ongoing) {
            let History { spans_s, look } = self.histories.entry((code, cameras.clone())).or_default();
            match spans_s.last_mut() {
                None => spans_s.push([*first_s, *last_s]),
                Some([_, end_s]) if *look + 1 >= self.looks => *end_s = end_s.max(*last_s),
                Some(_) => spans_s.push([*last_s; 2]),
            }
            *look = self.looks;
            if spans_s.len() > MAX_EPISODES {
                let gap_s = |later: usize| spans_s[later][0] - spans_s[later - 1][1];
                let later = (1..spans_s.len()).min_by(|&one, &other| gap_s(one).total_cmp(&gap_s(other))).unwrap_or(1);
                spans_s[later - 1][1] = spans_s.remove(later)[1];
            }
        }
    }

    /// The first and last second of each. What was found only after the run has one.
    pub fn of(&self, &Finding { code, ref cameras, first_s, last_s, .. }: &Finding) -> Vec<[f64; 2]> {
        let Some(History { spans_s, .. }) = self.histories.get(&(code, cameras.clone())) else {
            return vec![[first_s, last_s]];
        };
        let within = spans_s.iter().map(|[start_s, end_s]| [start_s.max(first_s), end_s.min(last_s)]);
        within.filter(|[start_s, end_s]| start_s <= end_s).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::pipeline::Findings;
    use crate::warning::{Code, Warning};

    fn episodes(seconds: u64, holds: impl Fn(u64) -> bool) -> Vec<[f64; 2]> {
        let (mut findings, mut episodes) = (Findings::default(), Episodes::default());
        for second in 0..seconds {
            let conditions = Vec::from_iter(holds(second).then(|| Warning::new(Code::Degraded, "")));
            findings.update(conditions, Duration::from_secs(second), |_| true);
            episodes.look_at(&findings.list());
        }
        episodes.of(&findings.list()[0])
    }

    #[test]
    fn a_fault_that_returns_has_an_episode_each_time_and_one_that_flickers_keeps_its_long_absence() {
        assert_eq!(episodes(20, |second| matches!(second, 3..=5 | 9 | 12..)), [[3.0, 5.0], [9.0, 9.0], [12.0, 19.0]]);
        let flickering = episodes(3000, |second| second % 2 == 0 && !(1001..2000).contains(&second));
        assert_eq!(flickering.len(), MAX_EPISODES);
        assert!(flickering.windows(2).any(|pair| pair[0][1] == 1000.0 && pair[1][0] == 2000.0));
    }
}
