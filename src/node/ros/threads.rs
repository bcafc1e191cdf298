//! The threads that receive, from their start to their end.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow};

use super::inputs::Event;
use crate::Input;
use crate::node::mailbox::Mailbox;

pub(super) type Mail = Mailbox<Event, Input>;

/// Each runs until the mailbox closes, which it does when this is dropped.
pub(super) struct Threads {
    mail: Arc<Mail>,
    running: Vec<JoinHandle<Result<()>>>,
}

impl Threads {
    pub fn new(mail: Mail) -> Self {
        Self { mail: Arc::new(mail), running: Vec::new() }
    }

    pub fn mail(&self) -> &Arc<Mail> {
        &self.mail
    }

    pub fn spawn(&mut self, name: String, serve: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        self.running.push(thread::Builder::new().name(name).spawn(serve).context("cannot start a thread")?);
        Ok(())
    }

    /// Fails if one has.
    pub fn check(&mut self) -> Result<()> {
        let Some(ended) = self.running.extract_if(.., |thread| thread.is_finished()).next() else { return Ok(()) };
        let failure = format!("the thread {} has failed", ended.thread().name().unwrap_or_default());
        ended.join().unwrap_or_else(|_| Err(anyhow!("the lines above say why"))).context(failure)
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.mail.close();
        self.running.drain(..).for_each(|thread| _ = thread.join());
    }
}
