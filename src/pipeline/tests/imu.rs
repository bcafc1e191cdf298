//! An IMU beside the cameras: when its samples come, and what is said about a wrong one.

use nalgebra::Vector3;

use super::*;
use crate::calibration::live::tests::link;
use crate::sim::ImuSimulator;
use crate::{Imu, ImuCondition, ImuSample};

const PERIOD_NS: i64 = 5_000_000;
const SMALL: [usize; 2] = [160, 120];

fn mount() -> Isometry3<f64> {
    Isometry3::new(Vector3::new(0.05, -0.02, 0.1), Vector3::new(0.0, 0.0, 1.0))
}

/// A robot with an IMU, whose samples each test sends as it likes.
struct Inertial {
    robot: Robot,
    samples: Vec<ImuSample>,
    sent: usize,
}

impl Inertial {
    fn unplaced(params: Params) -> Self {
        let rig = standard_rig(1, SMALL, LensKind::Pinhole).unwrap();
        let robot = Robot::uncalibrated(rig, Params { tracking_mode: 1, ..params }).calibrated();
        let mut samples = ImuSimulator::new(Imu::new(mount()), -PERIOD_NS, PERIOD_NS, 1)
            .samples_until(150 * INTERVAL_NS, standard_path);
        samples.iter_mut().for_each(|sample| sample.stamp_ns += START_NS);
        Self { robot, samples, sent: 0 }
    }

    fn new() -> Self {
        Self::unplaced(cpu()).placed()
    }

    fn placed(mut self) -> Self {
        self.robot.pipeline.on_transforms(&TfMessage { transforms: vec![link("base_link", "imu", mount())] });
        self
    }

    /// Sends those of the first `count` samples that it has not sent yet.
    fn send(&mut self, count: usize) {
        for sample in self.samples.iter().take(count).skip(self.sent) {
            self.robot.pipeline.take(Input::of_imu(*sample, "imu".into())).unwrap();
        }
        self.sent = self.sent.max(count);
    }

    /// Sends each frame after the samples up to `lead_ns` beyond its instant.
    fn play(&mut self, frames: Range<i64>, lead_ns: i64) {
        for frame in frames {
            self.send(((frame * INTERVAL_NS + lead_ns) / PERIOD_NS + 2).max(0) as usize);
            self.robot.play(frame..frame + 1);
        }
    }

    fn condition(&self) -> ImuCondition {
        self.robot.estimates.last().unwrap().1.imu.as_ref().unwrap().condition
    }

    fn codes(&self) -> Vec<&str> {
        self.robot.pipeline.findings().iter().map(|finding| finding.code).collect()
    }

    fn poses(&self) -> Vec<Motion> {
        self.robot.motions().map(|(_, motion)| motion.clone()).collect()
    }
}

#[test]
fn samples_that_come_after_their_images_give_the_poses_of_samples_far_ahead() {
    let (mut ahead, mut behind) = (Inertial::new(), Inertial::new());
    ahead.play(0..30, 300_000_000);
    for frame in 0..30 {
        behind.play(frame..frame + 1, -10_000_000);
        assert_eq!(behind.robot.estimates.len() as i64, frame.max(1), "the set waits, once the IMU has been heard");
        behind.send(((frame * INTERVAL_NS) / PERIOD_NS + 5) as usize);
        behind.robot.step(frame);
    }
    assert_eq!((ahead.condition(), ahead.codes(), behind.codes()), (ImuCondition::Fused, vec![], vec![]));
    assert!(ahead.poses() == behind.poses() && ahead.robot.worst_error_m() < 0.03);

    let newest_ns = ahead.samples[ahead.sent - 1].stamp_ns;
    let carried = ahead.robot.pipeline.imu_motion(newest_ns).unwrap();
    let truth = standard_path(0.0).inv_mul(&standard_path((carried.stamp_ns - START_NS) as f64 / 1e9));
    assert!((carried.motion.odom_from_base.translation.vector - truth.translation.vector).norm() < 0.05);
}

#[test]
fn a_set_waits_half_a_frame_for_a_late_imu_and_not_at_all_for_one_that_has_stopped() {
    let mut late = Inertial::new();
    late.play(0..8, PERIOD_NS * 2);
    late.play(8..9, -20_000_000);
    let half = Duration::from_nanos(INTERVAL_NS as u64 / 2);
    assert_eq!((late.robot.estimates.len(), late.robot.pipeline.max_idle()), (8, half));
    late.robot.now += half;
    assert!(late.robot.step(8));
    late.play(9..10, PERIOD_NS * 2);
    assert_eq!(late.codes(), ["imu_late"]);

    late.robot.play(10..28);
    assert_eq!(late.robot.estimates.last().map(|(sent, it)| (*sent, it.stamp_ns)), Some((27, stamp_ns(27))));
    late.robot.expect(Level::Warn, &["the IMU has stopped"]);
}

#[test]
fn a_bag_loop_with_samples_ahead_costs_no_frame_set_its_imu_and_no_warning() {
    let mut looped = Inertial::new();
    looped.samples.retain(|sample| sample.stamp_ns < stamp_ns(40));
    looped.play(0..31, 300_000_000);
    looped.send(usize::MAX);
    looped.sent = 0;
    looped.send(60);
    looped.robot.play(31..40);
    assert_eq!(looped.condition(), ImuCondition::Fused);
    looped.play(0..28, 300_000_000);
    assert_eq!((looped.condition(), looped.codes()), (ImuCondition::Fused, vec!["time_went_back"]));
}

#[test]
fn poses_do_not_wait_for_an_imu_or_its_mount_and_say_what_is_missing() {
    let mut late = Inertial::unplaced(Params { align_odom_to_gravity: true, startup_timeout_s: 0.0, ..cpu() });
    late.robot.pipeline.on_imu_publishers("/imu", Publishers::Unreliable, false);
    late.robot.play(0..65);
    assert_eq!((late.robot.estimates.len(), late.codes()), (65, vec!["no_imu", "odom_unaligned"]));
    late.robot.expect(Level::Warn, &["set imu_qos: SENSOR_DATA"]);
    late.play(65..67, 2 * PERIOD_NS);
    late.robot.expect(Level::Warn, &["no transform from base_link to imu"]);
    let mut late = late.placed();
    late.play(67..92, 2 * PERIOD_NS);
    assert_eq!(late.condition(), ImuCondition::Fused);
}

#[test]
fn each_fault_of_the_samples_is_named_alone() {
    type Spoil = fn(i64, &mut ImuSample);
    let faults: [(Spoil, i64, &str, &str); 7] = [
        (|_, sample| sample.accel /= 9.81, 20, "accelerometer_unit", "reads in g"),
        (|_, sample| sample.stamp_ns -= 5_000_000_000, 34, "imu_clock", "5.0 s behind"),
        (|_, sample| sample.stamp_ns /= 1000, 34, "imu_clock", "1e-3 times the pace"),
        (|at, sample| sample.gyro.x /= f64::from(at != 20), 6, "imu_bad_samples", "samples of the IMU are dropped"),
        (|at, sample| sample.stamp_ns *= i64::from(at != 20), 6, "imu_bad_samples", "cannot be right"),
        (|at, sample| sample.stamp_ns -= PERIOD_NS * i64::from(at == 20), 6, "imu_bad_samples", "stamp of another"),
        (|at, sample| sample.stamp_ns += 50_000_000 * i64::from(at > 20), 6, "imu_gaps", "gap of 55 ms"),
    ];
    for (spoil, frames, code, words) in faults {
        let mut faulty = Inertial::new();
        faulty.samples.iter_mut().zip(0..).for_each(|(sample, index)| spoil(index, sample));
        faulty.play(0..frames, 2 * PERIOD_NS);
        faulty.robot.expect(Level::Warn, &[words]);
        assert_eq!((faulty.codes(), faulty.robot.estimates.len() as i64), (vec![code], frames));
    }
}

#[test]
fn an_imu_whose_first_sample_is_not_due_yet_has_not_stopped() {
    let mut late = Inertial::unplaced(Params { startup_timeout_s: 0.0, ..cpu() }).placed();
    late.samples.retain(|sample| sample.stamp_ns >= START_NS + 2_500_000_000);
    late.send(1);
    late.robot.play(0..65);
    late.robot.expect(Level::Warn, &["the IMU starts 2.5 s after the first frame set"]);
    assert_eq!(late.codes(), ["no_imu"]);
}

#[test]
fn the_advice_on_gaps_names_only_the_parameters_that_could_help() {
    for (could_be_reliable, named) in [(None, [false; 2]), (Some(false), [false, true]), (Some(true), [true; 2])] {
        let mut lossy = Inertial::new();
        could_be_reliable
            .into_iter()
            .for_each(|it| lossy.robot.pipeline.on_imu_publishers("/imu", Publishers::Matched, it));
        lossy.samples.drain(20..30);
        lossy.play(0..6, 2 * PERIOD_NS);
        lossy.robot.expect(Level::Warn, &["gap of 55 ms"]);
        let message = lossy.robot.health().message();
        assert_eq!(["imu_qos: DEFAULT", "imu_qos_depth"].map(|name| message.contains(name)), named, "{message}");
    }
}

#[test]
fn each_fault_that_only_motion_shows_is_named() {
    type Spoil = fn(f64, &mut ImuSample);
    let faults: [(Spoil, &str); 5] = [
        (|_, sample| sample.gyro = Vector3::zeros(), "gyro_disagrees"),
        (|time_s, sample| sample.accel.x += 6.0 * (9.0 * time_s).sin(), "accelerometer_disagrees"),
        (
            |time_s, sample| sample.accel.z = if (2.0..2.03).contains(&time_s) { 19.6 } else { sample.accel.z },
            "imu_clipping",
        ),
        (|time_s, sample| sample.gyro.x += 0.2 * (1e7 * time_s * time_s).sin(), "imu_noise"),
        (
            |_, sample| {
                let turn = Isometry3::rotation(Vector3::x() * 0.1);
                (sample.gyro, sample.accel) = (turn * sample.gyro, turn * sample.accel);
            },
            "imu_mount_corrected",
        ),
    ];
    let missed = faults.map(|(spoil, code)| {
        let mut faulty = Inertial::unplaced(Params { gyro_noise_density: Some(1e-4), ..cpu() }).placed();
        faulty.samples.iter_mut().for_each(|sample| spoil((sample.stamp_ns - START_NS) as f64 * 1e-9, sample));
        faulty.play(0..120, 2 * PERIOD_NS);
        (!faulty.codes().contains(&code)).then(|| format!("{code}: {:?}", faulty.codes()))
    });
    assert!(missed.iter().all(Option::is_none), "{missed:?}");
}

#[test]
fn an_imu_on_a_joint_is_blamed_on_the_joint_only_if_that_moves() {
    for (joint_rad, code, words) in
        [(0.5, "imu_unplaced", "imu, moves against base_link"), (1e-3, "imu_turned", "stated mount")]
    {
        let mut jointed = Inertial::unplaced(cpu());
        let turn = Isometry3::rotation(Vector3::x() * 0.5).inverse();
        jointed.samples.iter_mut().for_each(|it| (it.gyro, it.accel) = (turn * it.gyro, turn * it.accel));
        for (frames, angle_rad) in [(0..2, 0.0), (2..120, joint_rad)] {
            let joint = link("base_link", "imu", mount() * Isometry3::rotation(Vector3::x() * angle_rad));
            let joint = Input::of_transforms(TfMessage { transforms: vec![joint] }, TfTopic::Dynamic);
            jointed.robot.pipeline.take(joint).unwrap();
            jointed.play(frames, 2 * PERIOD_NS);
        }
        jointed.robot.expect(Level::Warn, &[words]);
        assert_eq!(jointed.codes().last(), Some(&code));
    }
}
