//! The IMU's part in each frame set, and whether it may have one.
//!
//! The filter runs whenever there are samples. Nothing of it is used until it has agreed with the images for a while.

use nalgebra::{Isometry3, Matrix6, SVector, Vector3, Vector6};
use tracing::debug;

use super::check::{self, Check, Turn, Verdict};
use super::filter::{Filter, InertialStep};
use super::noise::LearntNoise;
use super::samples::{ImuSample, Samples, Span};
use super::state::{ACCEL_BIAS, GRAVITY, GYRO_BIAS, GYRO_SCALE, InertialState, MOUNT, TIME_OFFSET, VELOCITY};
use super::{ImuCondition, ImuStatus, seconds};
use crate::Imu;

/// One sigma of each unknown before any image. The biases are those of a consumer's sensor that was never calibrated.
const VELOCITY_SIGMA: f64 = 1.0;
const GYRO_BIAS_SIGMA: f64 = 0.1;
const ACCEL_BIAS_SIGMA: f64 = 0.1;
/// The first reading takes the acceleration for gravity.
const GRAVITY_SIGMA: f64 = 4.0;
const MOUNT_SIGMA: f64 = 2f64.to_radians();
const GYRO_SCALE_SIGMA: f64 = 0.005;
const TIME_OFFSET_SIGMA: f64 = 0.01;
/// What is held has this share of its sigma.
const HELD_SHARE: f64 = 1e-4;

/// The covariance of a visual step is twice that of a pose's own noise, and a little that stays.
const POSE_NOISE_SHARE: f64 = 0.4;
const WANDER_SHARE: f64 = 0.05;
/// A step that misses the filter's by more variances than this, on its six axes, is another motion.
const MAX_CHI2: f64 = 60.0;
/// A filter guesses the next pose once so many frames in a row have agreed with it.
const GUESSING_FRAMES: u32 = 3;
/// Its gravity is good to about a degree after this time.
const START_NS: i64 = 500_000_000;
/// The share of the frames that disagree is a mean over this time. The IMU leaves at the first share, and joins at the second.
const DISAGREEMENT_S: f64 = 1.0;
const LEAVING_SHARE: f64 = 0.4;
const JOINING_SHARE: f64 = 0.1;
/// After this long without a measured step the filter has drifted too far to be led back.
const MAX_UNMEASURED_NS: i64 = 30_000_000_000;
/// The window's corrections stand for about this much travel.
const CORRECTED_S: f64 = 0.5;

/// What the images measured, from the anchor.
pub struct VisualStep<'a> {
    pub motion: &'a Isometry3<f64>,
    pub covariance: &'a Matrix6<f64>,
    /// Whether it may be the motion of something other than the world.
    pub is_contested: bool,
}

/// What the window needs of a frame set with a fused IMU.
#[derive(Clone)]
pub struct InertialFrame {
    /// As stated, but for its noise.
    pub imu: Imu,
    pub state: InertialState,
    pub sigmas: InertialState,
    /// Since the previous frame set, unless the images have contradicted it.
    pub span: Option<Span>,
}

pub struct Fusion {
    /// `None` until the rig has one.
    given: Option<Imu>,
    holds_calibration: bool,
    samples: Samples,
    /// Of the current frame set, and of the anchor.
    stamp_ns: i64,
    anchor_ns: i64,
    /// The state and its sigmas, from which the next filter starts.
    known: (InertialState, InertialState),
    run: Option<Run>,
    noise: LearntNoise,
    check: Check,
    is_verdict_due: bool,
    /// `None` before the check has seen enough. A fault stands until a motion that would show it does not.
    soundness: Option<Result<(), ImuCondition>>,
}

/// A filter, over frame sets that all have samples.
struct Run {
    filter: Filter,
    started_ns: i64,
    measured_ns: i64,
    /// The filter's pose at the anchor's frame set, which the anchor is the images' idea of.
    anchor_from_fused: Isometry3<f64>,
    /// To the current frame set.
    step: Option<InertialStep>,
    span: Option<Span>,
    agreeing_frames: u32,
    disagreement: f64,
    is_contradicted: bool,
}

impl Fusion {
    pub fn new(given: Option<Imu>, holds_calibration: bool) -> Self {
        Self {
            given,
            holds_calibration,
            samples: Samples::default(),
            stamp_ns: 0,
            anchor_ns: 0,
            known: (InertialState::default(), first_sigmas(holds_calibration)),
            run: None,
            noise: LearntNoise::default(),
            check: Check::default(),
            is_verdict_due: false,
            soundness: None,
        }
    }

    /// Another IMU starts from nothing but the samples.
    pub fn set_imu(&mut self, given: Option<Imu>) {
        if given != self.given {
            let Self { stamp_ns, anchor_ns, .. } = *self;
            let samples = std::mem::take(&mut self.samples);
            *self = Self { samples, stamp_ns, anchor_ns, ..Self::new(given, self.holds_calibration) };
        }
    }

    pub fn push(&mut self, sample: ImuSample) {
        self.samples.push(sample);
    }

    /// Whether the samples that a frame set with this stamp needs have all come, or are missing for good.
    pub fn has_samples_for(&self, stamp_ns: i64) -> bool {
        self.samples.reach(self.on_its_clock(stamp_ns))
    }

    /// Forgets the motion, and keeps what was learnt about the sensor.
    pub fn interrupt(&mut self) {
        self.stop();
        self.check = Check::default();
    }

    fn stop(&mut self) {
        if let Some(run) = self.run.take().filter(|run| self.is_trusted(run)) {
            self.known = (run.filter.state, run.filter.sigmas());
        }
    }

    fn state(&self) -> &InertialState {
        self.run.as_ref().map_or(&self.known.0, |run| &run.filter.state)
    }

    /// With its mount and its time offset as estimated. A filter that is not trusted has no say in them.
    pub fn refined(&self) -> Option<Imu> {
        Some(self.trusted().map_or(&self.known.0, |run| &run.filter.state).applied_to(self.given.as_ref()?))
    }

    /// As stated, but for its noise.
    fn noisy(&self) -> Option<Imu> {
        self.given.map(|given| Imu { noise: self.noise.applied_to(&given.noise), ..given })
    }

    fn offset_ns(&self) -> i64 {
        (self.given.map_or(0.0, |given| self.state().applied_to(&given).time_offset_s) * 1e9) as i64
    }

    fn on_its_clock(&self, stamp_ns: i64) -> i64 {
        stamp_ns.saturating_add(self.offset_ns())
    }

    /// Carries the filter to a frame set.
    pub fn advance(&mut self, stamp_ns: i64) {
        let (from_ns, to_ns) = (self.on_its_clock(self.stamp_ns), self.on_its_clock(stamp_ns));
        self.stamp_ns = stamp_ns;
        let is_running = self.run.as_ref().is_some_and(|run| stamp_ns - run.measured_ns < MAX_UNMEASURED_NS);
        let span = is_running.then(|| self.samples.span(from_ns, to_ns)).flatten();
        match (self.noisy(), &mut self.run, span) {
            (Some(imu), Some(run), Some(span)) => {
                (run.step, run.span) = (Some(run.filter.propagate(&span, &imu)), Some(span));
            }
            _ => self.stop(),
        }
        self.samples.advance(to_ns, check::MEMORY_NS + 4 * check::MAX_SEARCH_NS);
    }

    /// The pose from the anchor, if the filter has lately been right about it.
    pub fn guess(&self) -> Option<Isometry3<f64>> {
        let run = self.run.as_ref().filter(|_| !matches!(self.soundness, Some(Err(_))))?;
        (self.is_trusted(run) || run.agreeing_frames >= GUESSING_FRAMES).then_some(run.filter.anchor_from_base)
    }

    /// The step to the current frame set, if the IMU is fused.
    pub fn step(&self) -> Option<&InertialStep> {
        self.trusted()?.step.as_ref()
    }

    /// Takes the images' step to the current frame set, which becomes the anchor. Returns the step by both, if fused.
    pub fn measure(&mut self, visual: &VisualStep) -> Option<Isometry3<f64>> {
        let (from_ns, to_ns) = (std::mem::replace(&mut self.anchor_ns, self.stamp_ns), self.stamp_ns);
        let (given, interval_s) = (self.given?, seconds(to_ns.saturating_sub(from_ns)));
        if !visual.is_contested && interval_s < seconds(check::MAX_SEARCH_NS) {
            let variance = visual.covariance.fixed_view::<3, 3>(3, 3).trace();
            self.is_verdict_due = self.check.add(Turn { from_ns, to_ns, rotation: visual.motion.rotation, variance });
        }
        let is_trusted = self.trusted().is_some();
        let Some(run) = &mut self.run else {
            self.start(&(visual.motion.rotation.inverse() * visual.motion.translation.vector / interval_s));
            return None;
        };

        let noise = POSE_NOISE_SHARE * visual.covariance;
        run.filter.doubt_pose(&(WANDER_SHARE * visual.covariance));
        let innovation = run.filter.innovation(visual.motion, &noise);
        let agrees = innovation.chi2() < MAX_CHI2;
        run.span = run.span.take().filter(|_| agrees);
        if !agrees && is_trusted && visual.is_contested {
            // The images have slipped with something that moves, and the next step is measured from where they are.
            run.filter.anchor_from_base =
                std::mem::take(&mut run.anchor_from_fused).inv_mul(&run.filter.anchor_from_base);
            return Some(std::mem::take(&mut run.filter.anchor_from_base));
        }
        self.noise.learn(&innovation, &given.noise);
        if agrees {
            run.filter.update(&innovation);
        } else {
            debug!("the IMU misses the images by {:.0} variances", innovation.chi2());
            let error = innovation.error;
            run.filter.doubt_pose(&(error * error.transpose()));
            run.filter.doubt(VELOCITY, error.xyz().norm() / interval_s);
            run.filter.doubt(GRAVITY, error.fixed_rows::<3>(3).norm() * super::STANDARD_GRAVITY);
            run.filter.update(&run.filter.innovation(visual.motion, &noise));
        }
        run.note_agreement(agrees, to_ns);

        let fused = run.anchor_from_fused.inv_mul(&run.filter.anchor_from_base);
        run.anchor_from_fused = visual.motion.inv_mul(&run.filter.anchor_from_base);
        run.filter.anchor_from_base = run.anchor_from_fused;
        (is_trusted && agrees).then_some(fused)
    }

    /// Starts a filter at the current frame set, if there is a sample for it. `velocity` is the base's.
    fn start(&mut self, velocity: &Vector3<f64>) {
        let (Some(imu), Some(reading)) = (self.refined(), self.samples.reading_at(self.on_its_clock(self.stamp_ns)))
        else {
            return;
        };
        let ((mut state, mut sigmas), first) = (self.known, first_sigmas(self.holds_calibration));
        state.set_triple(VELOCITY, velocity);
        state.set_triple(GRAVITY, &-(imu.base_from_imu.rotation * state.corrected(&reading.gyro, &reading.accel).1));
        // The biases may have wandered for any time.
        sigmas.0.fixed_rows_mut::<MOUNT>(0).copy_from(&first.0.fixed_rows::<MOUNT>(0));
        self.run = Some(Run {
            filter: Filter::new(state, &sigmas),
            started_ns: self.stamp_ns,
            measured_ns: self.stamp_ns,
            anchor_from_fused: Isometry3::identity(),
            step: None,
            span: None,
            agreeing_frames: 0,
            disagreement: 0.0,
            is_contradicted: false,
        });
    }

    /// Says that the next step will be measured from the current frame set, whose pose the images do not know.
    pub fn anchor(&mut self) {
        self.anchor_ns = self.stamp_ns;
        if let Some(run) = &mut self.run {
            run.filter.anchor();
            run.anchor_from_fused = Isometry3::identity();
        }
    }

    /// Says that the window has moved the pose, and so that the images' last steps were off, all in one direction.
    pub fn note_correction(&mut self, correction: &Isometry3<f64>) {
        if let Some(run) = &mut self.run {
            run.filter.doubt(VELOCITY, correction.translation.vector.norm() / CORRECTED_S);
        }
    }

    /// Checks the samples against the images, if that is due. The pose need not wait for it.
    pub fn review(&mut self) {
        let is_due = std::mem::take(&mut self.is_verdict_due);
        let Some(imu) = self.refined().filter(|_| is_due) else { return };
        let was_faulty = matches!(self.soundness, Some(Err(_)));
        match self.check.verdict(&self.samples, &imu, !self.holds_calibration) {
            Verdict::Open => {}
            Verdict::Plausible if was_faulty => {}
            Verdict::Proven if was_faulty => self.begin_again(0.0),
            Verdict::Proven | Verdict::Plausible => self.soundness = Some(Ok(())),
            Verdict::Shifted(by_s) => {
                self.stop();
                self.begin_again(by_s);
            }
            Verdict::Faulty(condition) => self.soundness = Some(Err(condition)),
        }
    }

    /// Forgets all but the time offset, and adds to that. The check has just accepted the IMU so.
    fn begin_again(&mut self, shift_s: f64) {
        let mut state = InertialState::default();
        state.0[TIME_OFFSET] = self.known.0.0[TIME_OFFSET] + shift_s;
        debug!("the IMU starts again, with {:.0} ms added to its stated time offset", 1e3 * state.0[TIME_OFFSET]);
        (self.run, self.known) = (None, (state, first_sigmas(self.holds_calibration)));
        (self.noise, self.soundness) = (LearntNoise::default(), Some(Ok(())));
    }

    fn is_trusted(&self, run: &Run) -> bool {
        self.soundness == Some(Ok(())) && !run.is_contradicted && run.measured_ns - run.started_ns >= START_NS
    }

    fn trusted(&self) -> Option<&Run> {
        self.run.as_ref().filter(|run| self.is_trusted(run))
    }

    /// Against gravity in base axes, if the IMU is fused.
    pub fn up(&self) -> Option<Vector3<f64>> {
        (-self.trusted()?.filter.state.triple(GRAVITY)).try_normalize(0.0)
    }

    /// `None` unless the IMU is fused.
    pub fn frame(&self) -> Option<InertialFrame> {
        let Run { filter, span, .. } = self.trusted()?;
        Some(InertialFrame { imu: self.noisy()?, state: filter.state, sigmas: filter.sigmas(), span: span.clone() })
    }

    /// From the current frame set to a sample's stamp: the step, and the twist there with its covariance.
    pub fn look_ahead(&self, sample_ns: i64) -> Option<(InertialStep, Vector6<f64>, Matrix6<f64>)> {
        let (mut filter, imu, from_ns) =
            (self.trusted()?.filter.clone(), self.noisy()?, self.on_its_clock(self.stamp_ns));
        let span = self.samples.span(from_ns, sample_ns).filter(|_| sample_ns > from_ns)?;
        let step = filter.propagate(&span, &imu);
        let sample = self.samples.sample_until(sample_ns)?;
        let interval_ns = sample.stamp_ns - self.samples.sample_until(sample.stamp_ns - 1)?.stamp_ns;
        let (twist, covariance) = filter.twist(sample, &imu, seconds(interval_ns));
        Some((step, twist, covariance))
    }

    /// The instant of a sample's stamp on the cameras' clock.
    pub fn on_cameras_clock(&self, sample_ns: i64) -> i64 {
        sample_ns.saturating_sub(self.offset_ns())
    }

    pub fn status(&self) -> ImuStatus {
        let condition = match (&self.run, self.soundness) {
            _ if self.given.is_none() => ImuCondition::Unplaced,
            _ if self.samples.reading_at(self.on_its_clock(self.stamp_ns)).is_none() => ImuCondition::Silent,
            (_, Some(Err(fault))) => fault,
            (Some(run), _) if self.is_trusted(run) => ImuCondition::Fused,
            // Until the check has had its time, the gyro is as likely the cause.
            (Some(run), Some(Ok(()))) if run.is_contradicted && run.measured_ns - run.started_ns > check::MEMORY_NS => {
                ImuCondition::AccelerometerDisagrees
            }
            _ => ImuCondition::Starting,
        };
        let (state, [gyro_noise_factor, accel_noise_factor]) =
            (self.trusted().map_or(&self.known.0, |run| &run.filter.state), self.noise.factors());
        ImuStatus {
            condition,
            up: self.up(),
            time_offset_s: self.refined().map_or(0.0, |imu| imu.time_offset_s),
            gyro_bias: state.triple(GYRO_BIAS),
            accel_bias: state.triple(ACCEL_BIAS),
            gyro_noise_factor,
            accel_noise_factor,
            counts: self.samples.counts,
        }
    }
}

impl Run {
    fn note_agreement(&mut self, agrees: bool, stamp_ns: i64) {
        let share = (seconds(stamp_ns - self.measured_ns) / DISAGREEMENT_S).min(JOINING_SHARE);
        self.measured_ns = stamp_ns;
        self.agreeing_frames = if agrees { self.agreeing_frames.saturating_add(1) } else { 0 };
        self.disagreement += share * (f64::from(!agrees) - self.disagreement);
        self.is_contradicted = self.disagreement > if self.is_contradicted { JOINING_SHARE } else { LEAVING_SHARE };
    }
}

fn first_sigmas(holds_calibration: bool) -> InertialState {
    let (mut sigmas, share) = (InertialState(SVector::zeros()), if holds_calibration { HELD_SHARE } else { 1.0 });
    let triples = [
        (VELOCITY, VELOCITY_SIGMA),
        (GYRO_BIAS, GYRO_BIAS_SIGMA),
        (ACCEL_BIAS, ACCEL_BIAS_SIGMA),
        (GRAVITY, GRAVITY_SIGMA),
        (MOUNT, share * MOUNT_SIGMA),
    ];
    triples.into_iter().for_each(|(first, sigma)| sigmas.set_triple(first, &Vector3::repeat(sigma)));
    (sigmas.0[GYRO_SCALE], sigmas.0[TIME_OFFSET]) = (GYRO_SCALE_SIGMA, share * TIME_OFFSET_SIGMA);
    sigmas
}
