//! The report's plots, as SVG. No text in them comes from a user.

use std::ops::Range;

use anyhow::Result;
use nalgebra::Point3;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use super::frames::Sample;
use super::score::Match;
use crate::State;

/// A line has at most about this many points, so the page's size does not grow with the run.
const MAX_POINTS: usize = 1200;
const WIDTH: u32 = 560;
const ESTIMATE: RGBColor = RGBColor(0x1F, 0x6F, 0xEB);
const TRUTH: RGBColor = RGBColor(0xC2, 0xC8, 0xD0);
const INK: RGBColor = RGBColor(0x57, 0x60, 0x6A);
const GRID: RGBColor = RGBColor(0xEC, 0xEF, 0xF2);

type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

/// The estimated path over the true one, to scale, along the two axes on which it spreads most.
pub fn path(samples: &[Sample], matches: &[Match]) -> Result<String> {
    const HEIGHT: u32 = 470;
    let estimated = thin(samples.iter().filter_map(|sample| sample.position).collect());
    let truth = thin(matches.iter().map(|pair| pair.truth).collect());
    let spans = [0, 1, 2].map(|axis| span(estimated.iter().chain(&truth).map(|point| point[axis])));
    let length = |axis: usize| spans[axis].end - spans[axis].start;
    let flattest = [2, 1, 0].into_iter().min_by(|&first, &second| length(first).total_cmp(&length(second)));
    let [across, up] = [[1, 2], [0, 2], [0, 1]][flattest.unwrap_or(2)];
    let aspect = f64::from(WIDTH - 70) / f64::from(HEIGHT - 50);
    let half_height = 0.55 * length(up).max(length(across) / aspect).max(0.01);
    let around = |axis: usize, half: f64| {
        spans[axis].start + length(axis) / 2.0 - half..spans[axis].end - length(axis) / 2.0 + half
    };
    let labels = [across, up].map(|axis| ["x, m", "y, m", "z, m"][axis]);
    chart(HEIGHT, [around(across, half_height * aspect), around(up, half_height)], labels, |chart| {
        let flat = |point: &Point3<f64>| (point[across], point[up]);
        chart.draw_series(LineSeries::new(truth.iter().map(flat), TRUTH.stroke_width(7)))?;
        chart.draw_series(LineSeries::new(estimated.iter().map(flat), ESTIMATE.stroke_width(2)))?;
        chart.draw_series(estimated.first().map(|start| Circle::new(flat(start), 5, ESTIMATE.filled())))?;
        Ok(())
    })
}

/// A value that is not negative over the seconds of a run. Thinning keeps each stretch's highest and lowest.
pub fn series(points: &[(f64, f64)], duration_s: f64, unit: &str) -> Result<String> {
    let extremes = points.chunks((2 * points.len()).div_ceil(MAX_POINTS).max(1)).flat_map(|stretch| {
        let by_value = |first: &&(f64, f64), second: &&(f64, f64)| first.1.total_cmp(&second.1);
        let mut ends = [stretch.iter().min_by(by_value), stretch.iter().max_by(by_value)];
        ends.sort_by(|first, second| first.partial_cmp(second).unwrap_or(std::cmp::Ordering::Equal));
        ends.into_iter().flatten().copied()
    });
    let top = 1.1 * span(points.iter().map(|point| point.1)).end.max(1e-3);
    chart(200, [0.0..duration_s.max(1e-3), 0.0..top], ["seconds", unit], |chart| {
        chart.draw_series(LineSeries::new(extremes, ESTIMATE.stroke_width(1)))?;
        Ok(())
    })
}

/// The worst state in each stretch of the run, so that one lost frame still shows.
pub fn states(samples: &[Sample]) -> Vec<State> {
    let worst_first = [State::Lost, State::Coasting, State::Waiting, State::Degraded, State::Tracking];
    let worst =
        |stretch: &[Sample]| worst_first.into_iter().find(|&state| stretch.iter().any(|sample| sample.state == state));
    samples.chunks(samples.len().div_ceil(MAX_POINTS / 2).max(1)).filter_map(worst).collect()
}

fn chart(
    height: u32,
    [across, up]: [Range<f64>; 2],
    labels: [&str; 2],
    draw: impl FnOnce(&mut Chart) -> Result<()>,
) -> Result<String> {
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin(5)
            .margin_right(12)
            .x_label_area_size(40)
            .y_label_area_size(53)
            .build_cartesian_2d(across, up)?;
        let font = ("sans-serif", 15).into_font().color(&INK);
        let number = |value: &f64| ((value * 1e4).round() / 1e4 + 0.0).to_string();
        (chart.configure_mesh().max_light_lines(0).bold_line_style(GRID).axis_style(TRUTH).label_style(font))
            .x_desc(labels[0])
            .y_desc(labels[1])
            .x_labels(8)
            .y_labels(height as usize / 45)
            .x_label_formatter(&number)
            .y_label_formatter(&number)
            .draw()?;
        draw(&mut chart)?;
        area.present()?;
    }
    Ok(svg)
}

fn thin(points: Vec<Point3<f64>>) -> Vec<Point3<f64>> {
    points.iter().step_by(points.len().div_ceil(MAX_POINTS).max(1)).chain(points.last()).copied().collect()
}

fn span(values: impl Iterator<Item = f64>) -> Range<f64> {
    values
        .map(|value| value..value)
        .reduce(|all, one| all.start.min(one.start)..all.end.max(one.end))
        .unwrap_or(0.0..0.0)
}
