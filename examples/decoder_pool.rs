//! Feeds the tracker frames that are already on the GPU, as a hardware decoder would.
//!
//! A producer thread tiles six cameras into wide NV12 frames from a small pool, and overwrites each frame the moment it
//! is released. A second tracker gets the same pixels as host images, to show that the poses are the same.
//!
//! `cargo run --release --example decoder_pool -- [FRAMES]`

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::mpsc::{Receiver, Sender, channel};

use anyhow::{Result, ensure};
use cudarc::driver::sys as cuda;
use rand::{RngExt, SeedableRng};
use rigodom::nalgebra::Isometry3;
use rigodom::{
    Backend, Camera, DeviceImage, Distortion, Encoding, FrameSet, Image, Lens, Odometry, Region, Release, Rig, Settings,
};

const CAMERAS: usize = 6;
const SIZE: [usize; 2] = [1280, 720];
/// The composite frame: each camera has a sixth of its width.
const FRAME_WIDTH: usize = 12_288;
const FRAME_BYTES: usize = FRAME_WIDTH * SIZE[1] * 3 / 2;
const POOL_FRAMES: usize = 3;
/// The cameras slide along a wall, at a distance where a pixel is 5 mm.
const WALL: [usize; 2] = [2048, 1024];
const METRES_PER_PX: f64 = 0.005;

/// A frame of the pool, and the event that the producer records once it has filled it.
struct PooledFrame {
    address: u64,
    ready: usize,
}

/// The wall's pixel at the top left of a camera's view.
fn corner(camera: usize, frame: usize) -> [usize; 2] {
    [3 * (frame % 400).abs_diff(200) + 24 * (camera % 2), 150 * (camera / 2)]
}

fn tile(camera: usize) -> Region {
    Region { x: camera * FRAME_WIDTH / CAMERAS, y: 0, width: SIZE[0], height: SIZE[1] }
}

fn rig() -> Result<Rig> {
    let lens = Lens::new([640.0; 2], [639.5, 359.5], Distortion::None)?;
    let camera = |index| {
        let [x, y] = corner(index, 200).map(|pixel| pixel as f64 * METRES_PER_PX);
        Camera::new(format!("camera {index}"), lens.clone(), SIZE, Isometry3::translation(x, y, 0.0))
    };
    Ok(Rig::from_consecutive_pairs((0..CAMERAS).map(camera).collect())?)
}

/// Fills each frame that comes back, and passes it on.
///
/// # Safety
///
/// `context` must own `wall` and the pool, and outlive this call.
unsafe fn produce(
    context: usize,
    wall: u64,
    frames: usize,
    free: Receiver<(PooledFrame, Release)>,
    full: Sender<PooledFrame>,
) -> Result<()> {
    // SAFETY: every copy lies within the wall and the frame.
    unsafe {
        let mut stream = null_mut();
        cuda::cuCtxSetCurrent(context as _).result()?;
        cuda::cuStreamCreate(&mut stream, cuda::CUstream_flags::CU_STREAM_NON_BLOCKING as u32).result()?;
        for (frame, (pooled, release)) in (0..frames).zip(free) {
            if let Some(released) = release.event() {
                cuda::cuStreamWaitEvent(stream, released.cast(), 0).result()?;
            }
            cuda::cuMemsetD8Async(pooled.address, 128, FRAME_BYTES, stream).result()?;
            for camera in 0..CAMERAS {
                let ([x, y], kind) = (corner(camera, frame), cuda::CUmemorytype::CU_MEMORYTYPE_DEVICE);
                #[rustfmt::skip]
                let copy = cuda::CUDA_MEMCPY2D {
                    srcDevice: wall, srcXInBytes: x, srcY: y, srcPitch: WALL[0], srcMemoryType: kind,
                    dstDevice: pooled.address, dstXInBytes: tile(camera).x, dstY: 0, dstPitch: FRAME_WIDTH, dstMemoryType: kind,
                    srcHost: null_mut(), srcArray: null_mut(), dstHost: null_mut(), dstArray: null_mut(),
                    WidthInBytes: SIZE[0], Height: SIZE[1],
                };
                cuda::cuMemcpy2DAsync_v2(&copy, stream).result()?;
            }
            cuda::cuEventRecord(pooled.ready as _, stream).result()?;
            full.send(pooled)?;
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    let frames = std::env::args().nth(1).map_or(Ok(300), |count| count.parse())?;
    let mut random = rand_pcg::Pcg32::seed_from_u64(1);
    let blocks = image::GrayImage::from_fn(WALL[0] as u32 / 8, WALL[1] as u32 / 8, |_, _| [random.random()].into());
    let wall = image::imageops::resize(&blocks, WALL[0] as u32, WALL[1] as u32, image::imageops::Triangle).into_raw();

    let ((give_back, free), (pass_on, full)) = (channel(), channel());
    let (mut context, mut wall_on_gpu) = (null_mut(), 0);
    // SAFETY: these calls create objects that live until the process ends.
    unsafe {
        ensure!(cuda::is_culib_present(), "this example needs an NVIDIA GPU");
        cuda::cuInit(0).result()?;
        cuda::cuCtxCreate_v2(&mut context, 0, 0).result()?;
        cuda::cuMemAlloc_v2(&mut wall_on_gpu, wall.len()).result()?;
        cuda::cuMemcpyHtoD_v2(wall_on_gpu, wall.as_ptr().cast(), wall.len()).result()?;
        cuda::cuCtxSynchronize().result()?;
        for _ in 0..POOL_FRAMES {
            let (mut address, mut ready) = (0, null_mut());
            cuda::cuMemAlloc_v2(&mut address, FRAME_BYTES).result()?;
            cuda::cuEventCreate(&mut ready, cuda::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32).result()?;
            give_back.send((PooledFrame { address, ready: ready as usize }, Release::default()))?;
        }
    }
    // The decoder's context is current, so the trackers work in it.
    let mut settings = Settings::default();
    settings.backend = Backend::Gpu;
    let (mut odometry, mut reference) = (Odometry::new(rig()?, &settings)?, Odometry::new(rig()?, &settings)?);
    let context = context as usize;
    // SAFETY: the context is never destroyed.
    let producer = std::thread::spawn(move || unsafe { produce(context, wall_on_gpu, frames, free, pass_on) });

    for (frame, pooled) in full.into_iter().enumerate() {
        let stamp_ns = frame as i64 * 33_333_333;
        // SAFETY: the producer has recorded the event, and writes the frame again only after its release.
        let composite = unsafe {
            DeviceImage::new(pooled.address, FRAME_WIDTH, SIZE[1], FRAME_WIDTH, Encoding::Nv12)?
                .ready_after(pooled.ready as *mut c_void)
        };
        let (mut on_device, mut on_host) = (FrameSet::new(), FrameSet::new());
        for camera in 0..CAMERAS {
            let [x, y] = corner(camera, frame);
            on_device.insert_device(camera, stamp_ns, composite.rectangle(tile(camera))?);
            on_host.insert(
                camera,
                stamp_ns,
                Image::new(&wall[y * WALL[0] + x..], SIZE[0], SIZE[1], WALL[0], Encoding::Mono8)?,
            );
        }
        let tracked = odometry.track(&on_device)?;
        let estimate = tracked.estimate().clone();
        // The producer hangs up after its last frame.
        give_back.send((pooled, tracked.finish()?)).ok();

        ensure!(
            estimate.inliers > 0 && estimate == reference.step(&on_host)?,
            "frame {frame} differs from the host images'"
        );
        if let Some(motion) = estimate.motion.filter(|_| frame % (frames / 10).max(1) == 0) {
            println!("frame {frame}: {}, x = {:.4} m", estimate.state.name(), motion.odom_from_base.translation.x);
        }
    }
    producer.join().expect("the producer does not panic")?;
    println!("{frames} frames from the pool gave the poses of the host images");
    Ok(())
}
