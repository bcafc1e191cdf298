//! The pose of one keyframe in another, from their features: RANSAC over three rays, then a refit.

use nalgebra::{Isometry3, IsometryMatrix3, Matrix6, Point3, Vector6};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;

use super::matching::{Pairing, pairings};
use super::overlap::Overlap;
use super::residual::{Ray, Residual, rays_of};
use super::shape::{self, Shape};
use crate::estimator::Sight;
use crate::geometry::se3::retract;
use crate::geometry::three_rays::{self, SIDES, SeenPoint};
use crate::odometry::RelativePose;

/// Three pairings fit any pose, and chance adds a few.
const MIN_INLIERS: usize = 9;
/// Samples are drawn from this many of the most alike pairings, and judged by them.
const POOL: usize = 120;
/// Enough for a pool of which a sixth is right. Most fail the test of their triangles, which is cheap.
const MAX_SAMPLES: usize = 1000;
/// Drawing ends when this many samples should have been free of outliers. It is more than one, as three points are noisy.
const CLEAN_SAMPLES: f64 = 8.0;
/// 99% of a χ² with three degrees of freedom.
const INLIER_CHI2: f64 = 11.3;
/// The slack of each step of the refit. Samples are judged with the first.
const SLACKS: [f64; 6] = [4.0, 4.0, 2.0, 1.0, 1.0, 1.0];
/// A pairing that misses a rough pose by more than this, six times the widest gate, will not fit the refitted one.
const HOPELESS_CHI2: f64 = 36.0 * INLIER_CHI2;
/// A point can be in a sample if its distance is known to this share.
const SAMPLE_DISTANCE_SHARE: f64 = 0.25;
/// The errors of one keyframe's features are not independent: they share a calibration and a pose.
const CORRELATION: f64 = 4.0;

/// A keyframe that is being looked for in the map.
pub struct Query<'a> {
    pub sight: &'a Sight,
    rays: Vec<Ray>,
}

pub struct Registration {
    /// Of the query in the map's keyframe.
    pub pose: RelativePose,
    pub inliers: usize,
    pub overlap: Overlap,
    pub shape: Shape,
}

/// The two keyframes, and what looks alike in them.
struct Problem<'a> {
    queries: &'a [Ray],
    kept: Vec<Ray>,
    pairings: Vec<Pairing>,
}

/// A pairing whose distance both keyframes know. Each array has the map's keyframe first, and then the query.
struct Ranged<'a> {
    query: &'a Ray,
    points: [Point3<f64>; 2],
    /// Of those points, in m².
    variances: [f64; 2],
}

impl<'a> Query<'a> {
    pub fn new(sight: &'a Sight) -> Self {
        Self { sight, rays: rays_of(sight) }
    }

    /// The pose in a keyframe that the most features agree on.
    pub fn locate_in(&self, keyframe: &Sight) -> Option<Isometry3<f64>> {
        let problem = self.against(keyframe);
        Some(problem.refit(problem.consensus(None)?)?.0.a_from_b)
    }

    /// The same, with all that speaks for or against it. The `guess` is tried too.
    pub fn register(&self, keyframe: &Sight, guess: &Isometry3<f64>) -> Option<Registration> {
        let problem = self.against(keyframe);
        let (pose, inliers) = problem.refit(problem.consensus(Some(guess))?)?;
        let overlap = Overlap::new(self.sight, keyframe, &pose.a_from_b, &inliers);
        let shape = shape::compare(&self.rays, &problem.kept, &pose.a_from_b);
        Some(Registration { pose, inliers: inliers.len(), overlap, shape })
    }

    fn against(&self, keyframe: &Sight) -> Problem<'_> {
        let pairings = pairings(&self.sight.features, &keyframe.features);
        Problem { queries: &self.rays, kept: rays_of(keyframe), pairings }
    }
}

impl Problem<'_> {
    fn consensus(&self, guess: Option<&Isometry3<f64>>) -> Option<Isometry3<f64>> {
        let mut pool = self.most_alike_first(|pairing| pairing.is_best);
        pool.truncate(POOL);
        let ranged = Vec::from_iter(pool.iter().filter_map(|pairing| Ranged::new(self.rays(pairing))));
        let support = |keyframe_from_query: Isometry3<f64>| {
            let pose = nalgebra::convert(keyframe_from_query.inverse());
            (pool.iter().filter_map(|pairing| self.inlier(&pose, pairing, SLACKS[0])).count(), keyframe_from_query)
        };
        let (mut best, mut random) = (guess.copied().map(support).unwrap_or_default(), Pcg32::seed_from_u64(0));
        for drawn in (0..MAX_SAMPLES).take_while(|_| ranged.len() >= SIDES.len()) {
            if drawn as f64 * (best.0 as f64 / pool.len() as f64).powi(3) > CLEAN_SAMPLES {
                break;
            }
            // The lesser of two draws favours the more alike.
            let mut rank = || random.random_range(0..ranged.len() as u32) as usize;
            let mut draw = || &ranged[rank().min(rank())];
            if let Some(found) = solve([draw(), draw(), draw()]).map(support).filter(|found| found.0 > best.0) {
                best = found;
            }
        }
        (3 * best.0 >= 2 * MIN_INLIERS).then_some(best.1)
    }

    /// Gauss-Newton with Cauchy's loss. Each step chooses its inliers anew.
    fn refit(&self, mut keyframe_from_query: Isometry3<f64>) -> Option<(RelativePose, Vec<Pairing>)> {
        let (mut covariance, mut inliers) = (Matrix6::zeros(), Vec::new());
        let rough = nalgebra::convert(keyframe_from_query.inverse());
        let candidates = self.most_alike_first(|pairing| {
            self.residual(&rough, pairing, SLACKS[0]).is_some_and(|residual| residual.chi2() < HOPELESS_CHI2)
        });
        for slack in SLACKS {
            let pose = nalgebra::convert(keyframe_from_query.inverse());
            let (mut information, mut gradient) = (Matrix6::zeros(), Vector6::zeros());
            let (mut is_asked, mut is_taken) = (vec![false; self.queries.len()], vec![false; self.kept.len()]);
            inliers.clear();
            for pairing in &candidates {
                if is_asked[pairing.query] || is_taken[pairing.kept] {
                    continue;
                }
                let Some(residual) = self.inlier(&pose, pairing, slack) else { continue };
                (is_asked[pairing.query], is_taken[pairing.kept]) = (true, true);
                let by_pose = residual.by_pose(&self.queries[pairing.query]);
                let weighted =
                    by_pose.transpose() * residual.information() / (1.0 + 2.0 * residual.chi2() / INLIER_CHI2);
                information += weighted * by_pose;
                gradient += weighted * residual.error;
                inliers.push(*pairing);
            }
            covariance = information.cholesky()?.inverse();
            keyframe_from_query = retract(&keyframe_from_query, &-(covariance * gradient));
        }
        let pose = RelativePose { a_from_b: keyframe_from_query, covariance: CORRELATION * covariance };
        (inliers.len() >= MIN_INLIERS).then_some((pose, inliers))
    }

    fn most_alike_first(&self, is_wanted: impl Fn(&Pairing) -> bool) -> Vec<Pairing> {
        let mut wanted = Vec::from_iter(self.pairings.iter().copied().filter(is_wanted));
        wanted.sort_unstable();
        wanted
    }

    fn rays(&self, pairing: &Pairing) -> [&Ray; 2] {
        [&self.kept[pairing.kept], &self.queries[pairing.query]]
    }

    #[inline(always)]
    fn inlier(&self, query_from_keyframe: &IsometryMatrix3<f64>, pairing: &Pairing, slack: f64) -> Option<Residual> {
        self.residual(query_from_keyframe, pairing, slack).filter(|residual| residual.chi2() < INLIER_CHI2)
    }

    #[inline(always)]
    fn residual(&self, query_from_keyframe: &IsometryMatrix3<f64>, pairing: &Pairing, slack: f64) -> Option<Residual> {
        let [kept, query] = self.rays(pairing);
        Residual::new(query_from_keyframe, kept, query, slack)
    }
}

impl<'a> Ranged<'a> {
    fn new(rays @ [_, query]: [&'a Ray; 2]) -> Option<Self> {
        let has_distance = |ray: &Ray| ray.inverse_distance_sigma < SAMPLE_DISTANCE_SHARE * ray.inverse_distance;
        let variance = |ray: &Ray| {
            ((ray.inverse_distance_sigma / ray.inverse_distance).powi(2) + ray.sigma_rad.powi(2))
                / ray.inverse_distance.powi(2)
        };
        rays.into_iter().all(has_distance).then(|| Self {
            query,
            points: rays.map(|ray| ray.origin + ray.direction / ray.inverse_distance),
            variances: rays.map(variance),
        })
    }

    /// Whether both keyframes have the two as far apart, to two sigmas.
    #[inline(always)]
    fn is_as_far_from(&self, other: &Self) -> bool {
        let length_m = |side: usize| (self.points[side] - other.points[side]).norm();
        (length_m(0) - length_m(1)).powi(2) < 4.0 * self.variances.iter().chain(&other.variances).sum::<f64>()
    }
}

/// The query's pose from three pairings. `None` unless they make the same triangle in both keyframes.
#[inline(always)]
fn solve(sample: [&Ranged; 3]) -> Option<Isometry3<f64>> {
    let seen = SIDES.iter().all(|&[from, to]| sample[from].is_as_far_from(sample[to])).then(|| {
        sample.map(|&Ranged { query, points: [in_world, _], .. }| SeenPoint {
            in_world,
            origin: query.origin,
            direction: query.direction,
            distance_m: 1.0 / query.inverse_distance,
        })
    })?;
    Some(three_rays::rig_from_world(&seen)?.inverse())
}
