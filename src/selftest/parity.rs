//! Each kernel against its twin on the CPU. The tolerance is none: they must give the same bits.

use anyhow::{Result, ensure};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg32;

use super::{Clip, SIZES, strict_settings, wild_queries};
use crate::cuda::Context;
use crate::frontend::Opener;
use crate::frontend::gpu::kernels::Kernels;
use crate::frontend::gpu::tensor_maps::Probe;
use crate::frontend::work::{Batch, Capture, LEVELS, Layout, Query, Shape};
use crate::frontend::{CpuFrontEnd, FrontEnd, GpuFrontEnd, Images, Meanwhile, PairSet, Pyramid, Side};
use crate::image::{DeviceRows, ImageRef, OwnedImage};
use crate::selftest::storage::{ImageStore, MemoryKind};
use crate::{Backend, Encoding, Error, Image, Odometry, Release, Settings};

pub fn check(context: &Context, clip: &Clip) -> Result<String> {
    let settings = strict_settings();
    pyramids(context)?;
    encodings(context, &settings)?;
    wild_queries::check(context)?;
    let context = context.clone();
    let opener = Opener::of_gpu(&settings, move |shape, settings| Ok(Box::new(Twins::new(&context, shape, settings)?)));
    let estimates = clip.play(&mut Odometry::with_opener(clip.rig.clone(), &settings, opener)?)?;
    let inliers: usize = estimates.iter().map(|estimate| estimate.inliers).sum();
    ensure!(inliers > 0, "nothing was tracked");
    Ok(format!(
        "luma, pyramids, corners, descriptors, wild queries and the matches of {inliers} tracks have the CPU's bits"
    ))
}

fn pyramids(context: &Context) -> Result<()> {
    let kernels = Kernels::load(context)?;
    for [width, height] in SIZES {
        let layout = Layout::new(width, height);
        let (_, built) = Probe::new(context, &layout)?.build(&kernels, 1)?;
        let mut expected = Pyramid::new(layout);
        expected.build(Image::new(&built, width, height, layout.0[0].pitch as usize, Encoding::Mono8)?);
        for (level, place) in (0..LEVELS).zip(layout.0) {
            let mut rows = built[place.offset as usize..][..place.bytes()].chunks(place.pitch as usize).zip(0..);
            let same = rows.all(|(row, y)| row.starts_with(expected.plane(level).row(y)));
            ensure!(same, "level {level} of a {width}x{height} pyramid differs from the CPU's");
        }
    }
    Ok(())
}

/// Noise in each encoding must give the CPU's corners, and its matches in crops from the GPU and from the host.
fn encodings(context: &Context, settings: &Settings) -> Result<()> {
    let [width, height] = SIZES[0];
    let shape = Shape { pairs: vec![[Layout::new(width, height); 2]], bank_slots: 1, batch_size: 2, download_bytes: 1 };
    let Twins { mut cpu, mut gpu } = Twins::new(context, &shape, settings)?;
    let (mut random, mut store) = (Pcg32::seed_from_u64(2), ImageStore::new(MemoryKind::Device)?);
    let encodings = [
        Encoding::Mono8,
        Encoding::Nv12,
        Encoding::Uyvy,
        Encoding::Yuyv,
        Encoding::Rgb8,
        Encoding::Bgr8,
        Encoding::Rgba8,
        Encoding::Bgra8,
    ];
    let reference = Capture { pixel: [70, 30], ..Capture::default() };
    let query = Query { reference, pixel: [70.3, 29.8], warp: [1.0, 0.0, 0.0, 1.0], ..Query::default() };
    // The second takes a large crop. The patch is not of its scale, so what it finds may be nothing.
    let queries = [query, Query { level_shift: -1, ..query }];
    for encoding in encodings {
        // Some rows start on 16 bytes, and most do not.
        let stride = width * encoding.pixel_bytes() + 3;
        let mut picture = OwnedImage { data: vec![0; stride * height], width, height, stride, encoding };
        random.fill_bytes(&mut picture.data);
        let stored = store.insert(picture.clone())?;
        let look = |frontend: &mut dyn FrontEnd, source| {
            let mut batches = [Batch::default()];
            frontend.load(&[Some(source), None, None, None])?;
            frontend.detect(PairSet::only(0), &Images::default(), &mut batches)?;
            batches[0].captures.push(reference);
            frontend.align(PairSet::only(0), Side::Left, &mut batches)?;
            let mut in_crops = [Batch { queries: queries.to_vec(), ..Batch::default() }];
            frontend
                .align_in_crops(&[Some(source), None, None, None], &mut in_crops, &mut || ())
                .map(|()| (batches, in_crops))
        };
        let (on_host, on_device) = (ImageRef::Host(picture.view()?), stored.view()?);
        let expected = look(&mut cpu, on_host)?;
        ensure!(expected.1[0].matches[0].score > 0.0, "a crop of {encoding:?} has no match");
        let same = look(&mut gpu, on_device)? == expected && look(&mut gpu, on_host)? == expected;
        ensure!(same, "the luma of {encoding:?} differs from the CPU's");
    }
    Ok(())
}

/// Does everything on both front ends, and fails at the first difference.
struct Twins {
    cpu: CpuFrontEnd,
    gpu: GpuFrontEnd,
}

impl Twins {
    fn new(context: &Context, shape: &Shape, settings: &Settings) -> crate::Result<Self> {
        Ok(Self { cpu: CpuFrontEnd::new(shape, settings.threads), gpu: GpuFrontEnd::new(context, shape, settings)? })
    }

    fn both(
        &mut self,
        what: &str,
        batches: &mut [Batch],
        mut work: impl FnMut(&mut dyn FrontEnd, &mut [Batch]) -> crate::Result<()>,
    ) -> crate::Result<()> {
        let mut expected = batches.to_vec();
        work(&mut self.cpu, &mut expected)?;
        work(&mut self.gpu, batches)?;
        if batches == expected {
            return Ok(());
        }
        let mut matches = batches.iter().zip(&expected).flat_map(|(gpu, cpu)| gpu.matches.iter().zip(&cpu.matches));
        let example = matches.find(|(gpu, cpu)| gpu != cpu).map(|(gpu, cpu)| format!(": {gpu:?} against {cpu:?}"));
        Err(Error::Gpu(format!("the {what} differ from the CPU's{}", example.unwrap_or_default())))
    }
}

impl FrontEnd for Twins {
    fn backend(&self) -> Backend {
        Backend::Gpu
    }

    fn accepts(&self, rows: &DeviceRows) -> crate::Result<()> {
        self.cpu.accepts(rows)
    }

    fn download(&mut self, rows: &DeviceRows, bytes: &mut Vec<u8>) -> crate::Result<()> {
        self.cpu.download(rows, bytes)
    }

    fn load(&mut self, lefts: &Images) -> crate::Result<()> {
        self.both("pyramids", &mut [], |frontend, _| frontend.load(lefts))
    }

    fn detect(&mut self, pairs: PairSet, rights: &Images, batches: &mut [Batch]) -> crate::Result<()> {
        self.both("corners", batches, |frontend, batches| frontend.detect(pairs, rights, batches))
    }

    fn align(&mut self, pairs: PairSet, side: Side, batches: &mut [Batch]) -> crate::Result<()> {
        self.both("matches", batches, |frontend, batches| frontend.align(pairs, side, batches))
    }

    fn align_in_crops(&mut self, lefts: &Images, batches: &mut [Batch], meanwhile: Meanwhile) -> crate::Result<()> {
        self.both("matches in crops", batches, |frontend, batches| frontend.align_in_crops(lefts, batches, meanwhile))
    }

    fn describe(&mut self, pairs: PairSet, batches: &mut [Batch]) -> crate::Result<()> {
        self.both("descriptors", batches, |frontend, batches| frontend.describe(pairs, batches))
    }

    fn release(&mut self) -> crate::Result<Release> {
        self.gpu.release()
    }
}
