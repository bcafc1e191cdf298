//! A search among a few values that takes no branch for each, as chance decides which of them are found.

/// The places of those that pass a test, from the first on.
pub struct SetBits(u32);

impl SetBits {
    #[inline(always)]
    pub fn of<T, const N: usize>(values: &[T; N], passes: impl Fn(&T) -> bool) -> Self {
        const { assert!(N <= u32::BITS as usize) };
        let mut mask = 0;
        for (place, value) in values.iter().enumerate() {
            mask |= u32::from(passes(value)) << place;
        }
        Self(mask)
    }
}

impl Iterator for SetBits {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let place = std::num::NonZero::new(self.0)?.trailing_zeros();
        self.0 &= self.0 - 1;
        Some(place as usize)
    }
}
