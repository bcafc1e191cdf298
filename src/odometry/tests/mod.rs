//! The whole tracker against simulated truth.
//!
//! The runs are small. With `RIGODOM_FULL_TESTS` set those that `docs/performance.md` reports take its sizes and seeds.

mod accuracy;
mod blur;
mod calibration;
mod consistency;
mod depth;
mod honesty;
mod inertial;
mod interface;
mod masks;
mod scene;
mod search;
mod steady_motion;
mod timing;
mod tracks;

use nalgebra::{Isometry3, Vector2, Vector3, Vector6};

use crate::geometry::se3::log;
use crate::image::{Frame, Shot, frame_set};
use crate::sim::{ImuSimulator, LensKind, Simulator, standard_path, standard_rig};
use crate::{
    Camera, Condition, DepthEncoding, DepthImage, Estimate, ImuSample, Motion, Odometry, Rig, Settings, State,
};

const INTERVAL_NS: i64 = 33_333_333;

fn full_or<T>(full: T, small: T) -> T {
    if std::env::var_os("RIGODOM_FULL_TESTS").is_some() { full } else { small }
}

fn rig(pairs: usize) -> Rig {
    standard_rig(pairs, [320, 240], LensKind::Pinhole).unwrap()
}

fn reported_rig(pairs: usize) -> Rig {
    standard_rig(pairs, full_or([640, 480], [320, 240]), LensKind::Pinhole).unwrap()
}

/// The rig with one camera rotated about its own axes.
fn with_rotation(rig: &Rig, index: usize, rotation: Vector3<f64>) -> Rig {
    rig.with_cameras(|other, camera| Camera {
        base_from_camera: camera.base_from_camera * Isometry3::rotation(f64::from(other == index) * rotation),
        ..camera.clone()
    })
}

/// The rig with the focal lengths of one camera multiplied.
fn with_lens_scaled(rig: &Rig, index: usize, factor: f64) -> Rig {
    let factors = |other| Vector2::repeat(if other == index { factor } else { 1.0 });
    rig.with_cameras(|other, camera| Camera {
        lens: camera.lens.adjusted(&factors(other), &Vector2::zeros()),
        ..camera.clone()
    })
}

fn still(_: f64) -> Isometry3<f64> {
    Isometry3::identity()
}

/// A tracker, a simulator, and all that they have said.
struct Drive {
    odometry: Odometry,
    simulator: Simulator,
    /// `world_from_base` at a time in seconds.
    path: fn(f64) -> Isometry3<f64>,
    /// Its samples run a little ahead of the frames, and are spoilt on their way.
    imu: Option<ImuSimulator>,
    spoil_imu: fn(&mut ImuSample),
    /// What the next frame set has beside its images. Depths are in metres.
    depths: Vec<Shot<Vec<f32>>>,
    masks: Vec<Shot>,
    /// Whether its images are said to be decoded video.
    is_video: bool,
    frame: i64,
    results: Vec<Outcome>,
}

struct Outcome {
    estimate: Estimate,
    truth: Isometry3<f64>,
    /// The true mean over the interval that ends here.
    twist: Vector6<f64>,
}

impl Outcome {
    fn motion(&self) -> &Motion {
        self.estimate.motion.as_ref().unwrap()
    }

    fn error_m(&self) -> f64 {
        (self.motion().odom_from_base.translation.vector - self.truth.translation.vector).norm()
    }

    /// On each axis, in sigmas.
    fn twist_error(&self) -> Vector6<f64> {
        (self.motion().twist - self.twist).component_div(&self.motion().twist_covariance.diagonal().map(f64::sqrt))
    }
}

impl Drive {
    fn new(pairs: usize, seed: u64) -> Self {
        Self::with(rig(pairs), &rig(pairs), &Settings::default(), seed)
    }

    fn reported(seed: u64) -> Self {
        Self::with(reported_rig(1), &reported_rig(1), &Settings::default(), seed)
    }

    /// The tracker is told of `stated`, and the images come from `real`.
    fn with(stated: Rig, real: &Rig, settings: &Settings, seed: u64) -> Self {
        let odometry = Odometry::new(stated, settings).unwrap();
        Self {
            odometry,
            simulator: Simulator::new(real, seed),
            path: standard_path,
            imu: None,
            spoil_imu: |_| (),
            depths: Vec::new(),
            masks: Vec::new(),
            is_video: false,
            frame: 0,
            results: Vec::new(),
        }
    }

    fn time_s(&self) -> f64 {
        (self.frame * INTERVAL_NS) as f64 * 1e-9
    }

    fn shots(&self) -> Vec<Shot> {
        let (path, time_s) = (self.path, self.time_s());
        self.simulator.shots_along(self.frame * INTERVAL_NS, |later_s| path(time_s + later_s))
    }

    fn feed(&mut self, shots: &[Shot]) -> &Outcome {
        let ahead_ns = shots[0].stamp_ns + INTERVAL_NS;
        for mut sample in self.imu.iter_mut().flat_map(|imu| imu.samples_until(ahead_ns, self.path)) {
            (self.spoil_imu)(&mut sample);
            self.odometry.push_imu(sample);
        }
        let (depths, masks) = (std::mem::take(&mut self.depths), std::mem::take(&mut self.masks));
        let mut set = frame_set(shots).unwrap();
        shots.iter().for_each(|shot| set.put(Frame { is_video: self.is_video, ..*set.frame(shot.camera).unwrap() }));
        for Shot { camera, stamp_ns, content } in &depths {
            let (&Camera { width, height, .. }, bytes) =
                (&self.odometry.rig().cameras()[*camera], bytemuck::cast_slice(content));
            let depth = DepthImage::new(bytes, width, height, 4 * width, DepthEncoding::F32, 1.0).unwrap();
            set.insert_depth(*camera, *stamp_ns, depth);
        }
        masks.iter().for_each(|mask| set.insert_mask(mask.camera, mask.content.view().unwrap()));
        let estimate = self.odometry.step(&set).unwrap();
        if let Some(motion) = &estimate.motion {
            for covariance in [motion.pose_covariance, motion.twist_covariance] {
                assert!(
                    covariance == covariance.transpose()
                        && covariance.cholesky().is_some()
                        && covariance.diagonal().min() >= 1e-9
                );
            }
        }
        let (truth, last) = ((self.path)(estimate.stamp_ns as f64 * 1e-9), self.results.last());
        let twist = last.map_or_else(Vector6::zeros, |last| {
            log(&last.truth.inv_mul(&truth)) / ((estimate.stamp_ns - last.estimate.stamp_ns) as f64 * 1e-9)
        });
        self.frame += 1;
        self.results.push(Outcome { estimate, truth, twist });
        self.last()
    }

    /// One pair's images alone, as if it were triggered apart from the others.
    fn feed_pair(&mut self, pair: usize, stamp_ns: i64) {
        let pose = (self.path)(stamp_ns as f64 * 1e-9);
        self.feed(&[0, 1].map(|side| self.simulator.shot(2 * pair + side, stamp_ns, &pose)));
    }

    /// Runs some frames, each of whose images `spoil` may change, and returns their outcomes.
    fn run_with(&mut self, frames: usize, mut spoil: impl FnMut(&Self, &mut Vec<Shot>)) -> &[Outcome] {
        for _ in 0..frames {
            let mut shots = self.shots();
            spoil(self, &mut shots);
            self.feed(&shots);
        }
        &self.results[self.results.len() - frames..]
    }

    fn run(&mut self, frames: usize) -> &[Outcome] {
        self.run_with(frames, |_, _| ())
    }

    fn last(&self) -> &Outcome {
        self.results.last().unwrap()
    }

    /// The root mean square of the positions' errors, with no alignment.
    fn rms_error_m(&self) -> f64 {
        (self.results.iter().map(|outcome| outcome.error_m().powi(2)).sum::<f64>() / self.results.len() as f64).sqrt()
    }

    #[track_caller]
    fn assert_within_m(&self, limit_m: f64) {
        let worst_m = self.results.iter().map(Outcome::error_m).fold(0.0, f64::max);
        assert!(worst_m < limit_m, "{worst_m} m off");
    }
}

/// Enough frames are called tracking to judge by, and under one in 200 of them have a twist that is five sigmas off.
#[track_caller]
fn assert_honest(outcomes: &[Outcome]) {
    const MIN_FRAMES: usize = 20;
    let tracking: Vec<_> = outcomes.iter().filter(|outcome| outcome.estimate.state == State::Tracking).collect();
    assert!(tracking.len() >= MIN_FRAMES, "only {} of {} frames are tracking", tracking.len(), outcomes.len());
    let errors = tracking.iter().map(|outcome| (outcome.estimate.stamp_ns / INTERVAL_NS, outcome.twist_error()));
    let wrong: Vec<_> = errors.filter(|(_, error)| error.amax() > 5.0).collect();
    assert!(200 * wrong.len() < tracking.len(), "confidently wrong: {wrong:.1?}");
}

/// A pair has a condition in each of some frames, none of which is called tracking.
#[track_caller]
fn assert_named(outcomes: &[Outcome], pair: usize, condition: Condition) {
    for Estimate { stamp_ns, state, pairs, .. } in outcomes.iter().map(|outcome| &outcome.estimate) {
        assert_eq!(
            (pairs[pair].condition, *state == State::Tracking),
            (condition, false),
            "frame {}",
            stamp_ns / INTERVAL_NS
        );
    }
}

#[track_caller]
fn assert_all(outcomes: &[Outcome], state: State) {
    for Estimate { stamp_ns, state: found, pairs, .. } in outcomes.iter().map(|outcome| &outcome.estimate) {
        assert_eq!(*found, state, "frame {}: {pairs:?}", stamp_ns / INTERVAL_NS);
    }
}
