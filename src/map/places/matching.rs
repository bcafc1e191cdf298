//! Which features of two keyframes look alike.

use std::collections::BTreeMap;

use multiversion::multiversion;

use super::set_bits::SetBits;
use crate::estimator::Feature;
use crate::frontend::work::Descriptor;

/// Unrelated descriptors differ in about 128 bits. Those that differ in more than this are not held to be alike.
const MAX_DISTANCE: u32 = 72;
/// Texture repeats, so geometry gets to choose among this many.
const CHOICES: usize = 8;
/// The distances that are tested at once.
const LANES: usize = 32;

/// A feature of the query, and one of a keyframe of the map. The most alike sort first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pairing {
    pub distance: u32,
    pub query: usize,
    pub kept: usize,
    /// Whether no other feature of the keyframe is more like the query's.
    pub is_best: bool,
}

/// The descriptors of one size. Each of their words has a list of its own, so that vectors can count the bits.
#[derive(Default)]
struct Octave {
    words: [Vec<u64>; 4],
    features: Vec<usize>,
}

impl Octave {
    fn push(&mut self, descriptor: &Descriptor, feature: usize) {
        self.words.iter_mut().zip(descriptor.0).for_each(|(words, word)| words.push(word));
        self.features.push(feature);
    }

    /// Adds the distance and the feature of each that is like `own`. `distances` is scratch space, as wide as the words
    /// so that the vectors need no shuffle.
    #[inline(always)]
    fn find_alike(&self, own: &Descriptor, distances: &mut Vec<u64>, alike: &mut Vec<(u32, usize)>) {
        let [a, b, c, d] = &self.words;
        distances.clear();
        distances.resize(a.len().next_multiple_of(LANES), u64::MAX);
        for (distance, (((&a, &b), &c), &d)) in distances.iter_mut().zip(a.iter().zip(b).zip(c).zip(d)) {
            *distance = own.distance(&Descriptor([a, b, c, d])).into();
        }
        for (distances, features) in distances.as_chunks::<LANES>().0.iter().zip(self.features.chunks(LANES)) {
            for lane in SetBits::of(distances, |&distance| distance <= MAX_DISTANCE.into()) {
                alike.push((distances[lane] as u32, features[lane]));
            }
        }
    }
}

/// In the order of the queries. Only descriptors that cover the same size are compared, and the nearer of a feature's counts.
#[multiversion(targets("x86_64+avx512vl+avx512vpopcntdq", "x86_64+avx2", "x86_64+popcnt"))]
pub fn pairings(queries: &[Feature], kept: &[Feature]) -> Vec<Pairing> {
    let mut octaves = BTreeMap::<i32, Octave>::new();
    for (at, feature) in kept.iter().enumerate() {
        feature
            .sized_descriptors()
            .for_each(|(size, descriptor)| octaves.entry(size).or_default().push(descriptor, at));
    }
    let (mut pairings, mut distances, mut alike) = (Vec::new(), Vec::new(), Vec::new());
    for (query, feature) in queries.iter().enumerate() {
        alike.clear();
        for (size, own) in feature.sized_descriptors() {
            if let Some(octave) = octaves.get(&size) {
                octave.find_alike(own, &mut distances, &mut alike);
            }
        }
        for rank in 0..CHOICES {
            let Some(&(distance, kept)) = alike.iter().min() else { break };
            pairings.push(Pairing { distance, query, kept, is_best: rank == 0 });
            alike.retain(|&(_, other)| other != kept);
        }
    }
    pairings
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg32;

    use super::*;

    #[test]
    fn the_pairings_are_those_of_a_plain_comparison_for_any_number_of_features() {
        let mut random = Pcg32::seed_from_u64(1);
        // With one bit in four set, few pairs are alike, and with one in eight most are.
        let mut features = |count: usize, ands: usize| {
            let mut feature = |at: usize| {
                let mut word = |_| (0..ands).fold(u64::MAX, |word, _| word & random.random::<u64>());
                let descriptors = [(); 2].map(|()| Descriptor(std::array::from_fn(&mut word)));
                Feature { octave: at as i16 % 3, descriptors, ..Feature::default() }
            };
            Vec::from_iter((0..count).map(&mut feature))
        };
        let mut found = 0;
        for (count, ands) in [0, 1, 47, 48, 49, 300].into_iter().flat_map(|count| [(count, 2), (count, 3)]) {
            let (queries, kept, mut expected) = (features(20, ands), features(count, ands), Vec::new());
            for (query, own) in queries.iter().enumerate() {
                let nearer = |other: &Feature| {
                    let pairs = own.sized_descriptors().flat_map(|a| other.sized_descriptors().map(move |b| (a, b)));
                    pairs.filter(|(a, b)| a.0 == b.0).map(|(a, b)| a.1.distance(b.1)).min()
                };
                let mut alike =
                    Vec::from_iter(kept.iter().zip(0..).filter_map(|(other, at)| Some((nearer(other)?, at))));
                alike.retain(|&(distance, _)| distance <= MAX_DISTANCE);
                alike.sort_unstable();
                let pairing = |(rank, &(distance, kept))| Pairing { distance, query, kept, is_best: rank == 0 };
                expected.extend(alike.iter().take(CHOICES).enumerate().map(pairing));
            }
            assert_eq!(pairings(&queries, &kept), expected, "{count} features");
            found += expected.len();
        }
        assert!(found > 500);
    }
}
