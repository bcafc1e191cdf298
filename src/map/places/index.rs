//! Which keyframes of the map may show the same place as a query, in a time that does not grow with the map.
//!
//! Each descriptor is filed in several hash tables, under another few of its bits in each. Like descriptors agree on one
//! of those with a fair chance. A larger map has more buckets and longer keys, so a bucket stays as short.
//!
//! Many keys share a bucket. So each entry has a tag, one more byte of its key's hash, which spares fetching most of their
//! descriptors.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use multiversion::multiversion;

use super::set_bits::SetBits;
use crate::cache::prefetch;
use crate::estimator::{Feature, Sight};
use crate::map::graph::{Graph, NodeId};

/// Each takes its keys from another 32 bits.
const TABLES: usize = 8;
/// What does not fit into a bucket is too common to tell places apart, and is left out.
const BUCKET_SLOTS: usize = 16;
/// The mean number of entries of a bucket when the tables are made, and when they are made anew.
const FIRST_LOAD: usize = 7;
const MAX_LOAD: usize = 10;
const MIN_BUCKETS: usize = 4096;
/// A key has this many bits more than the buckets need, as a descriptor's bits depend on each other.
const SPARE_KEY_BITS: u32 = 6;
/// A descriptor votes for the keyframes of this many of its nearest neighbours, for each by how much nearer it is than
/// the next one. So a corner like any other has no say.
const VOTES: usize = 5;
/// Further neighbours are chance.
const MAX_DISTANCE: u32 = 48;
/// An entry has a descriptor's place in its keyframe in these bits, and the keyframe in the rest.
const PLACE_BITS: u32 = 13;
/// The tag of a slot without an entry, which no key gets.
const EMPTY: u8 = 0;

pub const MAX_FEATURES: usize = 1 << (PLACE_BITS - 1);
pub const MAX_NODES: usize = (1 << (u32::BITS - PLACE_BITS)) - 1;

/// The tags lie beside the entries, as a second page of memory for each would make a large map slow to load.
#[derive(Clone)]
struct Bucket {
    tags: [u8; BUCKET_SLOTS],
    entries: [u32; BUCKET_SLOTS],
}

impl Bucket {
    #[inline(always)]
    fn slots_with(&self, tag: u8) -> SetBits {
        SetBits::of(&self.tags, |&own| own == tag)
    }
}

/// Where one table files a descriptor.
#[derive(Clone, Copy)]
struct Address {
    bucket: u32,
    tag: u8,
    /// Of the descriptor in its keyframe.
    place: u16,
}

pub struct Index {
    /// One table after another.
    buckets: Vec<Bucket>,
    descriptors: usize,
}

impl Index {
    pub fn of(graph: &Graph) -> Self {
        let descriptors = graph.keyframes().map(|(_, sight)| 2 * sight.features.len()).sum::<usize>();
        let empty = Bucket { tags: [EMPTY; BUCKET_SLOTS], entries: [0; BUCKET_SLOTS] };
        let buckets = vec![empty; TABLES * MIN_BUCKETS.max(descriptors / FIRST_LOAD)];
        let mut index = Self { buckets, descriptors: 0 };
        graph.keyframes().for_each(|(node, sight)| index.insert(node, sight));
        index
    }

    /// Whether the map has outgrown it.
    pub fn is_crowded(&self) -> bool {
        TABLES * self.descriptors > MAX_LOAD * self.buckets.len()
    }

    pub fn insert(&mut self, node: NodeId, sight: &Sight) {
        self.descriptors += 2 * sight.features.len();
        for Address { bucket, tag, place } in self.addresses(&sight.features) {
            let bucket = &mut self.buckets[bucket as usize];
            if let Some(slot) = bucket.slots_with(EMPTY).next() {
                (bucket.tags[slot], bucket.entries[slot]) = (tag, (node as u32) << PLACE_BITS | u32::from(place));
            }
        }
    }

    pub fn remove(&mut self, node: NodeId, sight: &Sight) {
        self.descriptors -= 2 * sight.features.len();
        for Address { bucket, tag, .. } in self.addresses(&sight.features) {
            let bucket = &mut self.buckets[bucket as usize];
            for slot in bucket.slots_with(tag) {
                if (bucket.entries[slot] >> PLACE_BITS) as NodeId == node {
                    bucket.tags[slot] = EMPTY;
                }
            }
        }
    }

    /// The keyframes that have descriptors most like the query's, the best first. `is_wanted` says which may be among them.
    pub fn search(&self, graph: &Graph, query: &Sight, is_wanted: impl Fn(NodeId) -> bool) -> Vec<NodeId> {
        let (mut votes, mut neighbours) = (BTreeMap::<NodeId, u32>::new(), neighbours(self, graph, query));
        neighbours.retain(|neighbour| is_wanted(neighbour.node));
        neighbours.sort_unstable();
        neighbours.dedup();
        for of_one in neighbours.chunk_by(|a, b| a.place == b.place) {
            let next = of_one.get(VOTES).map_or(MAX_DISTANCE, |next| next.distance);
            of_one.iter().take(VOTES).for_each(|near| *votes.entry(near.node).or_default() += next - near.distance);
        }
        let mut ranked = Vec::from_iter(votes);
        ranked.sort_by_key(|&(_, votes)| Reverse(votes));
        ranked.into_iter().map(|(node, _)| node).collect()
    }

    /// Of each descriptor in each table. It starts to fetch their buckets.
    fn addresses(&self, features: &[Feature]) -> Vec<Address> {
        let per_table = self.buckets.len() / TABLES;
        let key_mask = u32::MAX >> u32::BITS.saturating_sub(per_table.ilog2() + SPARE_KEY_BITS);
        let mut addresses = Vec::with_capacity(2 * TABLES * features.len());
        for (place, (octave, descriptor)) in features.iter().flat_map(Feature::sized_descriptors).enumerate() {
            for (table, word) in bytemuck::cast_slice::<_, u32>(&descriptor.0).iter().enumerate() {
                let key = u64::from(word & key_mask) | (octave as u64) << u32::BITS;
                // Fibonacci hashing, scaled to the table: the whole part is the bucket, and the next byte the tag.
                let scaled = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> u32::BITS) * per_table as u64;
                let bucket = table * per_table + (scaled >> u32::BITS) as usize;
                let tag = ((scaled >> (u32::BITS - u8::BITS)) as u8).max(EMPTY + 1);
                addresses.push(Address { bucket: bucket as u32, tag, place: place as u16 });
            }
        }
        // A loop of its own has many cache misses under way at once.
        addresses.iter().for_each(|address| prefetch(&self.buckets[address.bucket as usize]));
        addresses
    }
}

/// A descriptor of the map that shares a bucket with one of the query.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Neighbour {
    /// Of the query's descriptor.
    place: usize,
    distance: u32,
    node: NodeId,
}

/// In the order of the query's descriptors.
#[multiversion(targets("x86_64+popcnt"))]
fn neighbours(index: &Index, graph: &Graph, query: &Sight) -> Vec<Neighbour> {
    let mut filed = Vec::new();
    for Address { bucket, tag, place } in index.addresses(&query.features) {
        let bucket = &index.buckets[bucket as usize];
        for entry in bucket.slots_with(tag).map(|slot| bucket.entries[slot]) {
            let (node, kept) = ((entry >> PLACE_BITS) as NodeId, entry as usize % (1 << PLACE_BITS));
            let Some(sight) = &graph[node].sight else { continue };
            prefetch(&sight.features[kept / 2]);
            filed.push((usize::from(place), node, &sight.features[kept / 2], kept % 2));
        }
    }
    let mut neighbours = Vec::new();
    for (place, node, kept, side) in filed {
        let own = &query.features[place / 2];
        let distance = own.descriptors[place % 2].distance(&kept.descriptors[side]);
        if distance <= MAX_DISTANCE
            && i32::from(own.octave) + (place % 2) as i32 == i32::from(kept.octave) + side as i32
        {
            neighbours.push(Neighbour { place, distance, node });
        }
    }
    neighbours
}
