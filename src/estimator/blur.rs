//! Motion blur: the streaks that make a patch and an image alike: `docs/maths.md#motion-blur`.

use nalgebra::{Matrix2, Vector2};

use crate::frontend::work::{Query, Streak};
use crate::geometry::product::times;

/// A shorter streak blurs less than a sharp lens does.
const MIN_STREAK_PX: f64 = 1.5;

/// What a patch and an image each lack of the other's blur, for a second of exposure. Each is in its own pixels.
#[derive(Clone, Copy)]
pub struct BlurRates {
    of_patch: Vector2<f64>,
    of_image: Vector2<f64>,
}

impl BlurRates {
    /// From the landmark's velocity in each, and the warp from the image to the patch. With both velocities in the
    /// patch, the rates are the roots of the positive and of the negative part of `u uᵀ - u₀ u₀ᵀ`.
    #[inline]
    pub fn new(in_reference: &Vector2<f64>, in_image: &Vector2<f64>, warp: &Matrix2<f64>) -> Option<Self> {
        let (now, then) = (times(warp, in_image), in_reference);
        let difference = times(&now, &now.transpose()) - times(then, &then.transpose());
        let (mean, half_gap) = (difference.trace() / 2.0, (difference.m11 - difference.m22) / 2.0);
        let spread = (half_gap * half_gap + difference.m12 * difference.m12).sqrt();
        let axis = match half_gap > 0.0 {
            true => Vector2::new(spread + half_gap, difference.m12),
            false => Vector2::new(difference.m12, spread - half_gap),
        };
        let axis = axis.try_normalize(0.0)?;
        Some(Self {
            of_patch: (spread + mean).max(0.0).sqrt() * axis,
            of_image: (spread - mean).max(0.0).sqrt() * times(&warp.try_inverse()?, &Vector2::new(-axis.y, axis.x)),
        })
    }

    pub fn squared_norm(&self) -> f64 {
        self.of_patch.norm_squared() + self.of_image.norm_squared()
    }

    #[inline]
    pub fn applied_to(&self, query: Query, exposure_s: f64) -> Query {
        let streak = |rate: Vector2<f64>| -> Streak {
            let streak = rate * exposure_s;
            let is_seen = streak.norm_squared() >= MIN_STREAK_PX * MIN_STREAK_PX;
            if is_seen { [streak.x, streak.y].map(|length| (length + 0.5f64.copysign(length)) as i8) } else { [0; 2] }
        };
        Query { patch_streak: streak(self.of_patch), image_streak: streak(self.of_image), ..query }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_and_an_image_have_the_same_spread_once_each_has_its_streak() {
        let (warp, then) = (Matrix2::new(1.2, 0.3, -0.2, 0.9), Vector2::new(500.0, -200.0));
        let spread = |velocity: Vector2<f64>| velocity * velocity.transpose();
        for now in [[0.0, 0.0], [900.0, 100.0], [-50.0, 700.0], [0.0, -30.0]].map(Vector2::from) {
            let BlurRates { of_patch, of_image } = BlurRates::new(&then, &now, &warp).unwrap();
            let difference = spread(then) + spread(of_patch) - spread(warp * now) - spread(warp * of_image);
            assert!(difference.norm() < 1e-6, "{now}: {difference}");
        }
        // A steady motion, or its reverse, leaves the same blur in both.
        let rates = BlurRates::new(&then, &(-1.001 * warp.try_inverse().unwrap() * then), &warp).unwrap();
        assert!(!rates.applied_to(Query::default(), 0.02).is_blurred());
    }
}
