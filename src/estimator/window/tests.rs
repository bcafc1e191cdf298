//! The window against differences, exact observations and a batch solution.

use nalgebra::{DVector, Isometry3, Matrix2, SMatrix, SVector, Vector2, Vector3, Vector6};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;

use super::equations::{NormalEquations, Share};
use super::factors::inertial::InertialFactor;
use super::factors::projection::{Image, Linearised, ProjectionFactor};
use super::factors::{motion, twist::TwistFactor};
use super::graph::Scope;
use super::loss::Loss;
use super::marginalisation::make_room;
use super::result::Uncertainty;
use super::solver::{Solver, cost};
use super::state::{INERTIAL, KEYFRAME_SIZE, States};
use super::*;
use crate::estimator::calibration::{CORRECTION_SIZE, FOCAL, ROTATION};
use crate::estimator::cameras::DepthSource;
use crate::estimator::projection::Measurement;
use crate::estimator::tile::Row;
use crate::estimator::view::{Placement, View};
use crate::geometry::se3::{exp, log, retract};
use crate::imu::state::{ACCEL_BIAS, Belief, GRAVITY, GYRO_BIAS, VELOCITY};
use crate::imu::{Preintegration, Samples};
use crate::sim::{ImuSimulator, LensKind, standard_rig};
use crate::testing::{assert_jacobian, numeric_jacobian};
use crate::{Imu, Settings};

/// Points that each keyframe adds.
const NEW: usize = 40;
const NOISE_PX: f64 = 0.1;

fn moved(state: &KeyframeState, step: &SVector<f64, KEYFRAME_SIZE>) -> KeyframeState {
    let states = States { cameras: Vec::new(), imu: None, keyframes: vec![*state] };
    states.moved_by(&DVector::from_column_slice(step.as_slice())).keyframes[0]
}

fn dense<const N: usize>(triples: &[[Row; 2]]) -> SMatrix<f64, 2, N> {
    SMatrix::from_fn(|row, column| triples[column / 3][row][column % 3])
}

/// Column by column, so that a small one is not hidden by a large one.
#[track_caller]
fn assert_columns<const N: usize>(analytic: &SMatrix<f64, 2, N>, numeric: &SMatrix<f64, 2, N>, share: f64) {
    for (column, (analytic, numeric)) in analytic.column_iter().zip(numeric.column_iter()).enumerate() {
        assert!((analytic - numeric).norm() <= share * numeric.norm() + 1e-5, "{column}: {analytic} {numeric}");
    }
}

#[test]
fn the_pixel_and_the_depth_factor_match_differences_from_the_centre_to_a_corner_and_out_to_infinity() {
    let given = standard_rig(1, [640, 480], LensKind::Equidistant).unwrap().cameras()[1].clone();
    let state = KeyframeState::new(
        exp(&Vector6::new(3.0, 1.0, -2.0, 0.1, 0.2, 0.9)),
        Vector6::new(2.0, -0.5, 0.3, 0.4, -0.6, 1.0),
    );
    let correction = Correction(SVector::from_fn(|unknown, _| 0.004 * (unknown as f64 + 1.0).sin()));
    // The derivatives by a time are exact only to its second order.
    for (source, is_depth, readout_time_s, after_stamp_s, share) in [
        (DepthSource::RightCamera, false, 0.0, -correction.delay_s(), 1e-6),
        (DepthSource::RightCamera, false, 0.02, -0.005, 1e-3),
        (DepthSource::DepthImage, false, 0.02, 0.0, 1e-3),
        (DepthSource::DepthImage, true, 0.02, 0.015, 1e-3),
    ] {
        let camera = Camera { readout_time_s, ..given.clone() };
        let exposure = Exposure { after_stamp_s, ..Exposure::at_stamp(&camera) };
        for (pixel, inverse_distance) in [([320.0, 240.0], 0.5), ([0.0, 0.0], 0.8), ([639.0, 400.0], 0.0)] {
            let earlier = retract(&state.world_from_base, &Vector6::new(0.2, 0.1, 0.0, 0.0, 0.02, 0.05));
            let world_from_camera = nalgebra::convert(earlier * camera.base_from_camera);
            let point = AnchoredPoint::along(&world_from_camera, &camera.lens.unproject(&pixel.into()).unwrap())
                .at_inverse_distance(inverse_distance);
            let measured = match is_depth {
                true => Measured::Depth(DepthMeasurement { inverse_depth: 0.6, sigma: 0.03, row: pixel[1] }),
                false => Measured::Pixel(Measurement::new(pixel.into(), &Matrix2::new(0.5, 0.2, 0.2, 0.3)).unwrap()),
            };
            let factor = ProjectionFactor::new(0, 0, measured, 1.0);
            let view = |correction, state: &KeyframeState| {
                View::new(
                    &camera,
                    correction,
                    &Placement::new(&exposure, correction, source, &state.twist),
                    &state.world_from_base,
                )
            };
            let error = |view: View, point: AnchoredPoint| factor.error(&Image::new(view), &point.scaled()).unwrap();
            let mut linearised = Linearised::default();
            factor.linearise(&Image::new(view(&correction, &state)), &point, |_| 1.0, true, &mut linearised).unwrap();
            let beside = Vector2::from(linearised.by_point.map(|row| row[3]));
            assert!((beside - error(view(&correction, &state), point)).norm() < 1e-9);

            let by_point = numeric_jacobian(|step| {
                error(view(&correction, &state), AnchoredPoint { parameters: point.parameters + step, ..point })
            });
            assert_columns::<3>(&dense(&[linearised.by_point]), &by_point, 1e-6);
            let by_keyframe = numeric_jacobian(|step| error(view(&correction, &moved(&state, &step)), point));
            assert_columns(&dense(&linearised.by_keyframe), &by_keyframe, share);
            let by_camera = numeric_jacobian::<2, CORRECTION_SIZE>(|step| {
                let correction = Correction(correction.0 + step);
                let placement = Placement::new(&exposure, &correction, source, &state.twist);
                error(View::new(&camera, &correction, &placement, &state.world_from_base), point)
            });
            assert_columns(&dense(&linearised.by_camera), &by_camera, 30.0 * share);
        }
    }
}

#[test]
fn the_twist_and_the_motion_factor_match_differences() {
    let twist = Vector6::new(2.0, -0.5, 0.3, 0.4, -0.6, 1.0);
    let first = KeyframeState::new(exp(&Vector6::new(3.0, 1.0, -2.0, 0.1, 0.2, 0.9)), twist);
    let second = KeyframeState::new(retract(&first.world_from_base, &(0.03 * twist)), 1.1 * twist);
    let factor = TwistFactor { measured: 0.9 * twist, sigma: 0.2 };
    assert_jacobian(
        &factor.linearise(&first).jacobian,
        &numeric_jacobian(|step| factor.linearise(&moved(&first, &step)).error),
    );
    let error = |step: SVector<f64, { 2 * KEYFRAME_SIZE }>| {
        let part = |first: usize| step.fixed_rows::<KEYFRAME_SIZE>(first).into_owned();
        motion::linearise([&moved(&first, &part(0)), &moved(&second, &part(KEYFRAME_SIZE))], 0.025).error
    };
    assert_jacobian(&motion::linearise([&first, &second], 0.025).jacobian, &numeric_jacobian(error));
}

#[test]
fn the_inertial_factor_matches_differences() {
    let imu = Imu::new(Isometry3::new(Vector3::new(0.1, -0.2, 0.05), Vector3::new(1.0, 0.3, -2.0)));
    let mut run = Run::with_imu(8, imu, 1);
    let [first, second] = [0, 1].map(|number| run.keyframe(number));
    let (frame, mut window) = (second.inertial.clone().unwrap(), run.window);
    [first, second].into_iter().for_each(|keyframe| _ = window.add(keyframe));
    let states = window.states.moved_by(&DVector::from_fn(window.states.size(), |row, _| 0.003 * (row as f64).sin()));
    let readings = Preintegration::new(&frame.span.unwrap(), &frame.belief.state, &imu);
    let factor = InertialFactor::new(Some(readings), &frame.belief.state, &imu.noise, 0.1, 1.0);
    let term = |states: &States| factor.linearise(&states.imu.unwrap(), [&states.keyframes[0], &states.keyframes[1]]);

    let of_keyframe =
        |index| (states.keyframe_at(index)..).take(6).chain((states.keyframe_at(index) + INERTIAL..).take(9));
    let unknowns: Vec<_> = (states.imu_at()..states.keyframe_at(0)).chain((0..2).flat_map(of_keyframe)).collect();
    let numeric = numeric_jacobian(|step| {
        let mut whole = DVector::zeros(states.size());
        unknowns.iter().zip(&step).for_each(|(&unknown, &step)| whole[unknown] = step);
        term(&states.moved_by(&whole)).error
    });
    assert_jacobian(&term(&states).jacobian, &numeric);
}

/// Where the base is at a time, with a keyframe every tenth of a second.
fn path(time_s: f64) -> Isometry3<f64> {
    let phase = 10.0 * time_s;
    exp(&Vector6::new(0.15 * phase, 0.1 * phase.sin(), 0.0, 0.04 * phase.sin(), 0.0, 0.03 * phase))
}

/// A window that is given noisy observations of points that live for a few keyframes.
struct Run {
    window: Window,
    solver: Solver,
    real: Vec<Correction>,
    points: Vec<NewPoint>,
    life: usize,
    noise_px: f64,
    random: Pcg32,
    imu: Option<(Imu, Samples)>,
    /// From the newest keyframe to its true pose.
    error: Vector6<f64>,
    drift_covariance: nalgebra::Matrix6<f64>,
}

impl Run {
    fn new(length: usize, life: usize, noise_px: f64, seed: u64) -> Self {
        let rig = standard_rig(2, [640, 480], LensKind::Radtan).unwrap();
        Self {
            window: Window::new(
                &Settings { window_keyframes: length, ..Settings::default() },
                DepthSource::RightCamera,
                rig.cameras(),
                life * NEW,
            ),
            solver: Solver::new(1),
            real: vec![Correction::default(); 4],
            points: Vec::new(),
            life,
            noise_px,
            random: Pcg32::seed_from_u64(seed),
            imu: None,
            error: Vector6::zeros(),
            drift_covariance: Default::default(),
        }
    }

    fn with_imu(length: usize, imu: Imu, seed: u64) -> Self {
        let (mut run, mut samples) = (Self::new(length, 3, NOISE_PX, seed), Samples::default());
        let settings = Settings { window_keyframes: length, fuse_imu: true, ..Settings::default() };
        let all = ImuSimulator::new(imu, -200_000_000, 1_000_000, seed).samples_until(2_000_000_000, path);
        all.into_iter().for_each(|sample| samples.push(sample));
        (run.window, run.imu) =
            (Window::new(&settings, run.window.source, &run.window.cameras, 3 * NEW), Some((imu, samples)));
        run
    }

    fn keyframe(&mut self, number: usize) -> Keyframe {
        let (time_ns, truth) = (number as i64 * 100_000_000, path(number as f64 / 10.0));
        let exposures: Vec<_> = self.window.cameras.iter().map(Exposure::at_stamp).collect();
        let view = |camera: usize| {
            let placement =
                Placement::new(&exposures[camera], &self.real[camera], self.window.source, &Vector6::zeros());
            View::new(&self.window.cameras[camera], &self.real[camera], &placement, &truth)
        };
        let slots = (0..NEW).map(|index| number % self.life * NEW + index);
        let mut draw = |limit: f64| self.random.random_range(-limit..=limit);
        let mut created: Vec<_> = (slots.clone())
            .map(|slot| {
                let ray = Vector3::new(draw(0.6), draw(0.5), 1.0).normalize();
                let point = AnchoredPoint::along(&view(2 * (slot % 2)).camera_from_world.inverse(), &ray);
                NewPoint { slot, point: point.at_inverse_distance(0.25 + draw(0.15)) }
            })
            .collect();
        self.points.retain(|point| point.slot / NEW != number % self.life);
        self.points.extend(&created);
        created.iter_mut().for_each(|new| new.point.parameters.z *= 1.002);
        let mut observations = Vec::new();
        for &NewPoint { slot, point } in &self.points {
            for camera in [2 * (slot % 2), 2 * (slot % 2) + 1] {
                let noise = Vector2::from_fn(|_, _| draw(3f64.sqrt() * self.noise_px));
                let pixel = view(camera).project(&point.scaled()).unwrap().value + noise;
                let measured = Measurement::new(pixel, &(NOISE_PX.powi(2) * Matrix2::identity())).unwrap();
                observations.push(KeyframeObservation::new(slot, camera, Measured::Pixel(measured)));
            }
        }
        self.error = log(&truth);
        let world_from_base: Isometry3<f64> = retract(&truth, &Vector6::repeat(if number == 0 { 0.0 } else { 1e-3 }));
        Keyframe {
            time_ns,
            state: KeyframeState::new(world_from_base, Vector6::zeros()),
            inertial: self.imu.as_mut().map(|(imu, samples)| inertial_frame(imu, samples, time_ns)),
            twist_from_poses: Vector6::zeros(),
            twist_sigma: 0.1,
            exposures,
            noise_floors_px: vec![0.0; 2],
            pairs: PairSet::from_fn(|pair| pair < 2),
            is_first: number == 0,
            is_provisional: false,
            restarts: Vec::new(),
            retired: slots.filter(|_| number >= self.life).collect(),
            disowned: Vec::new(),
            created,
            observations,
        }
    }

    fn run(mut self, keyframes: usize) -> Self {
        for number in 0..keyframes {
            make_room(&mut self.window, &mut self.solver.equations);
            let keyframe = self.keyframe(number);
            self.window.add(keyframe);
            for _ in 0..3 {
                self.solver.adjust(&mut self.window, Scope::All);
            }
            self.window.loss = Loss::fitted_to(&self.window);
            let before = cost(&self.window, &mut Vec::new());
            let posterior = self.solver.adjust(&mut self.window, Scope::All);
            assert!(cost(&self.window, &mut Vec::new()) <= before + 1e-9);
            let uncertainty =
                posterior.map(|it| Uncertainty::of_keyframe(&self.window, &it, self.window.keyframes.len() - 1));
            let result = WindowResult::new(&self.window, Isometry3::identity(), uncertainty);
            assert_eq!(result.points.len(), self.points.len());
            self.error = log(&result.world_from_keyframe.inv_mul(&exp(&self.error)));
            self.drift_covariance = result.uncertainty.unwrap().drift_covariance;
        }
        self
    }
}

/// As from a filter that knows the velocity roughly, has gravity a degree off, and knows nothing of the biases.
fn inertial_frame(imu: &Imu, samples: &Samples, time_ns: i64) -> InertialFrame {
    let (time_s, mut belief) = (time_ns as f64 * 1e-9, Belief::at_start(false));
    let base_from_world = path(time_s).rotation.inverse();
    let position = |later_s: f64| (path(time_s + later_s) * imu.base_from_imu).translation.vector;
    belief.state.set_triple(VELOCITY, &(base_from_world * (position(0.01) - position(-0.01)) / 0.02));
    belief.state.set_triple(GRAVITY, &(base_from_world * Vector3::new(0.17, 0.0, -9.8)));
    InertialFrame { imu: *imu, filter: 1, belief, span: samples.span(time_ns - 100_000_000, time_ns) }
}

#[test]
fn the_prior_gives_the_gravity_and_the_biases_of_a_batch_solution() {
    let imu = Imu::new(Isometry3::new(Vector3::new(0.1, -0.2, 0.05), Vector3::new(1.0, 0.3, -2.0)));
    let [sliding, batch] = [5, 20].map(|length| {
        let States { imu, keyframes, .. } = Run::with_imu(length, imu, 2).run(16).window.states;
        keyframes[keyframes.len() - 1].inertial_state(&imu.unwrap())
    });
    let gravity = path(1.5).rotation * batch.triple(GRAVITY);
    assert!(gravity.xy().norm() < 0.08, "{gravity}");
    for (first, tolerance) in [(VELOCITY, 1e-3), (GYRO_BIAS, 2e-4), (ACCEL_BIAS, 0.02), (GRAVITY, 0.02)] {
        assert!((sliding.triple(first) - batch.triple(first)).norm() < tolerance, "{sliding:.4?}\n{batch:.4?}");
    }
}

#[test]
fn a_sliding_window_finds_exact_poses_and_reuses_the_places_of_retired_points() {
    for life in [3, 7] {
        let run = Run::new(4, life, 0.0, 1).run(20);
        assert!(run.error.amax() < 1e-7, "{}", run.error);
        assert!(run.window.points.len() <= (life + 3) * NEW, "{} places", run.window.points.len());
    }
}

#[test]
fn a_provisional_keyframe_of_a_pair_that_has_died_does_not_hold_the_window_open() {
    let mut scene = Run::new(4, 3, 0.0, 1);
    for number in 0..12 {
        let pairs = PairSet::only(usize::from(number != 2));
        let keyframe = Keyframe { pairs, is_provisional: number == 2, ..scene.keyframe(number) };
        scene.window.add(keyframe);
        make_room(&mut scene.window, &mut Solver::new(1).equations);
        assert!(scene.window.keyframes.len() <= 4);
    }
}

#[test]
fn the_prior_gives_the_calibration_and_the_drift_of_a_batch_solution() {
    let [sliding, batch] = [5, 20].map(|length| {
        let mut run = Run::new(length, 3, NOISE_PX / 100.0, 2);
        (run.real[1].0[ROTATION + 1], run.real[2].0[ROTATION], run.real[3].0[FOCAL]) = (1e-3, 2e-4, 1e-3);
        run.run(16)
    });
    assert_eq!([sliding.window.keyframes.len(), batch.window.keyframes.len()], [5, 16]);
    for (camera, unknown) in [(1, ROTATION + 1), (3, FOCAL)] {
        let [slid, whole] = [&sliding, &batch].map(|run| run.window.states.cameras[camera].0[unknown]);
        assert!(whole > 3e-4 && (slid - whole).abs() < 2e-5, "{slid} {whole}");
    }
    // The sliding window does not move the poses that it has left, but it knows how far the batch does.
    let unapplied = sliding.window.prior.drift_at(&sliding.window.states).mean;
    let oldest = |run: &Run| run.window.states.keyframes[run.window.keyframes.len() - 5].world_from_base;
    let moved = log(&oldest(&sliding).inv_mul(&oldest(&batch)));
    assert!((unapplied - moved).norm() < 0.1 * moved.norm(), "{unapplied} {moved}");
    let newest = sliding.window.states.keyframes[4].world_from_base;
    let unapplied = crate::geometry::se3::adjoint(&newest.inv_mul(&oldest(&sliding))) * unapplied;
    let covariance = sliding.drift_covariance - unapplied * unapplied.transpose();
    let ratios = covariance.diagonal().component_div(&batch.drift_covariance.diagonal());
    assert!(ratios.min() > 0.95 && ratios.max() < 1.05, "{ratios}");
}

#[test]
fn a_settled_window_keeps_only_the_points_that_are_still_tracked() {
    for (keyframes, is_settled) in [(8, false), (16, true)] {
        let Run { mut window, mut solver, .. } = Run::new(6, 3, NOISE_PX, 5).run(keyframes);
        make_room(&mut window, &mut solver.equations);
        assert_eq!(window.is_settled(), is_settled);
        assert_eq!(window.points.iter().all(|point| point.slot.is_some() || point.factors == 0), is_settled);
    }
}

#[test]
fn a_pair_that_misses_a_keyframe_keeps_its_tracks() {
    let mut run = Run::new(6, 4, NOISE_PX, 5).run(14);
    make_room(&mut run.window, &mut run.solver.equations);
    let mut keyframe = Keyframe { pairs: PairSet::only(0), ..run.keyframe(14) };
    keyframe.observations.retain(|observation| observation.camera < 2);
    run.window.add(keyframe);
    let tracked_factors = |window: &Window| {
        let factors = window.keyframes.iter().flat_map(|keyframe| &keyframe.projections);
        factors.filter(|factor| factor.camera >= 2 && window.points[factor.point].slot.is_some()).count()
    };
    let before = tracked_factors(&run.window);
    make_room(&mut run.window, &mut run.solver.equations);
    assert!(before > 0 && run.window.is_settled() && tracked_factors(&run.window) == before);
}

#[test]
fn points_that_outlive_the_window_are_not_counted_twice() {
    let [sliding, batch] = [4, 20].map(|length| Run::new(length, 8, 0.0, 3).run(16).drift_covariance.diagonal());
    let ratios = sliding.component_div(&batch);
    assert!(ratios.min() >= 1.0 && ratios.max() < 6.0, "{ratios}");
}

#[test]
fn a_sum_in_parts_equals_the_whole_and_has_the_same_bits_on_any_number_of_threads() {
    let window = Run::new(8, 7, NOISE_PX, 4).run(7).window;
    let sum = |is_hurried, share: Share| {
        let mut equations = NormalEquations::new(3);
        equations.workers.is_hurried = is_hurried;
        let cost = equations.linearise(&window, Scope::All, 0, share);
        let (system, prior) = (equations.system(), window.prior.system.triples());
        let ones: Vec<_> = (0..system.triples()).map(|triple| (triple, Vector3::repeat(1.0))).collect();
        let of_keyframes = (prior..system.triples()).map(|row| system.row_times(row, &ones) + system.gradient(row));
        DVector::from_vec(of_keyframes.flat_map(|sum| sum.data.0[0]).chain([cost]).collect())
    };
    let split = sum(false, &|_, _| 1.0);
    assert_eq!(sum(true, &|_, _| 1.0), split);
    // Each of these is too small to be split.
    let whole: DVector<f64> = (0..5).map(|fifth| sum(false, &|_, factor| f64::from(factor.point % 5 == fifth))).sum();
    assert!(whole != split && (whole - &split).norm() < 1e-9 * split.norm());
}
