//! Queries and footprints that no estimator would make. None may lead a kernel astray, and each must get the CPU's answer.

use std::fmt::Debug;

use anyhow::{Result, ensure};
use bytemuck::Pod;
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt, SeedableRng};
use rand_pcg::Pcg32;

use super::storage::{ImageStore, MemoryKind};
use super::{SIZES, strict_settings};
use crate::Encoding;
use crate::cuda::Context;
use crate::frontend::work::{Batch, Capture, Footprint, Layout, PatchId, Query, Shape};
use crate::frontend::{CpuFrontEnd, FrontEnd, GpuFrontEnd, PairSet, Side};
use crate::image::{ImageRef, OwnedImage};

const SLOTS: u16 = 4;
const QUERIES: usize = 4096;
/// The length of a sound query's epipolar search, which has the patch in its middle.
const SEARCH_PX: f32 = 32.0;
const EXTREMES: [f32; 8] = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, -65_535.0, 65_535.0, 1e-40, 0.0];

pub fn check(context: &Context) -> Result<()> {
    let mut store = ImageStore::new(MemoryKind::Device)?;
    let (image, mut gpu) = (noise(), GpuFrontEnd::new(context, &shape(), &strict_settings())?);
    let (on_host, on_device) = (ImageRef::Host(image.view()?), store.insert(image.clone())?);
    let [expected, expected_in_crops] = answers(&mut CpuFrontEnd::new(&shape(), 1), on_host)?;
    let [_, cut_on_device] = answers(&mut gpu, on_device.view()?)?;
    let [given, cut_on_host] = answers(&mut gpu, on_host)?;
    compare(&expected.queries, &given.matches, &expected.matches)?;
    compare(&expected.queries, &cut_on_host.matches, &expected_in_crops.matches)?;
    compare(&expected.queries, &cut_on_device.matches, &expected_in_crops.matches)?;
    compare(&expected.footprints, &given.descriptors, &expected.descriptors)
}

fn compare<A: Pod + Debug>(questions: &[impl Debug], given: &[A], expected: &[A]) -> Result<()> {
    for ((question, given), expected) in questions.iter().zip(given).zip(expected) {
        ensure!(
            bytemuck::bytes_of(given) == bytemuck::bytes_of(expected),
            "{question:?} gave {given:?}, not {expected:?}"
        );
    }
    Ok(())
}

fn shape() -> Shape {
    let [width, height] = SIZES[0];
    Shape {
        pairs: vec![[Layout::new(width, height); 2]],
        bank_slots: SLOTS.into(),
        batch_size: QUERIES,
        download_bytes: 1,
    }
}

fn noise() -> OwnedImage {
    let mut pixels = vec![0; SIZES[0].iter().product()];
    Pcg32::seed_from_u64(2).fill_bytes(&mut pixels);
    OwnedImage::packed(pixels, SIZES[0], Encoding::Mono8)
}

/// Fills the bank from an image, and searches and describes that image. The second batch has searched it in crops.
fn answers(frontend: &mut dyn FrontEnd, image: ImageRef) -> Result<[Batch; 2]> {
    let (lefts, mut random) = ([Some(image), None, None, None], Pcg32::seed_from_u64(3));
    let captures: Vec<_> = (0..SLOTS)
        .map(|slot| Capture { patch: PatchId { bank: 0, slot }, pixel: [36 + 8 * slot, 20 + 20 * slot] })
        .collect();
    let sound: Vec<_> = captures.iter().flat_map(|&capture| sound_queries(capture)).collect();
    let wild = sound.iter().cycle().map(|&query| corrupt(query, &mut random));
    let queries = sound.iter().copied().chain(wild).take(QUERIES).collect();
    let footprint = Footprint { centre: [24.0, 25.0], axes: [1.1, 0.2, -0.1, 0.9], level: 1 };
    let footprints = (0..QUERIES).map(|_| corrupt(footprint, &mut random)).collect();

    let mut batches = [Batch { captures, queries, footprints, ..Batch::default() }];
    frontend.load(&lefts)?;
    frontend.align(PairSet::only(0), Side::Left, &mut batches)?;
    frontend.describe(PairSet::only(0), &mut batches)?;
    let mut in_crops = batches.clone();
    frontend.align_in_crops(&lefts, &mut in_crops, &mut || ())?;
    let ([batch], [in_crops]) = (batches, in_crops);
    // Otherwise the wild ones would be turned away before they reach the code that they are meant for.
    ensure!(batch.matches[..sound.len()].iter().all(|found| found.score > 0.0), "a sound query did not find its patch");
    Ok([batch, in_crops])
}

/// One that starts at the patch, one that searches for it along a line, and one that blurs both sides alike.
fn sound_queries(reference: Capture) -> [Query; 3] {
    let [x, y] = reference.pixel.map(f32::from);
    let direct = Query { reference, pixel: [x, y], warp: [1.0, 0.0, 0.0, 1.0], ..Query::default() };
    let (pixel, epipolar_curve) = ([x - SEARCH_PX / 2.0, y], [[SEARCH_PX, 0.0], [0.0; 2]]);
    let blurred = Query { patch_streak: [5, -3], image_streak: [-5, 3], ..direct };
    [direct, Query { pixel, epipolar_curve, epipolar_steps: SEARCH_PX as u16 / 2, ..direct }, blurred]
}

/// Replaces a few of its words, so that most of them still pass the kernel's first checks.
fn corrupt<T: Pod>(mut query: T, random: &mut Pcg32) -> T {
    let words: &mut [u32] = bytemuck::cast_slice_mut(std::slice::from_mut(&mut query));
    for _ in 0..random.random_range(1..=4) {
        words[random.random_range(0..words.len())] = match random.random_range(0..4) {
            0 => random.random(),
            1 => EXTREMES.choose(random).map_or(0, |extreme| extreme.to_bits()),
            // A pixel in or near the image.
            2 => random.random_range(-20.0..120.0f32).to_bits(),
            // A bank, a slot or a level at or just past its end.
            _ => (random.random_range(-2..=i32::from(SLOTS)) << (16 * random.random_range(0..2))) as u32,
        };
    }
    query
}

#[test]
fn many_wild_queries_get_as_far_as_a_match_and_many_do_not() {
    let image = noise();
    for batch in answers(&mut CpuFrontEnd::new(&shape(), 1), ImageRef::Host(image.view().unwrap())).unwrap() {
        let found = batch.matches.iter().filter(|found| found.score > 0.0).count();
        assert!((QUERIES / 10..QUERIES * 9 / 10).contains(&found), "{found} of {QUERIES}");
    }
}
