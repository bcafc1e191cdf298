//! From matches to motion. It sees no pixel and no CUDA: it asks a front end where its landmarks are.

mod adjust;
mod bend;
mod consensus;
mod coverage;
mod eyes;
mod follow;
mod keyframe;
mod landmark;
mod map;
mod mapper;
mod noise;
mod pose;
mod step_noise;
mod stereo;
mod suspicion;
mod tile;
mod view;
mod window;

use bend::Bend;
use eyes::Eyes;
pub use follow::Fix;
use follow::Seen;
pub use keyframe::{Stereo, looks_swapped};
use landmark::Expectation;
use map::{Map, Slot};
use mapper::Mapper;
use nalgebra::{Isometry3, Vector3, Vector6};
use noise::Noise;
use step_noise::Pull;
use suspicion::Suspicion;
use window::Window;

use crate::frontend::Side;
use crate::frontend::work::{Layout, Shape};
use crate::{Rig, Settings};

/// Landmarks per pair, by the number of pairs. More views need fewer each.
const BUDGETS: [usize; 4] = [240, 160, 120, 100];
/// Patches kept per landmark of the budget: those followed, those being tried, and those out of view.
const SLOTS_PER_LANDMARK: usize = 4;
/// A landmark that fails in this many frames in a row is given up.
const MAX_MISSES: u8 = 2;
/// The window's result is taken in at the next keyframe, or before the first frame this long after its own.
const LANDING_NS: i64 = 300_000_000;
const KEYFRAME_INTERVAL_NS: std::ops::Range<i64> = 90_000_000..500_000_000;
/// A keyframe is due when less than this share of its landmarks is left, or the rest show this much parallax.
const KEYFRAME_SHARE: f64 = 0.7;
const KEYFRAME_PARALLAX_RAD: f64 = 0.08;

struct LastKeyframe {
    time_ns: i64,
    position: Vector3<f64>,
    landmarks: usize,
}

pub struct Estimator {
    eyes: Eyes,
    budget: usize,
    map: Map,
    mapper: Mapper,
    noise: Noise,
    stereo: Vec<Bend>,
    /// On a clock that only runs forward.
    time_ns: i64,
    world_from_base: Isometry3<f64>,
    /// `None` while there is no map.
    last_keyframe: Option<LastKeyframe>,
    /// For each pair, the landmarks that its left camera follows, oldest first.
    followed: Vec<Vec<Slot>>,
    /// For each pair and each query of this frame, what was asked for.
    asked: Vec<Vec<(Slot, Expectation)>>,
    /// What this frame found.
    seen: Vec<Seen>,
    /// What balanced in the last measured pose.
    last_pulls: Vec<Pull>,
    suspicion: Suspicion,
}

impl Estimator {
    /// `known` gives what an earlier estimator has learnt about a pair's mount.
    pub fn new(rig: &Rig, settings: &Settings, known: impl Fn(usize) -> Option<Bend>) -> Self {
        let eyes = Eyes::new(rig);
        let pairs = eyes.pairs();
        let budget = if settings.max_features == 0 { BUDGETS[pairs - 1] } else { settings.max_features };
        let bank_slots = SLOTS_PER_LANDMARK * budget;
        let stereo: Vec<_> = (0..pairs).map(|pair| known(pair).unwrap_or_else(|| Bend::new(&eyes, pair))).collect();
        Self {
            eyes,
            budget,
            map: Map::new(pairs, bank_slots),
            mapper: Mapper::new(Window::new(settings.window_keyframes, stereo.clone(), pairs * bank_slots)),
            noise: Noise::default(),
            stereo,
            time_ns: 0,
            world_from_base: Isometry3::identity(),
            last_keyframe: None,
            followed: vec![Vec::new(); pairs],
            asked: vec![Vec::new(); pairs],
            seen: Vec::new(),
            last_pulls: Vec::new(),
            suspicion: Suspicion::default(),
        }
    }

    /// What a front end must allocate to serve this estimator.
    pub fn shape(&self) -> Shape {
        let layout = |pair, side| Layout::new(self.eyes.camera(pair, side).width, self.eyes.camera(pair, side).height);
        Shape {
            pairs: (0..self.eyes.pairs())
                .map(|pair| [Side::Left, Side::Right].map(|side| layout(pair, side)))
                .collect(),
            bank_slots: SLOTS_PER_LANDMARK * self.budget,
            batch_size: keyframe::TRIES_PER_LANDMARK * self.budget,
        }
    }

    pub fn world_from_base(&self) -> &Isometry3<f64> {
        &self.world_from_base
    }

    pub fn bend(&self, pair: usize) -> Bend {
        self.stereo[pair]
    }

    /// The number of landmarks that a pair follows.
    pub fn followed(&self, pair: usize) -> usize {
        self.followed[pair].len()
    }

    /// Starts a frame set. `earlier_s` says how long before the set's stamp each image was taken.
    pub fn begin(&mut self, interval_ns: i64, twist: &Vector6<f64>, earlier_s: impl Fn(usize, Side) -> f64) {
        self.time_ns += interval_ns;
        self.suspicion.advance(self.time_ns);
        self.seen.clear();
        for pair in 0..self.eyes.pairs() {
            for side in [Side::Left, Side::Right] {
                self.eyes.set_delay(pair, side, earlier_s(pair, side), twist);
            }
        }
    }

    pub fn has_map(&self) -> bool {
        self.last_keyframe.is_some()
    }

    /// Gives up all landmarks. What was learnt about the cameras stays.
    pub fn forget_map(&mut self) {
        if let Some(refinement) = self.mapper.collect() {
            self.stereo = refinement.stereo;
        }
        self.map.clear();
        self.followed.iter_mut().for_each(Vec::clear);
        self.seen.clear();
        (self.world_from_base, self.last_keyframe, self.last_pulls) = (Isometry3::identity(), None, Vec::new());
    }

    pub fn keyframe_is_due(&self) -> bool {
        let Some(last) = &self.last_keyframe else { return true };
        let inliers = || self.seen.iter().filter(|seen| seen.agrees);
        let count = inliers().count() as f64;
        let nearness = inliers().map(|seen| seen.sighting.point.scale).sum::<f64>() / count;
        let parallax_rad = nearness * (self.world_from_base.translation.vector - last.position).norm();
        let has_changed = count < KEYFRAME_SHARE * last.landmarks as f64 || parallax_rad > KEYFRAME_PARALLAX_RAD;
        let age_ns = self.time_ns - last.time_ns;
        age_ns >= KEYFRAME_INTERVAL_NS.end || (age_ns >= KEYFRAME_INTERVAL_NS.start && has_changed)
    }

    /// Whether the window's result must be in before a frame `interval_ns` from now.
    pub fn landing_is_due(&self, interval_ns: i64) -> bool {
        self.last_keyframe.as_ref().is_some_and(|last| self.time_ns + interval_ns - last.time_ns >= LANDING_NS)
    }

    /// Takes in the window's result, waiting for it if need be. Returns how that moved the base's pose.
    pub fn land(&mut self) -> Option<Isometry3<f64>> {
        let refinement = self.mapper.collect()?;
        let _span = tracing::trace_span!("land").entered();
        for (slot, parameters, covariance) in refinement.points {
            if let Some(landmark) = self.map.get_mut(slot) {
                (landmark.point.parameters, landmark.covariance) = (parameters, covariance);
            }
        }
        self.stereo = refinement.stereo;
        self.refit()
    }

    fn mark_keyframe(&mut self) {
        // A pair that is out keeps its landmarks for its return, and their absence is no reason for a keyframe.
        let is_current =
            |slot: &Slot| self.map.get(*slot).is_some_and(|landmark| landmark.last_agreed_ns == self.time_ns);
        let landmarks = self.followed.iter().filter(|slots| slots.iter().any(is_current)).map(Vec::len).sum();
        self.last_keyframe =
            Some(LastKeyframe { time_ns: self.time_ns, position: self.world_from_base.translation.vector, landmarks });
    }

    fn drop_unfollowed(&mut self) {
        for slots in &mut self.followed {
            slots.retain(|&slot| self.map.get(slot).is_some_and(|landmark| landmark.followed_by.is_some()));
        }
    }
}
