//! All landmarks, in a fixed number of slots that mirror the front end's banks of patches, and who tracks which.

use nalgebra::{Matrix3, Vector3};

use super::landmark::Landmark;
use crate::cache::prefetch;
use crate::frontend::PairSet;
use crate::frontend::work::PatchId;

/// Patches kept per landmark of the budget: those tracked, those being tried, and those out of view.
const SLOTS_PER_LANDMARK: usize = 4;

/// A landmark's place. It passes to another landmark once this one is retired.
pub type Slot = usize;

/// A better estimate of a landmark's point.
pub struct RefinedPoint {
    pub slot: Slot,
    pub parameters: Vector3<f64>,
    pub covariance: Matrix3<f64>,
}

pub struct Landmarks {
    budget: usize,
    slots: Vec<Option<Landmark>>,
    /// For each slot, the id of its landmark. Unlike a slot, an id is never used again.
    ids: Vec<u64>,
    next_id: u64,
    /// For each pair, the landmarks that its left camera tracks, oldest first.
    tracked: Vec<Vec<Slot>>,
    /// Slots emptied since the last keyframe, which the window has yet to hear of.
    retired: Vec<Slot>,
    /// Those of them whose landmarks were never part of the world.
    disowned: Vec<Slot>,
}

impl Landmarks {
    pub fn new(pairs: usize, budget: usize) -> Self {
        let capacity = pairs * SLOTS_PER_LANDMARK * budget;
        Self {
            budget,
            slots: vec![None; capacity],
            ids: vec![0; capacity],
            next_id: 0,
            tracked: vec![Vec::new(); pairs],
            retired: Vec::new(),
            disowned: Vec::new(),
        }
    }

    pub fn continue_ids_of(&mut self, earlier: &Self) {
        self.next_id = earlier.next_id;
    }

    /// How many landmarks each pair should track.
    pub fn budget(&self) -> usize {
        self.budget
    }

    /// The slots of one pair's bank.
    pub fn bank_slots(&self) -> usize {
        SLOTS_PER_LANDMARK * self.budget
    }

    pub fn capacity(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> Option<&Landmark> {
        self.slots[slot].as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, slot: Slot) -> Option<&mut Landmark> {
        self.slots[slot].as_mut()
    }

    #[inline]
    pub fn id(&self, slot: Slot) -> u64 {
        self.ids[slot]
    }

    /// Oldest first.
    #[inline]
    pub fn tracked(&self, pair: usize) -> &[Slot] {
        &self.tracked[pair]
    }

    /// Asks for the memory of those that `pairs` track. They lie scattered, so the processor would fetch them one by one.
    pub fn prefetch(&self, pairs: PairSet) {
        pairs.select(&self.tracked).flatten().for_each(|&slot| prefetch(&self.slots[slot]));
    }

    /// Visits the landmarks of [`tracked`](Self::tracked).
    #[inline]
    pub fn for_each_tracked(&mut self, pair: usize, mut visit: impl FnMut(Slot, &mut Landmark)) {
        for &slot in &self.tracked[pair] {
            if let Some(landmark) = &mut self.slots[slot] {
                visit(slot, landmark);
            }
        }
    }

    /// Gives a new landmark its id, in the slot of its patch. `pair` tracks it.
    pub fn insert(&mut self, landmark: Landmark, pair: usize) -> Slot {
        let patch = landmark.reference.patch;
        let slot = usize::from(patch.bank) * self.bank_slots() + usize::from(patch.slot);
        self.slots[slot] = Some(landmark);
        self.ids[slot] = self.next_id;
        self.next_id += 1;
        self.tracked[pair].push(slot);
        slot
    }

    /// Lets a pair track a landmark that was out of view.
    pub fn reassociate(&mut self, slot: Slot, pair: usize, time_ns: i64) {
        if let Some(landmark) = &mut self.slots[slot] {
            landmark.reassociate(time_ns);
            self.tracked[pair].push(slot);
        }
    }

    pub fn refine(&mut self, points: &[RefinedPoint]) {
        for refined in points {
            if let Some(landmark) = self.get_mut(refined.slot) {
                (landmark.point.parameters, landmark.covariance) = (refined.parameters, refined.covariance);
            }
        }
    }

    pub fn retire(&mut self, slot: Slot) {
        self.retired.extend(self.slots[slot].take().map(|_| slot));
    }

    /// Retires a landmark, and has the window drop its observations.
    pub fn disown(&mut self, slot: Slot) {
        self.disowned.extend(self.slots[slot].is_some().then_some(slot));
        self.retire(slot);
    }

    /// Retires all that a pair has found or tracks.
    pub fn retire_pair(&mut self, pair: usize) {
        let bank = pair * self.bank_slots()..(pair + 1) * self.bank_slots();
        bank.chain(std::mem::take(&mut self.tracked[pair])).for_each(|slot| self.retire(slot));
        self.prune_tracked();
    }

    /// Retires the tracked landmarks that have been missed too often.
    pub fn retire_missed(&mut self) {
        for &slot in self.tracked.iter().flatten() {
            self.retired.extend(self.slots[slot].take_if(|landmark| landmark.is_missed_too_often()).map(|_| slot));
        }
    }

    /// Takes the landmarks that were retired, or are no longer tracked, off the pairs' lists.
    pub fn prune_tracked(&mut self) {
        for tracked in &mut self.tracked {
            tracked.retain(|&slot| self.slots[slot].as_ref().is_some_and(|landmark| landmark.is_tracked));
        }
    }

    pub fn take_retired(&mut self) -> Vec<Slot> {
        std::mem::take(&mut self.retired)
    }

    pub fn take_disowned(&mut self) -> Vec<Slot> {
        std::mem::take(&mut self.disowned)
    }

    pub fn clear(&mut self) {
        self.slots.fill(None);
        self.tracked.iter_mut().for_each(Vec::clear);
        self.retired.clear();
        self.disowned.clear();
    }

    /// Up to `count` free places in a pair's bank. The landmarks that have been out of view longest make room.
    pub fn vacancies(&mut self, pair: usize, count: usize, time_ns: i64) -> Vec<PatchId> {
        #[derive(PartialEq, Eq, PartialOrd, Ord)]
        struct Place {
            idle_since_ns: i64,
            slot: Slot,
        }

        let bank_slots = self.bank_slots();
        let mut places: Vec<Place> = (pair * bank_slots..(pair + 1) * bank_slots)
            .filter_map(|slot| match &self.slots[slot] {
                None => Some(Place { idle_since_ns: i64::MIN, slot }),
                Some(landmark) if landmark.is_tracked || landmark.last_inlier_ns == time_ns => None,
                Some(landmark) => Some(Place { idle_since_ns: landmark.last_inlier_ns, slot }),
            })
            .collect();
        if count < places.len() {
            places.select_nth_unstable(count);
            places.truncate(count);
        }
        places.sort_unstable();
        places.iter().for_each(|place| self.retire(place.slot));
        places.iter().map(|place| PatchId { bank: pair as u16, slot: (place.slot % bank_slots) as u16 }).collect()
    }
}
