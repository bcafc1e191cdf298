//! The thread that owns the window. It takes one keyframe at a time, so its results never depend on its speed.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use super::job::Adjuster;
use super::{Keyframe, Window, WindowResult};

/// A keyframe that comes within this many times the work on the one before is hurried, as the tracker may wait for it.
const HURRIED_WITHIN: u32 = 4;

pub struct WindowThread {
    keyframes: Sender<Keyframe>,
    results: Receiver<WindowResult>,
    is_busy: bool,
    /// How long results have been waited for, in all.
    pub waited: Duration,
}

impl WindowThread {
    /// The thread ends when this is dropped.
    pub fn new(window: Window, threads: usize) -> Self {
        let ((keyframes, inbox), (outbox, results)) = (channel::<Keyframe>(), channel());
        let work = move || {
            let mut adjuster = Adjuster::new(window, threads);
            let mut hurried_until = Instant::now();
            for keyframe in inbox {
                let (_span, start) = (tracing::trace_span!("window").entered(), Instant::now());
                adjuster.hurry(start < hurried_until);
                outbox.send(adjuster.adjust(keyframe)).ok();
                adjuster.prepare_for_next();
                hurried_until = start + HURRIED_WITHIN * start.elapsed();
            }
        };
        thread::Builder::new().name("rigodom-window".into()).spawn(work).expect("the system allows another thread");
        Self { keyframes, results, is_busy: false, waited: Duration::ZERO }
    }

    /// The previous result must have been collected.
    pub fn start(&mut self, keyframe: Keyframe) {
        assert!(!std::mem::replace(&mut self.is_busy, true));
        self.keyframes.send(keyframe).expect("the window's thread runs");
    }

    /// Waits for the result of the last keyframe, unless it was collected already.
    pub fn collect(&mut self) -> Option<WindowResult> {
        std::mem::take(&mut self.is_busy).then(|| {
            self.results.try_recv().unwrap_or_else(|_| {
                let since = Instant::now();
                let result = self.results.recv().expect("the window's thread runs");
                self.waited += since.elapsed();
                result
            })
        })
    }
}
