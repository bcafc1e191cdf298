//! The preintegration against a true path, differences and sampling, and the samples against their faults.

use nalgebra::{Isometry3, SMatrix, SVector, Vector3, Vector6};

use super::state::{GRAVITY, InertialState, STATE_SIZE, TIME_OFFSET, VELOCITY};
use super::*;
use crate::Imu;
use crate::geometry::se3::{exp, log};
use crate::sim::{ImuSimulator, ideal_reading};
use crate::testing::{assert_jacobian, numeric_jacobian};

const MS: i64 = 1_000_000;
const SPAN_NS: [i64; 2] = [202 * MS, 703 * MS];

/// Up to two radians a second, about a moving axis.
fn path(time_s: f64) -> Isometry3<f64> {
    let wave = |amplitude: f64, rate: f64| amplitude * (rate * time_s + rate).sin();
    exp(&Vector6::new(2.0 * time_s, wave(0.5, 2.0), wave(0.2, 3.0), wave(0.4, 2.5), wave(0.3, 3.5), 1.2 * time_s))
}

fn imu() -> Imu {
    Imu::new(Isometry3::new(Vector3::new(-0.12, 0.06, 0.1), Vector3::new(2.0, -0.4, 1.1)))
}

fn samples_of(samples: impl IntoIterator<Item = ImuSample>) -> Samples {
    let mut all = Samples::default();
    samples.into_iter().for_each(|sample| all.push(sample));
    all
}

fn ideal(stamps_ns: impl Iterator<Item = i64>) -> impl Iterator<Item = ImuSample> {
    stamps_ns.map(|stamp_ns| {
        let (gyro, accel) = ideal_reading(|time_s| path(time_s) * imu().base_from_imu, seconds(stamp_ns));
        ImuSample::new(stamp_ns, gyro, accel)
    })
}

fn every_5_ms(count: i64) -> impl Iterator<Item = i64> {
    (0..count).map(|index| index * 5 * MS)
}

fn true_state(stamp_ns: i64) -> InertialState {
    let position = |later_s: f64| (path(seconds(stamp_ns) + later_s) * imu().base_from_imu).translation.vector;
    let (base_from_world, mut state) = (path(seconds(stamp_ns)).rotation.inverse(), InertialState::default());
    state.set_triple(VELOCITY, &(base_from_world * (position(1e-5) - position(-1e-5)) / 2e-5));
    state.set_triple(GRAVITY, &(base_from_world * Vector3::z() * -STANDARD_GRAVITY));
    state
}

fn transition(samples: &Samples, state: &InertialState) -> Transition {
    let [from_ns, to_ns] = SPAN_NS.map(|stamp_ns| stamp_ns + (state.0[TIME_OFFSET] * 1e9).round() as i64);
    Preintegration::new(&samples.span(from_ns, to_ns).unwrap(), state, &imu()).transition(state)
}

fn difference(from: &Transition, to: &Transition) -> SVector<f64, 9> {
    SVector::from_iterator(log(&from.motion.inv_mul(&to.motion)).iter().chain(&(to.velocity - from.velocity)).copied())
}

#[test]
fn exact_readings_give_the_motion_of_the_base_to_a_tenth_of_a_millimetre() {
    let found = transition(&samples_of(ideal(every_5_ms(200))), &true_state(SPAN_NS[0]));
    let [start, end] = SPAN_NS.map(|stamp_ns| path(seconds(stamp_ns)));
    assert!(log(&found.motion.inv_mul(&start.inv_mul(&end))).amax() < 1e-4);
    assert!((found.velocity - true_state(SPAN_NS[1]).triple(VELOCITY)).amax() < 5e-4);
}

#[test]
fn the_mean_motion_is_that_of_the_transition_to_the_bit() {
    let (samples, mut state) = (samples_of(ideal(every_5_ms(200))), true_state(SPAN_NS[0]));
    state.0 += SVector::from_fn(|row, _| f64::from(row != TIME_OFFSET) * 0.03 * (row as f64).cos());
    let mean = preintegration::mean_motion(&samples.span(SPAN_NS[0], SPAN_NS[1]).unwrap(), &state, &imu());
    assert_eq!(mean, transition(&samples, &state).motion);
}

#[test]
fn the_jacobians_match_differences_of_the_readings_summed_again_and_of_their_correction() {
    let (samples, mut state) = (samples_of(ideal(every_5_ms(200))), true_state(SPAN_NS[0]));
    state.0 += SVector::from_fn(|row, _| f64::from(row != TIME_OFFSET) * 0.03 * (row as f64).cos());
    let at = transition(&samples, &state);
    let summed_again: SMatrix<f64, 9, STATE_SIZE> =
        numeric_jacobian(|step| difference(&at, &transition(&samples, &InertialState(state.0 + step))));
    for (unknown, (analytic, numeric)) in at.by_state.column_iter().zip(summed_again.column_iter()).enumerate() {
        // The readings at the two ends are means over the samples before them, and so 12 ms old.
        let share = if unknown == TIME_OFFSET { 0.1 } else { 1e-4 };
        assert!((analytic - numeric).norm() < share * numeric.norm(), "{unknown}: {analytic} {numeric}");
    }

    let sum = Preintegration::new(&samples.span(SPAN_NS[0], SPAN_NS[1]).unwrap(), &true_state(SPAN_NS[0]), &imu());
    let at = sum.transition(&state);
    let corrected = numeric_jacobian(|step| difference(&at, &sum.transition(&InertialState(state.0 + step))));
    assert_jacobian(&at.by_state, &corrected);
}

#[test]
fn the_covariance_matches_the_scatter_of_noisy_readings() {
    const DRAWS: u64 = 600;
    let (mut white, state) = (imu(), true_state(SPAN_NS[0]));
    (white.noise.gyro_random_walk, white.noise.accel_random_walk) = (0.0, 0.0);
    let mut exact = white;
    (exact.noise.gyro_noise_density, exact.noise.accel_noise_density) = (0.0, 0.0);
    let mut scatter = SMatrix::<f64, 9, 9>::zeros();
    for seed in 0..DRAWS {
        // One seed gives both the same biases.
        let [exact, noisy] = [exact, white].map(|imu| {
            transition(
                &samples_of(ImuSimulator::new(imu, 200 * MS, 5 * MS, seed).samples_until(710 * MS, path)),
                &state,
            )
        });
        let whitened = exact.covariance.cholesky().unwrap().l().solve_lower_triangular(&difference(&exact, &noisy));
        scatter += whitened.unwrap() * whitened.unwrap().transpose() / DRAWS as f64;
    }
    assert!((scatter - SMatrix::<f64, 9, 9>::identity()).amax() < 0.2, "{scatter:.2}");
}

#[test]
fn a_gap_of_any_length_is_counted_and_its_covariance_covers_it_or_there_is_no_span() {
    let (state, whole) = (true_state(SPAN_NS[0]), samples_of(ideal(every_5_ms(200))));
    for gap_ms in [10, 30, 60, 120, 240, 300] {
        let samples = samples_of(ideal(every_5_ms(200).filter(|ns| !(301 * MS..(300 + gap_ms) * MS).contains(ns))));
        assert_eq!(samples.counts.gaps, u64::from(gap_ms > 25));
        assert_eq!(samples.span(SPAN_NS[0], SPAN_NS[1]).is_some(), gap_ms <= 250);
        if gap_ms <= 250 {
            let found = transition(&samples, &state);
            let error = difference(&found, &transition(&whole, &state));
            assert!(error.dot(&found.covariance.cholesky().unwrap().solve(&error)) < 9.0, "{gap_ms} ms");
        }
    }
}

#[test]
fn a_span_is_the_same_however_many_later_samples_have_come_and_in_whatever_order() {
    let stamps = || every_5_ms(200).filter(|ns| !(681 * MS..750 * MS).contains(ns));
    let mut swapped: Vec<_> = ideal(stamps()).collect();
    swapped.chunks_mut(2).skip(10).for_each(<[_]>::reverse);
    let [all, up_to_the_gap, swapped] =
        [samples_of(ideal(stamps())), samples_of(ideal(stamps().take_while(|&ns| ns < 700 * MS))), samples_of(swapped)]
            .map(|samples| transition(&samples, &true_state(SPAN_NS[0])))
            .map(|transition| (transition.motion, transition.covariance));
    assert_eq!(all, up_to_the_gap);
    assert_eq!(all, swapped);
}

#[test]
fn samples_of_no_use_are_counted_and_a_stray_stamp_or_a_loop_spoils_nothing() {
    let first = ideal(every_5_ms(1)).next().unwrap();
    let mut samples = samples_of(ideal(every_5_ms(100)));
    samples.push(ImuSample { stamp_ns: 3_600_000 * MS, ..first });
    ideal(every_5_ms(200).skip(100)).for_each(|sample| samples.push(sample));
    samples.push(ImuSample { stamp_ns: 1, ..first });
    let whole = transition(&samples_of(ideal(every_5_ms(200))), &true_state(SPAN_NS[0])).motion;
    assert_eq!(transition(&samples, &true_state(SPAN_NS[0])).motion, whole);

    samples.advance(1000 * MS, 1000 * MS);
    samples.push(ImuSample { stamp_ns: 997 * MS, ..first });
    samples.push(ImuSample { stamp_ns: 997 * MS, ..first });
    samples.push(ImuSample { stamp_ns: i64::MIN, ..first });
    samples.push(ImuSample { gyro: Vector3::repeat(f64::NAN), ..first });
    ideal(every_5_ms(200)).for_each(|sample| samples.push(sample));
    assert_eq!(transition(&samples, &true_state(SPAN_NS[0])).motion, whole);
    let ImuCounts { received, late, repeated, bad, .. } = samples.counts;
    assert_eq!([received, late, repeated, bad], [406, 2, 1, 2]);
}

#[test]
fn a_gyro_at_the_end_of_its_range_is_counted_and_doubted() {
    let with_range = |range: f64| {
        let clipped =
            |sample: ImuSample| ImuSample { gyro: (3.0 * sample.gyro).map(|rate| rate.clamp(-range, range)), ..sample };
        samples_of(ideal(every_5_ms(200)).map(clipped))
    };
    let [free, clipped] = [35.0, 2.18].map(with_range);
    assert_eq!([free.counts.gyro_clipped, clipped.counts.accel_clipped], [0, 0]);
    assert!(clipped.counts.gyro_clipped > 50);
    let [free, clipped] = [free, clipped].map(|samples| transition(&samples, &true_state(0)).covariance[(3, 3)].sqrt());
    assert!(free < 1e-3 && clipped > 0.1, "{free} {clipped}");
}
