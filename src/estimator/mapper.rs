//! The thread that owns the window. It takes one keyframe at a time, so its results never depend on its speed.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use super::adjust::{System, adjust};
use super::window::{Keyframe, Refinement, Window};

pub struct Mapper {
    keyframes: Sender<Keyframe>,
    refinements: Receiver<Refinement>,
    busy: bool,
}

impl Mapper {
    /// The thread ends when the mapper is dropped.
    pub fn new(mut window: Window) -> Self {
        let ((keyframes, inbox), (outbox, refinements)) = (channel(), channel());
        let work = move || {
            let mut system = System::default();
            for keyframe in inbox {
                let _span = tracing::trace_span!("window").entered();
                window.add(keyframe);
                adjust(&mut window, &mut system);
                outbox.send(window.refinement()).ok();
                window.slide();
            }
        };
        thread::Builder::new().name("rigodom-window".into()).spawn(work).expect("the system allows another thread");
        Self { keyframes, refinements, busy: false }
    }

    /// The previous refinement must have been collected.
    pub fn start(&mut self, keyframe: Keyframe) {
        assert!(!std::mem::replace(&mut self.busy, true));
        self.keyframes.send(keyframe).expect("the window's thread runs");
    }

    /// Waits for the refinement of the last keyframe, unless it was collected already.
    pub fn collect(&mut self) -> Option<Refinement> {
        std::mem::take(&mut self.busy).then(|| self.refinements.recv().expect("the window's thread runs"))
    }
}
