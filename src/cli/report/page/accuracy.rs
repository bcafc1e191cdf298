//! The errors against the sigmas that were published with the poses, and the drift over distance.

use anyhow::Result;

use super::Page;
use super::chart::{self, Chart, Mark, Point, from_zero};
use super::html::{key, length_unit, section};
use super::timeline::Axis;
use crate::cli::report::score::{self, Deviation, Match};

const WIDTH: u32 = 556;
/// Of the plots together, with each one's heading and frame, so that they end where the path does.
const HEIGHT: u32 = 636;
const FRAME_HEIGHT: u32 = 64;
const MAX_POINTS: usize = 600;
/// A sigma above this many times the largest error leaves the plot, which would else not show the error.
const MAX_SIGMA_ERRORS: f64 = 6.0;
/// Drift is plotted for stretches of one to this many hundredths of the path.
const LONGEST_STRETCH_PERCENT: u8 = 75;

pub fn accuracy(page: &Page, axis: &Axis) -> Result<String> {
    let matches = &page.comparison.matches;
    let (positions, orientations) = match matches.is_empty() {
        true => (sigmas_alone(page, 0), Some(sigmas_alone(page, 1))),
        false => score::deviations(matches),
    };
    let drifts = drifts(matches);
    let plots = 1 + u32::from(orientations.is_some()) + u32::from(!drifts.is_empty());
    let size = [WIDTH, HEIGHT / plots - FRAME_HEIGHT];

    let heading = if orientations.is_some() { "Position" } else { "Position, after the best rotation" };
    let mut html = deviation(heading, &positions, length_unit(top(&positions)), size, axis)?;
    if let Some(orientations) = orientations {
        html += &deviation("Orientation", &orientations, ("degrees", f64::to_degrees(1.0)), size, axis)?;
    }
    if let Some(&(longest_m, _)) = drifts.last() {
        let ranges = [0.0..longest_m, from_zero(drifts.iter().map(|point| point.1))];
        let svg = Chart { size, ranges, names: ["length of the stretch, m", "%"] };
        let svg = svg.draw([Mark::Line(drifts, chart::DARK, 1.5)])?;
        html += &section("Drift", "the mean error over a stretch of the path, against its length", &svg);
    }
    Ok(html)
}

fn sigmas_alone(page: &Page, kind: usize) -> Vec<Deviation> {
    let posed = page.samples.kept().filter(|sample| sample.odom_from_base.is_some());
    posed.map(|sample| Deviation { time_s: sample.time_s, error: f64::NAN, sigma: sample.sigmas[kind] }).collect()
}

fn drifts(matches: &[Match]) -> Vec<Point> {
    (1..=LONGEST_STRETCH_PERCENT).filter_map(|percent| score::drift(matches, f64::from(percent) / 100.0)).collect()
}

/// Of a plot's vertical axis.
fn top(deviations: &[Deviation]) -> f64 {
    let greatest = |of: fn(&Deviation) -> f64| deviations.iter().map(of).fold(f64::NAN, f64::max);
    let (error, sigma) = (greatest(|it| it.error), greatest(|it| it.sigma));
    error.max((3.0 * sigma).min(MAX_SIGMA_ERRORS * error)).max(0.0)
}

fn deviation(
    heading: &str,
    all: &[Deviation],
    (unit, factor): (&str, f64),
    size: [u32; 2],
    axis: &Axis,
) -> Result<String> {
    // Thinning keeps the greatest, and stays within a line.
    let lines = |of: fn(&Deviation) -> f64| {
        let stride = all.len().div_ceil(MAX_POINTS).max(1);
        let greatest = |near: &[Point]| near.iter().copied().max_by(|first, second| first.1.total_cmp(&second.1));
        let lines = axis.unbroken(all.iter().map(|it| (it.time_s, factor * of(it))));
        lines.into_iter().map(move |line| Vec::from_iter(line.chunks(stride).filter_map(greatest)))
    };
    let marks = (lines(|it| 3.0 * it.sigma).map(|line| Mark::Area(line, chart::PALE_BLUE)))
        .chain(lines(|it| it.sigma).map(|line| Mark::Area(line, chart::LIGHT_BLUE)))
        .chain(lines(|it| it.error).map(|line| Mark::Line(line, chart::DARK, 1.25)));
    let ranges = [0.0..axis.end_s, from_zero([factor * top(all)].into_iter())];
    let svg = Chart { size, ranges, names: ["seconds", unit] }.draw(marks)?;

    // The first is the start itself.
    let judged = || all.iter().skip(1).filter(|it| it.error.is_finite());
    let covered = judged().filter(|it| it.error <= 3.0 * it.sigma).count();
    let (error, three_sigmas) = match (100 * covered).checked_div(judged().count()) {
        Some(percent) => (key(chart::DARK, "error since the start"), format!("3σ, which covers {percent}%")),
        None => ("as uncertain as its covariance says".into(), "3σ".into()),
    };
    Ok(section(heading, &[error, key(chart::LIGHT_BLUE, "σ"), key(chart::PALE_BLUE, &three_sigmas)].concat(), &svg))
}
