//! One filter over frame sets that all have samples, and how well it agrees with the images.

use nalgebra::{Isometry3, Matrix6, Vector6};
use tracing::{debug, trace_span};

use super::filter::{Filter, InertialStep};
use super::noise::LearntNoise;
use super::preintegration::mean_motion;
use super::recent::RecentSteps;
use super::samples::Span;
use super::state::{ACCEL_BIAS, GRAVITY, VELOCITY};
use super::steady::Stretch;
use super::{STANDARD_GRAVITY, seconds};
use crate::Imu;
use crate::geometry::se3::log;

/// The covariance of a visual step is twice that of a pose's own noise, and a little that stays.
const POSE_NOISE_SHARE: f64 = 0.4;
const WANDER_SHARE: f64 = 0.05;
/// A step that misses the filter's by more variances than this, on its six axes, is another motion.
const MAX_CHI2: f64 = 60.0;
/// The share of the frames that do so is a mean over this time, or over this many frames, and may be this large.
const DISAGREEMENT_S: f64 = 1.0;
const MIN_DISAGREEMENT_FRAMES: f64 = 10.0;
const MAX_DISAGREEMENT: f64 = 0.4;
/// An object that has contested the pose may take it over soon after, when too little of the world is left to object.
const CONTEST_MEMORY_NS: i64 = 500_000_000;
/// No data sheet allows an accelerometer more bias than this, in m/s².
const MAX_ACCEL_BIAS: f64 = 2.0;
/// One sigma of the acceleration, in m/s², that tilts gravity by a degree.
const MAX_TILT_ACCELERATION: f64 = STANDARD_GRAVITY * 1f64.to_radians();
/// After this long a rough direction of gravity is better than none, for which an aligned odom would stop waiting.
const MAX_GRAVITY_SEARCH_NS: i64 = 1_500_000_000;

/// The step from the anchor that is published.
pub enum Fused {
    /// The images' own stands.
    Images,
    Both(Isometry3<f64>),
    /// The images have followed something that moves.
    Imu(Isometry3<f64>),
}

/// What the images measured, from the anchor.
pub struct VisualStep<'a> {
    pub motion: &'a Isometry3<f64>,
    pub covariance: &'a Matrix6<f64>,
    /// Whether it may be the motion of something other than the world, as many landmarks disagree or are gone.
    pub is_contested: bool,
    pub duration_s: f64,
}

pub struct Run {
    pub filter: Filter,
    pub started_ns: i64,
    pub measured_ns: i64,
    /// The filter's pose at the anchor's frame set, which the anchor is the images' idea of.
    anchor_from_fused: Isometry3<f64>,
    /// The readings up to the current frame set, until the filter is carried through them.
    pub pending: Option<Span>,
    /// To the current frame set. The readings are dropped if the images contradict them.
    pub step: Option<InertialStep>,
    pub span: Option<Span>,
    pub recent: RecentSteps,
    stretch: Stretch,
    /// Whether the images have told gravity from the acceleration, or have had their time for that.
    pub has_found_gravity: bool,
    /// In a row, up to now.
    pub agreeing_frames: u32,
    disagreement: f64,
    /// Whether it has yet to agree with the present landmarks, which may then all lie on something that moves.
    doubts_landmarks: bool,
    contested_until_ns: i64,
}

impl Run {
    pub fn new(filter: Filter, stamp_ns: i64) -> Self {
        Self {
            stretch: Stretch::new(&filter),
            filter,
            started_ns: stamp_ns,
            measured_ns: stamp_ns,
            anchor_from_fused: Isometry3::identity(),
            pending: None,
            step: None,
            span: None,
            recent: RecentSteps::default(),
            has_found_gravity: false,
            agreeing_frames: 0,
            disagreement: 0.0,
            doubts_landmarks: false,
            contested_until_ns: stamp_ns,
        }
    }

    /// The pose from the anchor that the filter will have once it is propagated.
    pub fn predicted(&self, imu: &Imu) -> Isometry3<f64> {
        let Filter { anchor_from_base, state, .. } = &self.filter;
        self.pending.as_ref().map_or(*anchor_from_base, |span| anchor_from_base * mean_motion(span, state, imu))
    }

    pub fn propagate(&mut self, imu: &Imu) {
        let Some(span) = self.pending.take() else { return };
        let _span = trace_span!("propagate").entered();
        self.recent.add(self.step.insert(self.filter.propagate(&span, imu)));
        self.stretch.add(&span, imu.noise.gyro_noise_density, &self.filter);
        self.span = Some(span);
    }

    /// Takes the images' step, whose end becomes the anchor. Where the two disagree the images win, unless they are in
    /// doubt, it is they that have jumped, and the IMU has been alone for under `max_alone_s`.
    pub fn measure(&mut self, visual: &VisualStep, stamp_ns: i64, max_alone_s: f64, noise: &mut LearntNoise) -> Fused {
        let (filter, pose_noise) = (&mut self.filter, POSE_NOISE_SHARE * visual.covariance);
        filter.doubt_pose(&(WANDER_SHARE * visual.covariance));
        let mut innovation = filter.innovation(visual.motion, &pose_noise);
        let agrees = innovation.chi2() < MAX_CHI2;
        self.span = self.span.take().filter(|_| agrees);
        let jump = |twist: Vector6<f64>| (twist - self.recent.earlier_twist()).norm();
        let have_jumped =
            || self.step.as_ref().is_some_and(|own| jump(own.twist()) < jump(log(visual.motion) / visual.duration_s));
        if visual.is_contested {
            self.contested_until_ns = stamp_ns + CONTEST_MEMORY_NS;
        }
        let is_in_doubt = stamp_ns < self.contested_until_ns || self.doubts_landmarks;
        if !agrees && is_in_doubt && seconds(stamp_ns - self.measured_ns) < max_alone_s && have_jumped() {
            let motion = self.anchor_from_fused.inv_mul(&filter.anchor_from_base);
            self.anchor();
            return Fused::Imu(motion);
        }

        self.doubts_landmarks = false;
        let noisier = noise.learn(&innovation);
        let interval_s = seconds(stamp_ns - std::mem::replace(&mut self.measured_ns, stamp_ns));
        if !agrees {
            debug!("the IMU misses the images by {:.0} variances", innovation.chi2());
            let error = innovation.error;
            filter.doubt_pose(&(error * error.transpose()));
            filter.doubt(VELOCITY, error.xyz().norm() / interval_s);
            filter.doubt(GRAVITY, error.fixed_rows::<3>(3).norm() * STANDARD_GRAVITY);
            innovation = filter.innovation(visual.motion, &pose_noise);
        }
        filter.update(&innovation);
        self.stretch.hold_calibration(filter);
        self.has_found_gravity = self.has_found_gravity
            || stamp_ns - self.started_ns >= MAX_GRAVITY_SEARCH_NS
            || filter.acceleration_variance() < MAX_TILT_ACCELERATION.powi(2);
        if noisier > 1.0 {
            filter.doubt_gyro(noisier);
        }
        self.agreeing_frames = if agrees { self.agreeing_frames.saturating_add(1) } else { 0 };
        let share = (interval_s / DISAGREEMENT_S).min(1.0 / MIN_DISAGREEMENT_FRAMES);
        self.disagreement += share * (f64::from(!agrees) - self.disagreement);

        let fused = self.anchor_from_fused.inv_mul(&filter.anchor_from_base);
        self.anchor_from_fused = visual.motion.inv_mul(&filter.anchor_from_base);
        filter.anchor_from_base = self.anchor_from_fused;
        if agrees { Fused::Both(fused) } else { Fused::Images }
    }

    /// Takes the filter's pose for the anchor.
    pub fn anchor(&mut self) {
        self.filter.anchor();
        (self.anchor_from_fused, self.doubts_landmarks) = (Isometry3::identity(), true);
    }

    /// Whether it keeps missing the images, or follows them only by a state that no sensor has.
    pub fn has_failed(&self) -> bool {
        let is_plausible = self.filter.state.triple(ACCEL_BIAS).norm() < MAX_ACCEL_BIAS;
        self.disagreement > MAX_DISAGREEMENT || !is_plausible
    }
}
