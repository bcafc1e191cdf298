//! The IMU's part in each frame set, and whether it may have one.
//!
//! A filter runs whenever there are samples. Nothing of it is used until it has agreed with the images for a while.

use nalgebra::{Isometry3, Matrix6, Vector3, Vector6};

use super::check::{self, Turn};
use super::filter::{Filter, InertialStep};
use super::noise::LearntNoise;
use super::run::{Fused, Run, VisualStep};
use super::samples::{ImuSample, MAX_STAMP_NS, Samples, Span};
use super::state::{ACCEL_BIAS, Belief, GRAVITY, GYRO_BIAS, InertialState, TIME_OFFSET, VELOCITY};
use super::trust::{PROBATION_NS, START_NS, Trust};
use super::{ImuCondition, ImuStatus, STANDARD_GRAVITY, seconds};
use crate::Imu;

/// A filter that is not yet trusted guesses the next pose once so many frames in a row have agreed with it.
const GUESSING_FRAMES: u32 = 3;
/// After this long without a measured step the filter has drifted too far to be led back.
const MAX_UNMEASURED_NS: i64 = 30_000_000_000;
/// Bounds the stamps that a filter which has gone astray asks for.
const MAX_LEARNT_OFFSET_S: f64 = 1e3;
/// Chance does not add this much to the angle of a mount.
const SIGNIFICANT_SIGMAS: f64 = 3.0;
/// The window's corrections stand for about this much travel.
const CORRECTED_S: f64 = 0.5;

/// What the window needs of a frame set with a fused IMU.
#[derive(Clone)]
pub struct InertialFrame {
    /// As stated, but for its noise.
    pub imu: Imu,
    /// Counts the filters. Between two of them the IMU, or the rig's attitude, may have become another.
    pub filter: u64,
    pub belief: Belief,
    /// Since the previous frame set, unless the images have contradicted it.
    pub span: Option<Span>,
}

pub struct Fusion {
    holds_calibration: bool,
    samples: Samples,
    /// Of the first frame set since the start or an interruption, of the current one, and of the anchor.
    first_ns: Option<i64>,
    stamp_ns: i64,
    anchor_ns: i64,
    /// `None` until the rig has an IMU.
    sensor: Option<Sensor>,
    filters: u64,
    /// A copy of the filter, from the current frame set on to this sample's stamp.
    ahead: Option<(Filter, i64)>,
}

/// All that is known of one IMU.
struct Sensor {
    given: Imu,
    /// As of the last filter that was trusted.
    known: Belief,
    noise: LearntNoise,
    trust: Trust,
    run: Option<Run>,
}

impl Sensor {
    fn new(given: Imu, holds_calibration: bool) -> Self {
        let (known, noise) = (Belief::at_start(holds_calibration), LearntNoise::new(given.noise));
        Self { given, known, noise, trust: Trust::default(), run: None }
    }

    fn trusted(&self) -> Option<&Run> {
        self.run.as_ref().filter(|run| self.trust.accepts(run.measured_ns - run.started_ns))
    }

    /// A filter that is not trusted has no say in it.
    fn state(&self) -> &InertialState {
        self.trusted().map_or(&self.known.state, |run| &run.filter.state)
    }

    /// As stated, but for its noise.
    fn noisy(&self) -> Imu {
        Imu { noise: self.noise.get(), ..self.given }
    }

    fn stop(&mut self) {
        self.known = self.trusted().map_or(self.known, |run| run.filter.belief());
        self.run = None;
    }
}

impl Fusion {
    pub fn new(given: Option<Imu>, holds_calibration: bool) -> Self {
        let sensor = given.map(|given| Sensor::new(given, holds_calibration));
        Self {
            holds_calibration,
            samples: Samples::default(),
            first_ns: None,
            stamp_ns: 0,
            anchor_ns: 0,
            sensor,
            filters: 0,
            ahead: None,
        }
    }

    /// Another IMU starts from nothing but the samples.
    pub fn set_imu(&mut self, given: Option<Imu>) {
        if given != self.sensor.as_ref().map(|sensor| sensor.given) {
            self.sensor = given.map(|given| Sensor::new(given, self.holds_calibration));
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
        self.first_ns = None;
        if let Some(sensor) = &mut self.sensor {
            sensor.stop();
            sensor.trust.forget_turns();
        }
    }

    /// With its mount and its time offset as estimated.
    pub fn refined(&self) -> Option<Imu> {
        self.sensor.as_ref().map(|sensor| sensor.state().applied_to(&sensor.given))
    }

    /// The angle between the stated mount and the true one, once it is beyond doubt that it is over `min_rad`.
    pub fn mount_correction_rad(&self, min_rad: f64) -> Option<f64> {
        let run = self.trusted().filter(|run| run.measured_ns - run.started_ns >= PROBATION_NS)?;
        let (angle_rad, sigma_rad) = run.filter.mount_correction_rad();
        (angle_rad - SIGNIFICANT_SIGMAS * sigma_rad > min_rad).then_some(angle_rad)
    }

    /// The running filter's own, trusted or not, as its spans must be cut by it.
    fn offset_ns(&self) -> i64 {
        let Some(Sensor { given, known, run, .. }) = &self.sensor else { return 0 };
        let state = run.as_ref().map_or(&known.state, |run| &run.filter.state);
        ((given.time_offset_s + state.0[TIME_OFFSET].clamp(-MAX_LEARNT_OFFSET_S, MAX_LEARNT_OFFSET_S)) * 1e9) as i64
    }

    fn on_its_clock(&self, stamp_ns: i64) -> i64 {
        stamp_ns.saturating_add(self.offset_ns())
    }

    /// The instant of a sample's stamp on the cameras' clock.
    pub fn on_cameras_clock(&self, sample_ns: i64) -> i64 {
        sample_ns.saturating_sub(self.offset_ns())
    }

    /// Takes the samples up to a frame set. Only [`guess`](Self::guess) may come before [`propagate`](Self::propagate).
    pub fn advance(&mut self, stamp_ns: i64) {
        let stamp_ns = stamp_ns.clamp(-MAX_STAMP_NS, MAX_STAMP_NS);
        self.ahead = None;
        let (from_ns, to_ns) = (self.on_its_clock(self.stamp_ns), self.on_its_clock(stamp_ns));
        self.stamp_ns = stamp_ns;
        self.first_ns.get_or_insert(stamp_ns);
        if let Some(sensor) = &mut self.sensor {
            let run = sensor.run.as_mut().filter(|run| stamp_ns.saturating_sub(run.measured_ns) < MAX_UNMEASURED_NS);
            match run.and_then(|run| Some((run, self.samples.span(from_ns, to_ns)?))) {
                Some((run, span)) => run.pending = Some(span),
                None => sensor.stop(),
            }
        }
        self.samples.advance(to_ns, check::NEEDED_NS);
    }

    /// Carries the filter through those samples, unless that is done. The search needs only their mean motion, so this
    /// can run while the GPU does.
    pub fn propagate(&mut self) {
        let Some(sensor) = &mut self.sensor else { return };
        let imu = sensor.noisy();
        sensor.run.iter_mut().for_each(|run| run.propagate(&imu));
    }

    fn trusted(&self) -> Option<&Run> {
        self.sensor.as_ref()?.trusted()
    }

    /// The pose from the anchor, if the filter has lately been right about it.
    pub fn guess(&self) -> Option<Isometry3<f64>> {
        let sensor = self.sensor.as_ref().filter(|sensor| sensor.trust.fault().is_none())?;
        let run = sensor.run.as_ref()?;
        (self.trusted().is_some() || run.agreeing_frames >= GUESSING_FRAMES).then(|| run.predicted(&sensor.given))
    }

    /// The step to the current frame set, if the IMU is fused.
    pub fn step(&self) -> Option<&InertialStep> {
        self.trusted()?.step.as_ref()
    }

    /// From the anchor to the current frame set.
    pub fn since_anchor_s(&self) -> f64 {
        seconds(self.stamp_ns - self.anchor_ns)
    }

    /// The twist since the anchor, of a motion that has this `mean` over the last `duration_s`.
    pub fn twist_since_anchor(&self, mean: &Vector6<f64>, duration_s: f64) -> Option<Vector6<f64>> {
        let recent = &self.sensor.as_ref()?.run.as_ref()?.recent;
        Some(mean + recent.mean_twist(self.since_anchor_s())? - recent.mean_twist(duration_s)?)
    }

    /// Takes the images' step to the current frame set, which becomes the anchor.
    /// The IMU may overrule them for `max_alone_s`.
    pub fn measure(&mut self, visual: &VisualStep, max_alone_s: f64) -> Fused {
        let (from_ns, to_ns) = (std::mem::replace(&mut self.anchor_ns, self.stamp_ns), self.stamp_ns);
        let was_trusted = self.trusted().is_some();
        let Some(sensor) = &mut self.sensor else { return Fused::Images };
        let variance = visual.covariance.fixed_view::<3, 3>(3, 3).trace();
        let turn =
            Some(Turn { from_ns, to_ns, rotation: visual.motion.rotation, variance }).filter(|_| !visual.is_contested);
        let Some(run) = &mut sensor.run else {
            turn.into_iter().for_each(|turn| sensor.trust.add_turn(turn));
            let translation = visual.motion.rotation.inverse() * visual.motion.translation.vector;
            self.start(&(translation / visual.duration_s));
            return Fused::Images;
        };
        let max_alone_s = if was_trusted && sensor.trust.is_proven { max_alone_s } else { 0.0 };
        let fused = run.measure(visual, to_ns, max_alone_s, &mut sensor.noise);
        turn.into_iter().filter(|_| !matches!(fused, Fused::Imu(_))).for_each(|turn| sensor.trust.add_turn(turn));
        let exhausted = sensor.noise.exhausted_sensor();
        if run.has_failed() || exhausted.is_some() {
            sensor.trust.note_failure(exhausted.unwrap_or(ImuCondition::AccelerometerDisagrees));
            (sensor.run, sensor.noise) = (None, LearntNoise::new(sensor.given.noise));
            return Fused::Images;
        }
        sensor.trust.note_agreement(run.measured_ns - run.started_ns);
        if was_trusted { fused } else { Fused::Images }
    }

    /// Starts a filter at the current frame set, if there is a sample for it. `velocity` is the base's.
    fn start(&mut self, velocity: &Vector3<f64>) {
        let stamp_ns = self.on_its_clock(self.stamp_ns);
        let Some((sensor, reading)) = self.sensor.as_mut().zip(self.samples.reading_at(stamp_ns)) else { return };
        self.samples.scatter(stamp_ns).into_iter().for_each(|densities| sensor.noise.start_from(densities));
        let mut belief = sensor.known.after_a_pause();
        let base_from_imu = belief.state.applied_to(&sensor.given).base_from_imu;
        let gravity = -(base_from_imu.rotation * belief.state.corrected(&reading.gyro, &reading.accel).1);
        belief.state.set_triple(VELOCITY, velocity);
        belief.state.set_triple(GRAVITY, &gravity);
        self.filters += 1;
        sensor.run = Some(Run::new(Filter::new(&belief), self.stamp_ns));
    }

    /// Says that the next step will be measured from the current frame set, whose pose the images do not know.
    pub fn anchor(&mut self) {
        self.anchor_ns = self.stamp_ns;
        self.sensor.iter_mut().flat_map(|sensor| &mut sensor.run).for_each(Run::anchor);
    }

    /// Says that the window has moved the pose, and so that the images' last steps were off, all in one direction.
    pub fn note_correction(&mut self, correction: &Isometry3<f64>) {
        for run in self.sensor.iter_mut().flat_map(|sensor| &mut sensor.run) {
            run.filter.doubt(VELOCITY, correction.translation.vector.norm() / CORRECTED_S);
        }
    }

    /// Checks the samples against the images, if that is due. The pose need not wait for it.
    pub fn review(&mut self) {
        let Some((imu, sensor)) = self.refined().zip(self.sensor.as_mut()) else { return };
        let Some(shift_s) = sensor.trust.review(&self.samples, &imu, !self.holds_calibration) else { return };
        tracing::debug!("the IMU starts again, with {:.0} ms added to its time offset", 1e3 * shift_s);
        let trust = std::mem::take(&mut sensor.trust);
        *sensor = Sensor { trust, ..Sensor::new(sensor.given, self.holds_calibration) };
        sensor.known.state.0[TIME_OFFSET] = imu.time_offset_s + shift_s - sensor.given.time_offset_s;
    }

    /// The trusted filter, unless the images have just contradicted it.
    fn steady(&self) -> Option<&Filter> {
        self.trusted().filter(|run| run.agreeing_frames >= GUESSING_FRAMES).map(|run| &run.filter)
    }

    /// Against gravity in base axes, if the IMU is fused and steady and has found that direction.
    pub fn up(&self) -> Option<Vector3<f64>> {
        self.trusted().filter(|run| run.has_found_gravity)?;
        (-self.steady()?.state.triple(GRAVITY)).try_normalize(0.0)
    }

    /// One sigma of that direction.
    pub fn up_sigma_rad(&self) -> f64 {
        self.steady().map_or(0.0, |filter| filter.belief().sigmas.triple(GRAVITY).max() / STANDARD_GRAVITY)
    }

    /// `None` unless the IMU is fused.
    pub fn frame(&self) -> Option<InertialFrame> {
        let (Run { filter, span, .. }, imu) = (self.trusted()?, self.sensor.as_ref()?.noisy());
        Some(InertialFrame { imu, filter: self.filters, belief: filter.belief(), span: span.clone() })
    }

    /// From the current frame set to a sample at most `max_s` later: the step, and the twist there with its covariance.
    pub fn look_ahead(&mut self, sample_ns: i64, max_s: f64) -> Option<(InertialStep, Vector6<f64>, Matrix6<f64>)> {
        let (frame_ns, imu) = (self.on_its_clock(self.stamp_ns), self.sensor.as_ref()?.noisy());
        let duration_s = Some(seconds(sample_ns.saturating_sub(frame_ns))).filter(|&it| it > 0.0 && it <= max_s)?;
        let earlier = self.ahead.take().filter(|(_, earlier_ns)| *earlier_ns < sample_ns);
        let at_frame = self.steady()?;
        let (mut filter, from_ns) = earlier.unwrap_or_else(|| {
            let mut filter = at_frame.clone();
            filter.anchor();
            (filter, frame_ns)
        });
        filter.propagate(&self.samples.span(from_ns, sample_ns)?, &imu);
        let (filter, _) = self.ahead.insert((filter, sample_ns));
        let (motion, covariance) = (filter.anchor_from_base, filter.pose_covariance());
        let step = InertialStep { motion, duration_s, covariance, drift_covariance: covariance };
        let sample = self.samples.sample_until(sample_ns)?;
        let interval_ns = sample.stamp_ns - self.samples.sample_until(sample.stamp_ns - 1)?.stamp_ns;
        let (twist, covariance) = filter.twist(sample, &imu, seconds(interval_ns));
        Some((step, twist, covariance))
    }

    fn condition(&self) -> ImuCondition {
        let Some(sensor) = &self.sensor else { return ImuCondition::Unplaced };
        let is_early = self.first_ns.is_none_or(|first_ns| self.stamp_ns.saturating_sub(first_ns) < START_NS);
        if !is_early && self.samples.reading_at(self.on_its_clock(self.stamp_ns)).is_none() {
            return ImuCondition::Silent;
        }
        sensor.trust.fault().unwrap_or(if self.trusted().is_some() {
            ImuCondition::Fused
        } else {
            ImuCondition::Starting
        })
    }

    pub fn status(&self) -> ImuStatus {
        let state = self.sensor.as_ref().map_or_else(InertialState::default, |sensor| *sensor.state());
        let factors = self.sensor.as_ref().map_or([1.0; 2], |sensor| sensor.noise.factors());
        ImuStatus {
            condition: self.condition(),
            up: self.up(),
            time_offset_s: self.refined().map_or(0.0, |imu| imu.time_offset_s),
            gyro_bias: state.triple(GYRO_BIAS),
            accel_bias: state.triple(ACCEL_BIAS),
            gyro_noise_factor: factors[0],
            accel_noise_factor: factors[1],
            counts: self.samples.counts,
        }
    }
}
