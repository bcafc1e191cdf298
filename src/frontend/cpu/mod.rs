//! The front end on the CPU: the default without a GPU, the reference for each kernel, and the way on after a fault.
//!
//! Its loops are plain Rust over fixed-size arrays. The compiler vectorises them, on x86-64 once more for AVX2.

mod align;
mod blur;
mod corners;
mod describe;
mod epipolar;
mod patch;
mod pyramid;
mod refine;

use bytemuck::Zeroable;
pub use pyramid::Pyramid;

use super::fingerprint::fingerprint;
use super::work::{Batch, Corner, Descriptor, Match, Patch, Query, Shape};
use super::{FrontEnd, Images, Meanwhile, PairSet, Side};
use crate::image::{DeviceRows, Luma};
use crate::worker_pool::WorkerPool;
use crate::{Backend, Error, Release, Result};

/// More threads than this gain less than they cost to wake.
const USEFUL_THREADS: usize = 6;
/// Enough work to be worth taking the lock, and little enough to share evenly.
const QUERIES_PER_ITEM: usize = 8;

pub struct CpuFrontEnd {
    workers: WorkerPool,
    pyramids: Vec<[Pyramid; 2]>,
    banks: Vec<Vec<Patch>>,
}

impl CpuFrontEnd {
    pub fn new(shape: &Shape, threads: usize) -> Self {
        Self {
            workers: WorkerPool::new("rigodom-images", threads, USEFUL_THREADS),
            pyramids: shape.pairs.iter().map(|layouts| layouts.map(Pyramid::new)).collect(),
            banks: vec![vec![Patch::zeroed(); shape.bank_slots]; shape.pairs.len()],
        }
    }

    fn build(&mut self, side: Side, images: &Images) {
        let work = self.pyramids.iter_mut().zip(images);
        let work =
            work.filter_map(|(pyramids, source)| Some((&mut pyramids[side as usize], source.as_ref()?.on_host()?)));
        self.workers.for_each(work, |(pyramid, image)| pyramid.build(image));
    }
}

/// A few queries, the image that they search, and the place for their matches.
type Chunk<'a, Searched> = (&'a Searched, &'a [Query], &'a mut [Match]);

fn in_chunks<'a, S>(image: &'a S, batch: &'a mut Batch) -> impl Iterator<Item = Chunk<'a, S>> {
    batch.matches.resize(batch.queries.len(), Match::default());
    let chunks = batch.queries.chunks(QUERIES_PER_ITEM).zip(batch.matches.chunks_mut(QUERIES_PER_ITEM));
    chunks.map(move |(queries, matches)| (image, queries, matches))
}

fn answer<'a, S: 'a>(
    workers: &mut WorkerPool,
    banks: &[Vec<Patch>],
    chunks: impl Iterator<Item = Chunk<'a, S>> + Send,
    find: fn(&S, &Patch, &Query) -> Match,
) {
    workers.for_each(chunks, |(image, queries, matches)| {
        for (query, found) in queries.iter().zip(matches) {
            let id = query.reference.patch;
            let patch = banks.get(usize::from(id.bank)).and_then(|bank| bank.get(usize::from(id.slot)));
            *found = patch.map_or_else(Match::default, |patch| find(image, patch, query));
        }
    });
}

impl FrontEnd for CpuFrontEnd {
    fn backend(&self) -> Backend {
        Backend::Cpu
    }

    fn accepts(&self, _: &DeviceRows) -> Result<()> {
        Err(Error::DeviceImage("the tracker runs on the CPU and cannot read device images: pass host images".into()))
    }

    fn download(&mut self, rows: &DeviceRows, _: &mut Vec<u8>) -> Result<()> {
        self.accepts(rows)
    }

    fn load(&mut self, lefts: &Images) -> Result<()> {
        self.build(Side::Left, lefts);
        Ok(())
    }

    fn detect(&mut self, pairs: PairSet, rights: &Images, batches: &mut [Batch]) -> Result<()> {
        self.build(Side::Right, rights);
        let tile_rows = pairs.select(batches.iter_mut().zip(&self.pyramids)).flat_map(|(batch, [left, _])| {
            let [columns, rows] = left.layout().tiles();
            batch.corners.resize(columns * rows, Corner::default());
            batch.corners.chunks_mut(columns).enumerate().map(move |(row, corners)| (left, row, corners))
        });
        self.workers.for_each(tile_rows, |(left, row, corners)| corners::best_of_tiles(left.plane(1), row, corners));
        Ok(())
    }

    fn align(&mut self, pairs: PairSet, side: Side, batches: &mut [Batch]) -> Result<()> {
        for ((batch, [left, _]), bank) in pairs.select(batches.iter().zip(&self.pyramids).zip(&mut self.banks)) {
            for capture in &batch.captures {
                patch::capture(left, capture.pixel, &mut bank[usize::from(capture.patch.slot)]);
            }
        }
        let items = pairs.select(batches.iter_mut().zip(&self.pyramids)).flat_map(|(batch, pyramids)| {
            batch.fingerprint = pyramids[side as usize].fingerprint();
            in_chunks(&pyramids[side as usize], batch)
        });
        answer(&mut self.workers, &self.banks, items, align::find);
        Ok(())
    }

    fn align_in_crops(&mut self, lefts: &Images, batches: &mut [Batch], _: Meanwhile) -> Result<()> {
        let lumas = lefts.map(|source| source?.on_host().map(Luma::new));
        let given = batches.iter_mut().zip(&lumas).filter_map(|(batch, luma)| Some((batch, luma.as_ref()?)));
        let items = given.flat_map(|(batch, luma)| {
            batch.fingerprint = fingerprint(luma.size(), |x, y| luma.at(x, y));
            in_chunks(luma, batch)
        });
        answer(&mut self.workers, &self.banks, items, align::find_in_crop);
        Ok(())
    }

    fn describe(&mut self, pairs: PairSet, batches: &mut [Batch]) -> Result<()> {
        let items = pairs.select(batches.iter_mut().zip(&self.pyramids)).flat_map(|(batch, [left, _])| {
            batch.descriptors.resize(batch.footprints.len(), Descriptor::default());
            let chunks = batch.footprints.chunks(QUERIES_PER_ITEM).zip(batch.descriptors.chunks_mut(QUERIES_PER_ITEM));
            chunks.map(move |(footprints, descriptors)| (left, footprints, descriptors))
        });
        self.workers.for_each(items, |(left, footprints, descriptors)| {
            for (footprint, descriptor) in footprints.iter().zip(descriptors) {
                *descriptor = describe::describe(left, footprint);
            }
        });
        Ok(())
    }

    fn release(&mut self) -> Result<Release> {
        Ok(Release::default())
    }
}
