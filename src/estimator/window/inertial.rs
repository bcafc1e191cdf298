//! The chain of inertial factors through the window's keyframes: `docs/maths.md#the-inertial-factor`.

use super::factors::inertial::{InertialFactor, InertialStart};
use super::graph::Window;
use super::state::{IMU_SIZE, INERTIAL_SIZE, KeyframeState};
use crate::imu::state::GRAVITY;
use crate::imu::{InertialFrame, Preintegration, Span};

/// Over a longer time, as at rest, the biases change too much to be taken as constant, and the images know better anyway.
const MAX_SPAN_S: f64 = 3.0;
/// The filter's sigmas are widened by this factor, as its errors follow each other and the window takes each alone.
const START_WIDENING: f64 = 3.0;

/// A keyframe's place in the chain.
pub enum InertialLink {
    Start(InertialStart),
    /// To the keyframe before. The readings are kept in case a later keyframe replaces this one.
    Factor(Box<InertialFactor>, Option<Span>),
}

/// Adds later readings to earlier ones. `None` if either is, or if they would be too many.
pub fn joined(earlier: Option<Span>, later: Option<&Span>) -> Option<Span> {
    let mut span = earlier?;
    span.extend(later?);
    Some(span).filter(|span| span.duration_s() <= MAX_SPAN_S)
}

impl Window {
    /// Gives the next keyframe the readings of those from `first` on, which are about to be removed.
    pub(super) fn pass_readings_on(&mut self, first: usize, next: &mut Option<InertialFrame>) {
        let Some(InertialFrame { span, .. }) = next else { return };
        for keyframe in self.keyframes[first..].iter_mut().rev() {
            let own = if let Some(InertialLink::Factor(_, own)) = &mut keyframe.inertial { own.take() } else { None };
            *span = joined(own, span.as_ref());
        }
    }

    /// Ties a new keyframe to the newest one, or starts a chain with it. `state` gets its velocity and its biases.
    pub(super) fn link(&mut self, frame: InertialFrame, time_ns: i64, state: &mut KeyframeState) -> InertialLink {
        state.inertial = frame.belief.state.0.fixed_rows::<INERTIAL_SIZE>(0).into();
        let previous = self.keyframes.last().zip(self.states.keyframes.last());
        let previous = previous.filter(|(factors, _)| factors.inertial.is_some() && self.imu_filter == frame.filter);
        let (Some((factors, previous)), Some(shared)) = (previous, &self.states.imu) else {
            return self.start_chain(&frame, state);
        };
        // The readings were cut at the filter's time offset, so they are summed at the filter's state.
        let readings = frame.span.as_ref().map(|span| Preintegration::new(span, &frame.belief.state, &frame.imu));
        let interval_s = (time_ns - factors.time_ns) as f64 * 1e-9;
        let at = previous.inertial_state(shared);
        let factor = InertialFactor::new(readings, &at, &frame.imu.noise, interval_s, self.loss.variance_share());
        InertialLink::Factor(Box::new(factor), frame.span)
    }

    /// What earlier chains have said of the IMU is dropped, as they may have been wrong. The filter has kept the rest.
    fn start_chain(&mut self, frame: &InertialFrame, state: &KeyframeState) -> InertialLink {
        self.imu_filter = frame.filter;
        self.keyframes.iter_mut().for_each(|keyframe| keyframe.inertial = None);
        let (mut in_world, mut sigmas) = (frame.belief.state, frame.belief.sigmas);
        in_world.set_triple(GRAVITY, &(state.world_from_base.rotation * frame.belief.state.triple(GRAVITY)));
        sigmas.set_triple(GRAVITY, &nalgebra::Vector3::repeat(sigmas.triple(GRAVITY).max()));
        sigmas.0 *= START_WIDENING;
        let [mean, shared_sigmas] = [in_world, sigmas].map(|state| state.0.fixed_rows::<IMU_SIZE>(GRAVITY).into());
        self.states.imu = Some(mean);
        self.prior.start_imu(mean, &shared_sigmas);
        InertialLink::Start(InertialStart {
            mean: state.inertial,
            sigmas: sigmas.0.fixed_rows::<INERTIAL_SIZE>(0).into(),
        })
    }
}
