//! Every public item of release fd23e14, used as a caller uses it. Never change this file to follow the library.
//!
//! It needs no feature and no other crate, so that `scripts/test-library` can build it against the bare library.

use std::ffi::c_void;
use std::fmt::Debug;
use std::hash::Hash;

use rigodom::nalgebra::{Isometry3, Matrix6, Vector2, Vector3, Vector6};
use rigodom::{
    Backend, Bayer, Camera, Condition, DeviceImage, Distortion, Encoding, Error, Estimate, FrameSet, Image, Lens,
    MAX_CAMERAS, MAX_IMAGE_SIDE, Motion, Odometry, OnGpuFault, Pair, PairStatus, Region, Release, Result, Rig,
    Settings, State, TensorMaps, Track, Tracked,
};

const WIDTH: usize = 256;
const HEIGHT: usize = 192;
const FOCAL_PX: [f64; 2] = [200.0, 200.0];
const CENTRE_PX: [f64; 2] = [127.5, 95.5];
/// The cameras face a wall, on which a pixel is then a centimetre.
const WALL_DISTANCE_M: f64 = 2.0;
const BASELINE_CM: usize = 10;
/// The rig moves to its right by this much a frame.
const STEP_CM: usize = 3;
const PERIOD_NS: i64 = 100_000_000;

/// The traits that callers rely on. It is enough that this compiles.
const _: () = {
    const fn plain<T: Debug + Clone + Send + Sync>() {}
    const fn comparable<T: Debug + Clone + PartialEq + Send + Sync>() {}
    const fn copied<T: Debug + Copy + Send + Sync>() {}
    const fn choice<T: Debug + Copy + Eq + Send + Sync>() {}
    const fn key<T: Debug + Copy + Eq + Hash + Send + Sync>() {}
    const fn error<T: std::error::Error + Clone + PartialEq + Send + Sync + 'static>() {}
    const fn sendable<T: Send>() {}

    plain::<(FrameSet, Release)>();
    comparable::<(Camera, Distortion, Lens, Rig, Settings)>();
    comparable::<(Estimate, Motion, PairStatus, Track)>();
    copied::<(Image, DeviceImage)>();
    choice::<(Backend, Bayer, Encoding, OnGpuFault, Pair, Region, TensorMaps)>();
    key::<(Condition, State)>();
    error::<Error>();
    sendable::<Odometry>();
};

fn camera(name: &str, x_m: f64) -> Result<Camera> {
    let lens = Lens::new(FOCAL_PX, CENTRE_PX, Distortion::None)?;
    Ok(Camera::new(name, lens, [WIDTH, HEIGHT], Isometry3::translation(x_m, 0.0, 0.0)))
}

fn stereo_rig() -> Result<Rig> {
    Rig::from_consecutive_pairs(vec![camera("left", 0.0)?, camera("right", BASELINE_CM as f64 / 100.0)?])
}

fn cpu_odometry() -> Result<Odometry> {
    let mut settings = Settings::default();
    settings.backend = Backend::Cpu;
    Odometry::new(stereo_rig()?, &settings)
}

/// What a camera sees from `x_cm` along a wall of square tiles in random greys.
fn wall(x_cm: usize) -> Vec<u8> {
    const TILE_PX: usize = 6;
    let grey = |x: usize, y: usize| {
        let tile = (1000 * (y / TILE_PX) + x / TILE_PX) as u64;
        let mixed = tile.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        ((mixed ^ (mixed >> 29)).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 56) as u8
    };
    (0..HEIGHT).flat_map(|y| (0..WIDTH).map(move |x| grey(x + x_cm, y))).collect()
}

fn stereo_images(frame: usize) -> [Vec<u8>; 2] {
    [wall(frame * STEP_CM), wall(frame * STEP_CM + BASELINE_CM)]
}

fn frame_set(stamp_ns: i64, images: &[Vec<u8>; 2]) -> Result<FrameSet<'_>> {
    let mut set = FrameSet::new();
    for (camera, pixels) in images.iter().enumerate() {
        set.insert(camera, stamp_ns, Image::mono8(pixels, WIDTH, HEIGHT)?);
    }
    Ok(set)
}

fn step(odometry: &mut Odometry, frame: usize) -> Result<Estimate> {
    odometry.step(&frame_set(frame as i64 * PERIOD_NS, &stereo_images(frame))?)
}

#[track_caller]
fn assert_at_frame(estimate: &Estimate, frame: usize) {
    let x_m = estimate.motion.as_ref().expect("a pose").odom_from_base.translation.x;
    assert!((x_m - (frame * STEP_CM) as f64 / 100.0).abs() < 0.002, "frame {frame} is at {x_m} m");
}

#[test]
fn each_lens_finds_the_ray_of_its_own_pixel() -> Result<()> {
    let ray = Vector3::new(-0.3, 0.2, 1.0).normalize();
    for distortion in [
        Distortion::None,
        Distortion::RadialTangential { k: [-0.2, 0.05, 0.0, 0.01, 0.0, 0.0], p: [1e-3, -1e-3] },
        Distortion::Equidistant { k: [0.02, -0.01, 0.0, 0.0] },
        Distortion::DoubleSphere { xi: -0.1, alpha: 0.55 },
        Distortion::ExtendedUnified { alpha: 0.55, beta: 1.05 },
        Distortion::Omni { xi: 0.8, k: [-0.05, 0.01], p: [1e-3, 0.0] },
        Distortion::FieldOfView { w: 0.8 },
    ] {
        let lens = Lens::new(FOCAL_PX, CENTRE_PX, distortion.clone())?;
        assert_eq!((lens.focal(), lens.centre(), lens.distortion()), (FOCAL_PX, CENTRE_PX, &distortion));
        let pixel: Vector2<f64> = lens.project(&ray).expect("a pixel");
        let found: Vector3<f64> = lens.unproject(&pixel).expect("a ray");
        assert!((found - ray).norm() < 1e-6, "{distortion:?} finds {found}");
    }
    assert!(matches!(Lens::new([0.0; 2], CENTRE_PX, Distortion::None), Err(Error::Calibration(_))));
    Ok(())
}

#[test]
fn a_rig_gives_back_its_cameras_and_pairs() -> Result<()> {
    let mut cameras = vec![camera("right", 0.1)?, camera("left", 0.0)?];
    assert_eq!(cameras[0].region, Region { x: 0, y: 0, width: WIDTH, height: HEIGHT });
    cameras[0].region.height = HEIGHT - 20;
    let rig = Rig::new(cameras, vec![Pair { left: 1, right: 0 }])?;
    assert_eq!(rig.pairs(), [Pair { left: 1, right: 0 }]);

    let Camera { name, lens, width, height, base_from_camera, region, .. } = rig.cameras()[0].clone();
    assert_eq!((name, lens.focal()), (String::from("right"), FOCAL_PX));
    assert_eq!((width, height, region.height), (WIDTH, HEIGHT, HEIGHT - 20));
    assert_eq!(base_from_camera, Isometry3::translation(0.1, 0.0, 0.0));
    Ok(())
}

#[test]
fn the_limits_are_no_lower() {
    for (limit, released) in [(MAX_CAMERAS, 8_usize), (MAX_IMAGE_SIDE, 16_384)] {
        assert!(limit >= released, "{limit} is under {released}");
    }
}

#[test]
fn each_encoding_makes_an_image() -> Result<()> {
    let encodings = [
        (Encoding::Mono8, 1),
        (Encoding::Nv12, 1),
        (Encoding::Bayer8(Bayer::Rggb), 1),
        (Encoding::Bayer8(Bayer::Bggr), 1),
        (Encoding::Bayer16 { pattern: Bayer::Gbrg, big_endian: false }, 2),
        (Encoding::Bayer16 { pattern: Bayer::Grbg, big_endian: true }, 2),
        (Encoding::Mono16 { big_endian: false }, 2),
        (Encoding::Uyvy, 2),
        (Encoding::Yuyv, 2),
        (Encoding::Rgb8, 3),
        (Encoding::Bgr8, 3),
        (Encoding::Rgba8, 4),
        (Encoding::Bgra8, 4),
    ];
    let bytes = vec![0; 4 * WIDTH * HEIGHT];
    for (encoding, pixel_bytes) in encodings {
        assert_eq!(encoding.pixel_bytes(), pixel_bytes, "{encoding:?}");
        let stride = pixel_bytes * WIDTH;
        let image = Image::new(&bytes, WIDTH, HEIGHT, stride, encoding)?;
        assert_eq!((image.width(), image.height()), (WIDTH, HEIGHT));
        assert!(matches!(Image::new(&bytes[..stride], WIDTH, HEIGHT, stride, encoding), Err(Error::Image(_))));
    }
    Ok(())
}

#[test]
fn each_setting_can_be_set_and_a_bad_one_is_refused() -> Result<()> {
    let mut settings = Settings::default();
    let choices = (settings.backend, settings.on_gpu_fault, settings.tensor_maps);
    assert_eq!(choices, (Backend::Auto, OnGpuFault::Cpu, TensorMaps::Auto));
    assert_eq!(choices, (Backend::default(), OnGpuFault::default(), TensorMaps::default()));

    settings.backend = Backend::Cpu;
    settings.on_gpu_fault = OnGpuFault::Exit;
    settings.tensor_maps = TensorMaps::Off;
    settings.max_features = 100_usize;
    settings.window_keyframes = 4_usize;
    settings.threads = 2_usize;
    settings.planar = true;
    settings.max_coast_s = 0.25_f64;
    settings.covariance_scale = 2.0_f64;
    let odometry = Odometry::new(stereo_rig()?, &settings)?;
    assert_eq!((odometry.backend(), odometry.rig()), (Backend::Cpu, &stereo_rig()?));

    // The range is checked before a GPU is looked for.
    (settings.backend, settings.tensor_maps, settings.max_features) = (Backend::Gpu, TensorMaps::On, 1);
    assert!(matches!(Odometry::new(stereo_rig()?, &settings), Err(Error::Settings(_))));
    Ok(())
}

#[test]
fn each_error_shows_its_text() {
    for kind in [Error::Calibration, Error::Image, Error::FrameSet, Error::Settings, Error::DeviceImage, Error::Gpu] {
        assert_eq!(kind(String::from("the reason")).to_string(), "the reason");
    }
}

#[test]
fn states_keep_their_names_and_conditions_stay_apart() {
    let states = [State::Waiting, State::Tracking, State::Degraded, State::Coasting, State::Lost];
    assert_eq!(states.map(State::name), ["waiting", "tracking", "degraded", "coasting", "lost"]);

    use Condition::{Absent, Blind, Disagrees, Frozen, Healthy, Misaligned, Swapped};
    let conditions = [Healthy, Absent, Blind, Frozen, Swapped, Misaligned, Disagrees];
    assert_eq!(std::collections::HashSet::from(conditions).len(), conditions.len());
}

#[test]
fn an_estimate_describes_the_motion_along_the_wall() -> Result<()> {
    let mut odometry = cpu_odometry()?;
    for frame in 0..3 {
        assert_at_frame(&step(&mut odometry, frame)?, frame);
    }
    let Estimate { stamp_ns, state, motion, cameras, inliers, residual_px, pairs, .. } = step(&mut odometry, 3)?;
    assert_eq!((stamp_ns, state, cameras), (3 * PERIOD_NS, State::Tracking, 2_usize));
    assert!(inliers > 30_usize && residual_px < 0.5_f64, "{inliers} inliers, {residual_px} px");

    let Motion { twist, pose_covariance, twist_covariance, .. } = motion.expect("a pose");
    assert!((twist - Vector6::new(0.3, 0.0, 0.0, 0.0, 0.0, 0.0)).norm() < 0.02, "{twist}");
    let covariances: [Matrix6<f64>; 2] = [pose_covariance, twist_covariance];
    assert!(covariances.iter().all(|covariance| covariance.cholesky().is_some()), "{covariances:?}");

    let pairs: Vec<PairStatus> = pairs;
    let stereo_rotation: Vector3<f64> = pairs[0].stereo_rotation;
    assert_eq!((pairs.len(), pairs[0].condition, pairs[0].inliers), (1, Condition::Healthy, inliers));
    assert!(stereo_rotation.norm() < 0.005, "{stereo_rotation}");

    let tracks: Vec<Track> = odometry.tracks();
    let is_on_the_wall = |&&Track { camera, pixel, distance_m, inlier, .. }: &&Track| {
        let ray = stereo_rig().unwrap().cameras()[camera].lens.unproject(&pixel).expect("a ray");
        inlier && (distance_m * ray.z - WALL_DISTANCE_M).abs() < 0.1
    };
    assert!(tracks.iter().filter(is_on_the_wall).count() > 30, "{tracks:?}");
    Ok(())
}

#[test]
fn submit_track_and_finish_do_what_step_does() -> Result<()> {
    let (mut at_once, mut in_parts) = (cpu_odometry()?, cpu_odometry()?);
    for frame in 0..3 {
        let (stamp_ns, images) = (frame as i64 * PERIOD_NS, stereo_images(frame));
        let set = frame_set(stamp_ns, &images)?;
        assert_eq!(set.stamp_ns(), Some(stamp_ns));

        in_parts.submit(0, stamp_ns, Image::mono8(&images[0], WIDTH, HEIGHT)?)?;
        let tracked: Tracked = in_parts.track(&set)?;
        assert_eq!(tracked.estimate(), &at_once.step(&set)?);
        let release: Release = tracked.finish()?;
        release.wait()?;
        assert_eq!(release.event(), None::<*mut c_void>, "host images need no event");
    }
    assert_eq!(Release::default().event(), None);
    assert!(matches!(in_parts.step(&FrameSet::default()), Err(Error::FrameSet(_))));
    Ok(())
}

#[test]
fn the_pose_outlasts_a_new_rig_and_a_clock_jump_but_not_a_reset() -> Result<()> {
    let mut odometry = cpu_odometry()?;
    step(&mut odometry, 0)?;
    step(&mut odometry, 1)?;
    odometry.set_rig(stereo_rig()?)?;
    assert_at_frame(&step(&mut odometry, 2)?, 2);

    let images = stereo_images(3);
    let from_the_past = frame_set(0, &images)?;
    assert!(matches!(odometry.step(&from_the_past), Err(Error::FrameSet(_))));
    odometry.resume();
    assert_at_frame(&odometry.step(&from_the_past)?, 3);

    odometry.reset();
    assert_at_frame(&step(&mut odometry, 4)?, 0);
    Ok(())
}

#[test]
#[allow(unsafe_code)]
fn a_tracker_on_the_cpu_refuses_device_images() -> Result<()> {
    // SAFETY: only a tracker on the CPU gets this image, and it touches neither device memory nor events.
    let side_by_side = unsafe {
        DeviceImage::new(0x1000_u64, 2 * WIDTH, HEIGHT, 2 * WIDTH, Encoding::Mono8)?.ready_after(std::ptr::null_mut())
    };
    let mut set = FrameSet::new();
    for camera in 0..2 {
        let half = side_by_side.rectangle(Region { x: camera * WIDTH, y: 0, width: WIDTH, height: HEIGHT })?;
        assert_eq!((half.width(), half.height()), (WIDTH, HEIGHT));
        set.insert_device(camera, 0, half);
    }
    assert!(matches!(cpu_odometry()?.step(&set), Err(Error::DeviceImage(_))));
    Ok(())
}
