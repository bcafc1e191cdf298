//! A set of a rig's stereo pairs.

use super::work::MAX_PAIRS;

/// The pairs that take part in a stage. Each stage returns the set that the next one takes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct PairSet([bool; MAX_PAIRS]);

impl PairSet {
    /// The pairs for whose index `is_member` holds.
    pub fn from_fn(is_member: impl FnMut(usize) -> bool) -> Self {
        Self(std::array::from_fn(is_member))
    }

    pub fn only(pair: usize) -> Self {
        Self::from_fn(|other| other == pair)
    }

    #[inline]
    pub fn contains(self, pair: usize) -> bool {
        self.0[pair]
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.iter().any(|pair| other.contains(pair))
    }

    /// By rising index.
    pub fn iter(self) -> impl Iterator<Item = usize> {
        self.select(0..MAX_PAIRS)
    }

    /// Asks `keep` about each member, by rising index.
    pub fn filter(self, mut keep: impl FnMut(usize) -> bool) -> Self {
        Self::from_fn(|pair| self.contains(pair) && keep(pair))
    }

    /// The members' items, of a list that has one for each pair of the rig.
    pub fn select<T>(self, per_pair: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        per_pair.into_iter().zip(self.0).filter_map(|(item, is_member)| is_member.then_some(item))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_selects_and_filters_only_its_members() {
        let odd = PairSet::from_fn(|pair| pair % 2 == 1);
        assert_eq!(odd.iter().collect::<Vec<_>>(), [1, 3]);
        assert_eq!(odd.select(["front", "left", "right"]).collect::<Vec<_>>(), ["left"]);
        assert_eq!(odd.filter(|pair| pair >= 2), PairSet::only(3));
        assert!(odd.filter(|pair| pair == 0).is_empty() && !odd.is_empty());
    }
}
