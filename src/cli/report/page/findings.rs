//! The findings that the page shows, and their table.

use std::cmp::Reverse;

use super::chart::{self, Colour};
use super::html::{escape, section};
use crate::cli::report::Evidence;
use crate::{Finding, Severity};

/// More would bury the rest of the page.
const MAX_SHOWN: usize = 30;

pub struct Shown<'a> {
    /// From 1. It stands for the finding all over the page.
    pub number: usize,
    pub finding: &'a Finding,
    /// An index of the views' moments.
    pub moment: Option<usize>,
    pub episodes_s: Vec<[f64; 2]>,
}

impl Shown<'_> {
    /// The class and the colour of its severity.
    pub fn look(&self) -> (&'static str, Colour) {
        match self.finding.severity {
            Severity::Note => ("note", chart::INK),
            Severity::Warning => ("warning", chart::ORANGE),
            Severity::Error => ("error", chart::RED),
        }
    }

    /// Its number, which leads to the cameras' views.
    pub fn badge(&self) -> String {
        let (class, _) = self.look();
        let link = self.moment.map(|moment| format!(" href=\"#moment-{moment}\"")).unwrap_or_default();
        format!("<a class=\"badge {class}\" title=\"{class}\"{link}>{}</a>", self.number)
    }

    /// Its badge, its code and its cameras.
    pub fn label(&self) -> String {
        let cameras = if self.finding.cameras.is_empty() { String::new() } else { format!(" ({})", self.cameras()) };
        format!("{} <code>{}</code>{cameras}", self.badge(), self.finding.code)
    }

    fn cameras(&self) -> String {
        Vec::from_iter(self.finding.cameras.iter().map(usize::to_string)).join(", ")
    }
}

/// The gravest, in the order of their times.
pub fn choose<'a>(findings: &'a [Finding], Evidence { views, episodes }: &Evidence) -> Vec<Shown<'a>> {
    let mut chosen = Vec::from_iter(0..findings.len());
    chosen.sort_by_key(|&index| Reverse(findings[index].severity));
    chosen.truncate(MAX_SHOWN);
    chosen.sort();
    let show = |(number, finding)| Shown {
        number,
        finding,
        moment: views.moment_of(finding),
        episodes_s: episodes.of(finding),
    };
    (1..).zip(chosen.into_iter().map(|index| &findings[index])).map(show).collect()
}

pub fn table(shown: &[Shown], total: usize) -> String {
    if shown.is_empty() {
        return String::new();
    }
    let row = |shown: &Shown| {
        let Finding { code, first_s, last_s, message, .. } = shown.finding;
        let [first, last] = [first_s, last_s].map(|time_s| format!("{time_s:.1}"));
        let when = if first == last { first } else { format!("{first} to {last}") };
        format!(
            "<tr><td>{}<td>{when}<td>{}<td><code>{code}</code><td>{}",
            shown.badge(),
            shown.cameras(),
            escape(message)
        )
    };
    let rows: String = shown.iter().map(row).collect();
    let of_all = match total > shown.len() {
        true => format!("the {} gravest of the {total} in summary.json; ", shown.len()),
        false => String::new(),
    };
    section(
        "Findings",
        &format!("{of_all}a number leads to what the cameras saw, and docs/troubleshooting.md has each code"),
        &format!("<table class=\"findings\"><tr><th><th>Seconds<th>Cameras<th>Code<th>Message{rows}</table>"),
    )
}
