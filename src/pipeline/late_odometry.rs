//! The pipeline's odometry, which cannot exist before its rig is known.

use std::sync::mpsc::{Receiver, channel};

use crate::frontend::Opener;
use crate::warning::Warning;
use crate::{Error, Odometry, Result, Rig, Settings};

pub(super) struct LateOdometry {
    settings: Settings,
    /// Until the first rig takes it.
    pub opener: Option<Opener>,
    pub odometry: Option<Odometry>,
    /// Each fallback from the GPU.
    pub warnings: Receiver<Warning>,
    /// For the cameras' threads to add theirs.
    #[cfg(feature = "recording")]
    pub warn: std::sync::mpsc::Sender<Warning>,
}

impl LateOdometry {
    /// Opens the device at once. The settings must be in range.
    pub fn new(settings: Settings) -> Result<Self> {
        let (sender, warnings) = channel();
        #[cfg(feature = "recording")]
        let warn = sender.clone();
        let opener = Some(Opener::new(&settings, move |warning| _ = sender.send(warning))?);
        Ok(Self {
            settings,
            opener,
            odometry: None,
            warnings,
            #[cfg(feature = "recording")]
            warn,
        })
    }

    pub fn set_rig(&mut self, rig: Rig) -> Result<()> {
        match (&mut self.odometry, self.opener.take()) {
            (Some(odometry), _) => odometry.set_rig(rig),
            (None, Some(opener)) => {
                self.odometry = Some(Odometry::with_opener(rig, &self.settings, opener)?);
                Ok(())
            }
            (None, None) => Err(Error::Gpu("the GPU could not take the first rig: make a new pipeline".into())),
        }
    }
}
