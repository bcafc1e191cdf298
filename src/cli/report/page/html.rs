//! The pieces that the page's parts share.

use super::chart::Colour;

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

pub fn section(heading: &str, note: &str, body: &str) -> String {
    format!("<section><h2>{heading} <small>{note}</small></h2>{body}</section>\n")
}

/// One entry of a legend.
pub fn key(colour: Colour, meaning: &str) -> String {
    format!("<span class=\"key\" style=\"--colour: #{colour:06x}\">{meaning}</span>")
}

/// The unit that suits a length, and how many of it make a metre.
pub fn length_unit(metres: f64) -> (&'static str, f64) {
    match metres {
        ..0.01 => ("mm", 1e3),
        ..1.0 => ("cm", 1e2),
        _ => ("m", 1.0),
    }
}

pub fn length(metres: f64) -> String {
    let (unit, per_metre) = length_unit(metres);
    format!("{:.1} {unit}", per_metre * metres)
}
