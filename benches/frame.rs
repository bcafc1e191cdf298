//! Where the time of a frame of six 1280x720 cameras goes, from the tracker's `tracing` spans.
//!
//! `cargo bench --features internals --bench frame`

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rigodom::internals::Clip;
use rigodom::{Odometry, Settings};
use tracing::span::Id;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::Registry;

static DURATIONS: Mutex<BTreeMap<&str, Vec<Duration>>> = Mutex::new(BTreeMap::new());

struct Stopwatch;

impl Layer<Registry> for Stopwatch {
    fn on_enter(&self, id: &Id, context: Context<Registry>) {
        context.span(id).unwrap().extensions_mut().replace(Instant::now());
    }

    fn on_exit(&self, id: &Id, context: Context<Registry>) {
        let span = context.span(id).unwrap();
        let elapsed = span.extensions().get::<Instant>().unwrap().elapsed();
        DURATIONS.lock().unwrap().entry(span.name()).or_default().push(elapsed);
    }
}

fn main() -> anyhow::Result<()> {
    tracing::subscriber::set_global_default(Registry::default().with(Stopwatch))?;
    // Enough frames that none is still in a cache when its turn comes again.
    let clip = Clip::new(3, [1280, 720], 120)?;
    for (name, frames, pause) in [("back to back", 1000, Duration::ZERO), ("at 30 Hz", 120, Duration::from_millis(33))]
    {
        let mut odometry = Odometry::new(clip.rig.clone(), &Settings::default())?;
        for frame in 0..frames {
            std::thread::sleep(pause);
            odometry.step(&clip.set(frame)?)?;
        }
        println!("{name}, on the {:?}:", odometry.backend());
        for (stage, mut durations) in std::mem::take(&mut *DURATIONS.lock().unwrap()) {
            durations.sort();
            let per_frame = durations.len() as f64 / frames as f64;
            println!(
                "  {stage:16} {:>8.0?} in the median, {per_frame:.2} times a frame",
                durations[durations.len() / 2]
            );
        }
    }
    Ok(())
}
