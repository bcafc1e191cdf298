//! The tracker with an IMU: one that is right, one that is wrong, and one that has to carry the pose.

use super::*;
use crate::sim::Block;
use crate::{Imu, ImuCondition, ImuStatus};

pub(super) fn imu() -> Imu {
    Imu::new(Isometry3::new(Vector3::new(-0.12, 0.06, -0.09), Vector3::new(2.0, 2.1, 0.1)))
}

/// Under way and tilted at the first frame, and swinging by up to a radian a second.
fn carried(time_s: f64) -> Isometry3<f64> {
    let wave = |amplitude: f64, rate: f64| amplitude * (rate * time_s + rate).sin();
    let tilt = Vector3::new(0.15 + wave(0.1, 3.7), wave(0.12, 4.9) - 0.1, wave(0.2, 4.1));
    standard_path(2.0 + time_s) * Isometry3::new(Vector3::z() * wave(0.04, 5.3), tilt)
}

pub(super) fn fusing() -> Settings {
    Settings { fuse_imu: true, ..Settings::default() }
}

/// The tracker is told of [`imu`], and the samples come from `real`.
pub(super) fn drive_with(real: Imu, settings: &Settings, seed: u64) -> Drive {
    drive_on(&rig(1), real, settings, seed)
}

fn drive_on(rig: &Rig, real: Imu, settings: &Settings, seed: u64) -> Drive {
    let mut drive = Drive::with(rig.clone().with_imu(imu()).unwrap(), rig, settings, seed);
    (drive.path, drive.imu) = (carried, Some(ImuSimulator::new(real, -100_000_000, 5_000_000, seed)));
    drive
}

impl Outcome {
    pub(super) fn imu(&self) -> &ImuStatus {
        self.estimate.imu.as_ref().unwrap()
    }

    pub(super) fn tilt_deg(&self) -> f64 {
        (self.truth.rotation * self.imu().up.unwrap()).angle(&Vector3::z()).to_degrees()
    }

    fn odom_tilt_deg(&self) -> f64 {
        (self.motion().odom_from_base * self.truth.inverse() * Vector3::z()).angle(&Vector3::z()).to_degrees()
    }

    /// Of the position, in odom axes, with an earlier pose laid on the truth.
    pub(super) fn drift_since(&self, earlier: &Self) -> Vector3<f64> {
        let truth = earlier.motion().odom_from_base * earlier.truth.inv_mul(&self.truth);
        self.motion().odom_from_base.translation.vector - truth.translation.vector
    }
}

impl Drive {
    fn worst_drift_m(&self) -> f64 {
        self.results.iter().map(|outcome| outcome.drift_since(&self.results[0]).norm()).fold(0.0, f64::max)
    }

    fn run_dark(&mut self, frames: usize) -> &[Outcome] {
        self.simulator.gain = 0.0;
        self.run(frames);
        self.simulator.gain = 1.0;
        &self.results[self.results.len() - frames..]
    }
}

#[test]
fn a_rig_that_starts_moving_and_tilted_finds_gravity_and_the_clock_and_the_mount_of_its_imu() {
    let turn = nalgebra::UnitQuaternion::from_scaled_axis(Vector3::new(0.02, -0.03, 0.01));
    for offset_s in [0.008, -0.12] {
        let real = Imu { base_from_imu: imu().base_from_imu * turn, time_offset_s: offset_s, ..imu() };
        let mut drive = drive_with(real, &fusing(), 1);
        assert_all(drive.run(150), State::Tracking);
        assert!(drive.results[60..].iter().all(|outcome| outcome.tilt_deg() < 1.0));
        assert!(drive.last().tilt_deg() < 0.25, "{}", drive.last().tilt_deg());
        let found = *drive.odometry.refined_rig().imu().unwrap();
        assert!((found.time_offset_s - offset_s).abs() < 5e-4, "{found:?}");
        assert!(found.base_from_imu.rotation.angle_to(&real.base_from_imu.rotation) < 0.004, "{found:?}");
        assert!(drive.worst_drift_m() < 0.02, "{}", drive.worst_drift_m());
        assert_honest(&drive.results);
    }
}

#[test]
fn the_imu_carries_the_pose_through_a_dark_second_with_a_covariance_that_fits() {
    let (seeds, mut nees) = (full_or(20, 3), 0.0);
    for seed in 0..seeds {
        let mut drive = drive_on(&reported_rig(1), imu(), &fusing(), seed);
        let lit = drive.run(full_or(150, 90)).len() - 1;
        let dark = drive.run_dark(30);
        assert_all(dark, State::Coasting);
        assert!(dark.iter().all(|it| it.twist_error().amax() < 5.0 && it.motion().twist_covariance.amax() < 0.01));
        let (before, after) = (&drive.results[lit], drive.last());
        let (error, gained) = (after.drift_since(before), drive.odometry.output.unmeasured_covariance());
        nees += error.dot(&gained.fixed_view::<3, 3>(0, 0).cholesky().unwrap().solve(&error)) / seeds as f64;
        assert!(error.norm() < full_or(0.04, 0.03), "{error}");
        assert_all(&drive.run(15)[2..], State::Tracking);
        assert!(drive.worst_drift_m() < full_or(0.08, 0.04));
    }
    println!("position NEES after a dark second: {nees:.2}");
    assert!(full_or(1.5..6.0, 0.5..9.0).contains(&nees), "{nees}");
}

#[test]
fn the_imu_carries_the_pose_for_as_long_as_the_settings_say() {
    for (max_coast_s, max_inertial_coast_s, frames) in [(0.2, 0.71, 21), (0.51, 0.1, 15), (0.0, 3.0, 0)] {
        let mut drive = drive_with(imu(), &Settings { max_coast_s, max_inertial_coast_s, ..fusing() }, 2);
        drive.run(25);
        // The last frame set is stamped 0.8 s.
        drive
            .imu
            .as_mut()
            .unwrap()
            .samples_until(1_000_000_000, carried)
            .into_iter()
            .for_each(|it| drive.odometry.push_imu(it));
        assert!(drive.odometry.imu_motion(820_000_000).is_some());
        assert_eq!(drive.odometry.imu_motion(1_000_000_000).is_some(), frames == 21);
        let (coasting, lost) = drive.run_dark(25).split_at(frames);
        assert_all(coasting, State::Coasting);
        assert_all(lost, State::Lost);
    }
}

#[test]
fn a_wrong_imu_is_named_and_left_out() {
    type Case = (fn(&mut ImuSample), fn(ImuCondition) -> bool);
    let cases: [Case; 7] = [
        (|it| it.accel /= 9.81, |it| matches!(it, ImuCondition::AccelerometerUnit { magnitude: 0.9..1.1 })),
        (|it| it.gyro *= 57.3, |it| matches!(it, ImuCondition::GyroUnit { factor: 56.0..59.0 })),
        (|it| it.gyro.swap_rows(0, 1), |it| it == ImuCondition::Mirrored),
        (
            |it| {
                [&mut it.gyro, &mut it.accel]
                    .into_iter()
                    .for_each(|it| *it = Isometry3::rotation(Vector3::z() * 0.5) * *it)
            },
            |it| matches!(it, ImuCondition::Turned { rotation } if (rotation + Vector3::z() * 0.5).norm() < 0.02),
        ),
        (|it| it.gyro = Vector3::zeros(), |it| it == ImuCondition::GyroDisagrees),
        (|it| it.accel = -it.accel, |it| it == ImuCondition::AccelerometerDisagrees),
        (|it| it.stamp_ns = it.stamp_ns.min(1_500_000_000), |it| it == ImuCondition::Silent),
    ];
    let mut alone = drive_with(imu(), &Settings::default(), 3);
    let shots: Vec<_> = (0..90).map(|_| (alone.shots(), alone.run(1).len()).0).collect();
    for (index, (spoil, is_expected)) in cases.into_iter().enumerate() {
        let mut drive = drive_with(imu(), &fusing(), 3);
        drive.spoil_imu = spoil;
        shots.iter().for_each(|shots| _ = drive.feed(shots));
        assert_all(&drive.results, State::Tracking);
        let mut blamed = drive.results.iter().map(|outcome| outcome.imu().condition);
        assert!(
            blamed.all(|it| is_expected(it) || [ImuCondition::Starting, ImuCondition::Fused].contains(&it)),
            "{index}"
        );
        assert!(is_expected(drive.last().imu().condition), "{index}: {:?}", drive.last().imu());
        assert!(drive.worst_drift_m() < 1.5 * alone.worst_drift_m(), "{index}: {}", drive.worst_drift_m());
    }
}

#[test]
fn an_imu_that_is_ten_times_noisier_than_stated_is_found_to_be_so() {
    let mut real = imu();
    real.noise.gyro_noise_density *= 10.0;
    real.noise.accel_noise_density *= 10.0;
    let mut drive = drive_with(real, &fusing(), 4);
    let ImuStatus { condition, gyro_noise_factor, accel_noise_factor, .. } = *drive.run(150)[149].imu();
    assert_eq!(condition, ImuCondition::Fused);
    assert!(
        [gyro_noise_factor, accel_noise_factor].iter().all(|it| (3.0..30.0).contains(it)),
        "{:?}",
        drive.last().imu()
    );
    assert_honest(&drive.results);
}

#[test]
fn a_noisy_gyro_is_not_blamed_while_the_rig_does_not_turn() {
    let mut real = imu();
    real.noise.gyro_noise_density = 0.008;
    let mut drive = drive_with(real, &fusing(), 4);
    drive.path = |time_s| Isometry3::translation(0.5 * time_s, 0.0, 0.0);
    assert!(drive.run(60).iter().all(|it| [ImuCondition::Starting, ImuCondition::Fused].contains(&it.imu().condition)));
}

#[test]
fn one_wrong_sample_of_any_size_in_a_dark_frame_is_not_carried_on_against_the_images() {
    let spikes: [fn(&mut ImuSample); 3] = [
        |it| it.accel.x += 4.0 * f64::from(it.stamp_ns == 1_990_000_000),
        |it| it.accel.x += 160.0 * f64::from(it.stamp_ns == 1_990_000_000),
        |it| it.gyro.y += 3.0 * f64::from(it.stamp_ns == 1_990_000_000),
    ];
    for spike in spikes {
        let mut drive = drive_with(imu(), &fusing(), 4);
        drive.spoil_imu = spike;
        drive.run(60);
        drive.run_dark(1);
        // New landmarks leave the IMU as the only witness.
        drive.odometry.tracker.forget();
        assert_all(&drive.run(20)[3..], State::Tracking);
        assert!(drive.worst_drift_m() < 0.05, "{}", drive.worst_drift_m());
    }
}

#[test]
fn the_imu_is_fused_with_pairs_that_take_turns_and_when_one_dies() {
    for (seed, delay_ms) in [(1, 3), (2, 11), (3, 16)] {
        let mut drive = Drive::with(rig(2).with_imu(imu()).unwrap(), &rig(2), &fusing(), seed);
        (drive.path, drive.imu) = (carried, Some(ImuSimulator::new(imu(), -100_000_000, 5_000_000, seed)));
        let turns = (0..90).flat_map(|frame| [(frame, 0), (frame, 1)]);
        for (frame, pair) in turns.filter(|&(frame, pair)| frame < 60 || pair == 1) {
            drive.feed_pair(pair, frame * INTERVAL_NS + pair as i64 * delay_ms * 1_000_000);
        }
        for outcome in &drive.results[50..] {
            let (drift_m, twist_error) =
                (outcome.drift_since(&drive.results[0]).norm(), outcome.motion().twist - outcome.twist);
            assert_eq!(outcome.imu().condition, ImuCondition::Fused);
            assert!(drift_m < 0.007 && twist_error.xyz().norm() < 0.03, "{delay_ms} ms: {drift_m} m, {twist_error}");
        }
        assert!(drive.last().tilt_deg() < 0.5 && drive.worst_drift_m() < 0.02);
        assert_honest(&drive.results);
    }
}

#[test]
fn an_aligned_odom_waits_for_gravity_and_starts_unaligned_without_it() {
    let settings = Settings { align_odom_to_gravity: true, ..fusing() };
    let mut drive = drive_with(imu(), &settings, 5);
    let first = drive.run(120).iter().position(|outcome| outcome.estimate.motion.is_some()).unwrap();
    assert!((10..=30).contains(&first));
    assert_all(&drive.results[..first], State::Waiting);
    assert_eq!(drive.results[first].motion().odom_from_base.translation.vector, Vector3::zeros());
    assert!(drive.last().odom_tilt_deg() < 0.3);

    let mut drive = drive_with(imu(), &settings, 5);
    drive.imu = None;
    let first = drive.run(65).iter().find_map(|outcome| outcome.estimate.motion.as_ref()).unwrap();
    assert_eq!(first.odom_from_base, Isometry3::identity());
}

#[test]
fn an_aligned_odom_is_level_after_a_loss_in_which_the_rig_has_tilted() {
    let settings = Settings { align_odom_to_gravity: true, max_inertial_coast_s: 0.5, ..fusing() };
    let mut drive = drive_with(imu(), &settings, 5);
    drive.run(90);
    assert_all(&drive.run_dark(70)[16..], State::Lost);
    for outcome in &drive.run(10)[1..] {
        let tilt_sigma_deg = outcome.motion().pose_covariance.diagonal().rows(3, 2).max().sqrt().to_degrees();
        assert!(outcome.odom_tilt_deg() < 1.0 && tilt_sigma_deg < 2.0, "{} {tilt_sigma_deg}", outcome.odom_tilt_deg());
    }
}

#[test]
fn the_pose_is_carried_forward_to_each_sample_and_that_changes_nothing() {
    let [mut asked, mut plain] = [(); 2].map(|()| drive_with(imu(), &fusing(), 6));
    plain.run(61);
    asked.run(60);
    for stamp_ns in (1_970_000_000..2_000_000_000).step_by(5_000_000) {
        let ahead = asked.odometry.imu_motion(stamp_ns).unwrap();
        let last = asked.last();
        let truth = |later_s: f64| carried(stamp_ns as f64 * 1e-9 + later_s);
        let step = last.motion().odom_from_base.inv_mul(&ahead.motion.odom_from_base);
        assert!(log(&step.inv_mul(&last.truth.inv_mul(&truth(0.0)))).amax() < 1e-3);
        let error = ahead.motion.twist - log(&truth(-1e-4).inv_mul(&truth(1e-4))) / 2e-4;
        assert!(error.amax() < 0.03 && (ahead.stamp_ns - stamp_ns).abs() < 500_000, "{error}");
    }
    assert_eq!(asked.run(1)[0].estimate, plain.last().estimate);
}

#[test]
fn the_imu_joins_again_after_time_goes_back_and_after_a_reset() {
    let mut drive = drive_with(imu(), &fusing(), 7);
    for restart in [Odometry::resume, Odometry::reset, Odometry::resume] {
        assert!(drive.run(30).iter().all(|outcome| outcome.estimate.motion.is_some()));
        assert!(drive.last().tilt_deg() < 1.5);
        restart(&mut drive.odometry);
        (drive.frame, drive.imu) = (0, Some(ImuSimulator::new(imu(), -100_000_000, 5_000_000, 7)));
    }
    let ImuStatus { counts, .. } = drive.last().imu();
    assert_eq!([counts.late, counts.repeated, counts.gaps], [0; 3]);
}

#[test]
fn the_imu_tells_the_world_from_a_wall_that_closes_in_and_moves_with_the_rig() {
    let drift_m = |settings: &Settings, seed| {
        let mut drive = drive_with(imu(), settings, seed);
        drive.run(60);
        for frame in 0..50 {
            let across_m = 2.8 * (f64::from(frame) / 25.0 - 1.0).abs().powi(3);
            let world_from_block = standard_path(2.0 + drive.time_s()) * Isometry3::translation(1.2, across_m, 0.0);
            drive.simulator.scene.mover = Some(Block { world_from_block, size_m: Vector3::new(0.1, 3.4, 3.0) });
            drive.run(1);
        }
        drive.worst_drift_m()
    };
    assert!(drift_m(&Settings::default(), 8) > 0.3);
    // With some seeds the wall takes the pose in a frame in which nothing contests it.
    for seed in full_or(1..=20, 6..=8) {
        let fused_m = drift_m(&fusing(), seed);
        assert!(fused_m < 0.05, "{fused_m} m with the seed {seed}");
    }
}

#[test]
fn a_rig_at_rest_stays_where_it_is_and_learns_nothing_false_of_its_imu() {
    let mut drive = drive_on(&reported_rig(1), imu(), &fusing(), 9);
    drive.path = still;
    drive.run(full_or(18_000, 150));
    println!("at rest with an IMU: within {:.2} mm", 1e3 * drive.worst_drift_m());
    drive.assert_within_m(0.002);
    assert!(drive.results[30..].iter().all(|outcome| outcome.imu().condition == ImuCondition::Fused));
    assert!(drive.last().imu().time_offset_s.abs() < 1e-4);
}
