//! `report.html`: one page with no script and no outside file. All text from a user goes through [`escape`].

use std::fmt::Write;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::frames::Sample;
use super::plots;
use super::score::Match;
use super::summary::Summary;
use super::views::{View, Views};
use crate::{Finding, State};

/// Degraded frames above this share of the run change the verdict.
const DEGRADED_SHARE: f64 = 0.1;
/// So does an error above both this share of the path and this length.
const ERROR_SHARE: f64 = 0.02;
const ERROR_FLOOR_M: f64 = 0.02;

/// What the page shows.
pub struct Page<'a> {
    pub title: &'a str,
    pub summary: &'a Summary,
    pub samples: &'a [Sample],
    pub matches: &'a [Match],
    pub views: &'a Views,
    /// As a parameter file.
    pub params: &'a str,
}

impl Page<'_> {
    pub fn to_html(&self) -> Result<String> {
        let (title, (colour, verdict)) = (escape(self.title), verdict(self.summary));
        let mut html = format!(
            "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n\
             <title>rigodom: {title}</title>\n<style>\n{}</style>\n\
             <header class=\"{}\"><h1>{verdict}</h1><p>{title}</p><dl>{}</dl></header>\n",
            include_str!("page.css"),
            colour.name(),
            self.figures()
        );
        if !self.summary.findings.is_empty() {
            html +=
                &section("Findings", "docs/troubleshooting.md has each code", &findings_table(&self.summary.findings));
        }
        html += &section("State", "of each frame set", &self.states());
        html += &self.plots()?;
        let figures = self.views.cameras.iter().map(figure).collect::<Result<String>>()?;
        let note = format!(
            "at {:.1} s; green landmarks agree with the pose, red ones do not",
            self.seconds(self.views.stamp_ns)
        );
        html += &section("Cameras", &note, &format!("<div class=\"views\">{figures}</div>"));
        html += &section("Parameters", "that differ from the defaults", &format!("<pre>{}</pre>", escape(self.params)));
        Ok(html + "</html>\n")
    }

    fn figures(&self) -> String {
        let Summary { frames, lost_frames, path_m, ate_rmse_m, duration_s, latency_ms, backend, .. } = *self.summary;
        let error = match (ate_rmse_m, self.summary.truth_coverage()) {
            (Some(ate_m), Some(coverage)) => format!("{} over {coverage}", length(ate_m)),
            (Some(ate_m), None) if path_m > ate_m => format!("{} ({:.3}%)", length(ate_m), 100.0 * ate_m / path_m),
            (Some(ate_m), None) => length(ate_m),
            (None, Some(coverage)) => format!("truth for only {coverage}"),
            (None, None) => "no truth".into(),
        };
        [
            ("Error (ATE)".into(), error),
            ("Path".into(), format!("{} in {duration_s:.1} s", length(path_m))),
            ("Frame sets with a pose".into(), format!("{} of {frames}", frames - lost_frames)),
            (
                format!("Latency on the {}, median and p99", backend.to_uppercase()),
                format!("{:.1} ms, {:.1} ms", latency_ms.p50, latency_ms.p99),
            ),
        ]
        .map(|(name, value): (String, String)| format!("<div><dt>{name}</dt><dd>{value}</dd></div>"))
        .concat()
    }

    fn states(&self) -> String {
        let stretches = plots::states(self.samples);
        let stretch = |same: &[State]| format!("<i class=\"{}\" style=\"flex: {}\"></i>", same[0].name(), same.len());
        let entry = |(state, count)| format!("<span><i class=\"{state}\"></i>{state}: {count}</span>");
        let strip: String = stretches.chunk_by(PartialEq::eq).map(stretch).collect();
        let legend: String = self.summary.states.iter().map(entry).collect();
        format!("<div class=\"strip\">{strip}</div><div class=\"legend\">{legend}</div>")
    }

    fn plots(&self) -> Result<String> {
        let last_s = self.samples.iter().map(|sample| self.seconds(sample.stamp_ns)).fold(0.0, f64::max);
        let over_time = |value: fn(&Sample) -> f64, unit| {
            let points: Vec<_> =
                self.samples.iter().map(|sample| (self.seconds(sample.stamp_ns), value(sample))).collect();
            plots::series(&points, last_s, unit)
        };
        let errors: Vec<_> =
            self.matches.iter().map(|pair| (self.seconds(pair.stamp_ns), 100.0 * pair.error_m())).collect();
        let (note, error) = match errors.is_empty() {
            true => (
                "from the dot",
                section("Residual", "of the landmarks that agree", &over_time(|sample| sample.residual_px, "pixels")?),
            ),
            false => (
                "from the dot, over the truth in grey",
                section("Error", "of the position", &plots::series(&errors, last_s, "cm")?),
            ),
        };
        Ok(format!(
            "<div class=\"columns\">{}<div>{error}{}</div></div><div class=\"columns\">{}{}</div>\n",
            section("Path", note, &plots::path(self.samples, self.matches)?),
            section("Latency", "from the last image to the pose", &over_time(|sample| sample.latency_ms, "ms")?),
            section("Landmarks", "that agree with the pose", &over_time(|sample| sample.inliers as f64, "count")?),
            section("Speed", "of the base", &over_time(|sample| sample.speed_m_s, "m/s")?),
        ))
    }

    fn seconds(&self, stamp_ns: i64) -> f64 {
        self.samples.first().map_or(0.0, |first| (stamp_ns - first.stamp_ns).max(0) as f64 / 1e9)
    }
}

/// The run in one sentence, and the state whose colour it takes.
fn verdict(summary: &Summary) -> (State, String) {
    let Summary { frames, lost_frames, path_m, .. } = *summary;
    let (unmeasured, degraded) = (lost_frames + summary.count(State::Coasting), summary.count(State::Degraded));
    let over = summary.scant_truth().map(|coverage| format!(" over {coverage}")).unwrap_or_default();
    match summary.ate_rmse_m {
        _ if summary.partial => (State::Waiting, format!("Interrupted after {frames} frame sets")),
        _ if lost_frames == frames => (State::Lost, "Tracking never started".into()),
        _ if unmeasured > 0 => (State::Lost, format!("Not tracked in {unmeasured} of {frames} frame sets")),
        Some(ate_m) if ate_m > ERROR_FLOOR_M.max(ERROR_SHARE * path_m) => {
            (State::Coasting, format!("Tracked, but {} from the truth{over}", length(ate_m)))
        }
        _ if degraded as f64 > DEGRADED_SHARE * frames as f64 => {
            (State::Degraded, format!("Tracked, but degraded in {degraded} of {frames} frame sets"))
        }
        Some(ate_m) => (State::Tracking, format!("Tracked throughout, {} from the truth{over}", length(ate_m))),
        None => (State::Tracking, "Tracked throughout".into()),
    }
}

fn length(metres: f64) -> String {
    match metres {
        ..0.01 => format!("{:.1} mm", 1e3 * metres),
        ..1.0 => format!("{:.1} cm", 1e2 * metres),
        _ => format!("{metres:.1} m"),
    }
}

fn section(heading: &str, note: &str, body: &str) -> String {
    format!("<section><h2>{heading} <small>{note}</small></h2>{body}</section>\n")
}

fn findings_table(findings: &[Finding]) -> String {
    let row = |Finding { code, cameras, first_s, last_s, message, .. }: &Finding| {
        let when = if first_s == last_s { format!("{first_s:.1}") } else { format!("{first_s:.1} to {last_s:.1}") };
        let cameras = cameras.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
        format!("<tr><td>{when}<td>{cameras}<td><code>{code}</code><td>{}", escape(message))
    };
    let rows: String = findings.iter().map(row).collect();
    format!("<table><tr><th>Seconds<th>Cameras<th>Code<th>Message{rows}</table>")
}

fn figure(view: &View) -> Result<String> {
    let ([width, height], jpeg) = (view.size, BASE64_STANDARD.encode(view.jpeg()?));
    let radius = width as f64 / 130.0;
    let mut html = format!(
        "<figure><svg viewBox=\"0 0 {width} {height}\" stroke-width=\"{:.1}\">\
         <image width=\"{width}\" height=\"{height}\" href=\"data:image/jpeg;base64,{jpeg}\"/>",
        radius / 3.0
    );
    for track in &view.tracks {
        let (class, x, y) = (if track.inlier { "inlier" } else { "outlier" }, track.pixel.x + 0.5, track.pixel.y + 0.5);
        write!(html, "<circle class=\"{class}\" cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"{radius:.1}\"/>")?;
    }
    Ok(html + &format!("</svg><figcaption>{}</figcaption></figure>", escape(&view.name)))
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Backend;

    fn verdict_of(states: &[(State, usize)], ate_rmse_m: Option<f64>) -> String {
        let sample = |state| {
            let position = (state != State::Lost).then(nalgebra::Point3::origin);
            Sample { stamp_ns: 0, state, position, speed_m_s: 0.0, inliers: 0, residual_px: 0.0, latency_ms: 0.0 }
        };
        let samples: Vec<_> = states.iter().flat_map(|&(state, count)| vec![sample(state); count]).collect();
        verdict(&Summary { ate_rmse_m, path_m: 10.0, ..Summary::new(Backend::Cpu, false, &samples, 0, &[]) }).1
    }

    #[test]
    fn the_verdict_names_the_worst_thing_about_a_run() {
        let good = (State::Tracking, 8);
        assert_eq!(verdict_of(&[good], Some(0.004)), "Tracked throughout, 4.0 mm from the truth");
        assert_eq!(verdict_of(&[good], Some(0.5)), "Tracked, but 50.0 cm from the truth");
        assert_eq!(verdict_of(&[good, (State::Degraded, 2)], None), "Tracked, but degraded in 2 of 10 frame sets");
        assert_eq!(
            verdict_of(&[good, (State::Coasting, 1), (State::Lost, 1)], Some(0.004)),
            "Not tracked in 2 of 10 frame sets"
        );
        assert_eq!(verdict_of(&[(State::Lost, 3)], None), "Tracking never started");
    }
}
