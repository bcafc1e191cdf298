//! The landmarks, in a fixed number of slots that mirror the front end's banks of patches.

use super::landmark::Landmark;
use crate::frontend::work::PatchId;

/// A landmark's place in the map.
pub type Slot = usize;

pub struct Map {
    slots: Vec<Option<Landmark>>,
    bank_slots: usize,
    /// Slots emptied since the last keyframe, which the window has yet to hear of.
    retired: Vec<Slot>,
}

impl Map {
    pub fn new(pairs: usize, bank_slots: usize) -> Self {
        Self { slots: vec![None; pairs * bank_slots], bank_slots, retired: Vec::new() }
    }

    pub fn capacity(&self) -> usize {
        self.slots.len()
    }

    pub fn get(&self, slot: Slot) -> Option<&Landmark> {
        self.slots[slot].as_ref()
    }

    pub fn get_mut(&mut self, slot: Slot) -> Option<&mut Landmark> {
        self.slots[slot].as_mut()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Slot, &mut Landmark)> {
        self.slots.iter_mut().enumerate().filter_map(|(slot, landmark)| Some((slot, landmark.as_mut()?)))
    }

    pub fn slot_of(&self, patch: PatchId) -> Slot {
        usize::from(patch.bank) * self.bank_slots + usize::from(patch.slot)
    }

    pub fn insert(&mut self, landmark: Landmark) -> Slot {
        let slot = self.slot_of(landmark.reference.patch);
        self.slots[slot] = Some(landmark);
        slot
    }

    pub fn retire(&mut self, slot: Slot) {
        self.retired.extend(self.slots[slot].take().map(|_| slot));
    }

    pub fn take_retired(&mut self) -> Vec<Slot> {
        std::mem::take(&mut self.retired)
    }

    pub fn clear(&mut self) {
        self.slots.fill(None);
        self.retired.clear();
    }

    /// Up to `count` free places in a pair's bank. The landmarks that have been out of view longest make room.
    pub fn vacancies(&mut self, pair: usize, count: usize, time_ns: i64) -> Vec<PatchId> {
        let bank = pair * self.bank_slots..(pair + 1) * self.bank_slots;
        let mut places: Vec<(i64, Slot)> = bank
            .filter_map(|slot| match &self.slots[slot] {
                None => Some((i64::MIN, slot)),
                Some(landmark) if landmark.followed_by.is_some() || landmark.last_agreed_ns == time_ns => None,
                Some(landmark) => Some((landmark.last_agreed_ns, slot)),
            })
            .collect();
        if count < places.len() {
            places.select_nth_unstable(count);
            places.truncate(count);
        }
        places.sort_unstable();
        places.iter().for_each(|&(_, slot)| self.retire(slot));
        places.iter().map(|(_, slot)| PatchId { bank: pair as u16, slot: (slot % self.bank_slots) as u16 }).collect()
    }
}
