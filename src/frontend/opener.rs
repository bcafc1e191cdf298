//! Chooses the device, and opens front ends on it.

use std::sync::Arc;

use super::gpu::load_kernels;
use super::work::Shape;
use super::{CpuFrontEnd, FrontEnd, GpuFrontEnd};
use crate::cuda::{CatchUp, Context, Fault};
use crate::warning::{Code, Warning};
use crate::{Backend, Error, Result, Settings};

type OpenOnGpu = Box<dyn FnMut(&Shape, &Settings) -> Result<Box<dyn FrontEnd>> + Send>;

/// Opens a front end for each rig that a tracker is given: on the GPU until that fails, and then on the CPU.
///
/// It exists before any rig is known, so that a missing GPU shows at the start and no image waits for the driver.
pub struct Opener {
    settings: Settings,
    /// `None` on the CPU.
    open_on_gpu: Option<OpenOnGpu>,
    /// Until the GPU has served one rig, a failure means that it cannot be used, not that it has broken.
    has_opened: bool,
    warn: Arc<dyn Fn(Warning) + Send + Sync>,
    /// Frees what a front end had to leave behind when the GPU was given up on.
    catch_up: Option<CatchUp>,
}

impl Opener {
    /// Opens the device that the settings ask for. `warn` hears of each fallback.
    pub(crate) fn new(settings: &Settings, warn: impl Fn(Warning) + Send + Sync + 'static) -> Result<Self> {
        let mut opener = Self {
            settings: settings.clone(),
            open_on_gpu: None,
            has_opened: false,
            warn: Arc::new(warn),
            catch_up: None,
        };
        if settings.backend != Backend::Cpu {
            opener.connect().or_else(|fault| opener.do_without_gpu(&fault.into()))?;
        }
        Ok(opener)
    }

    /// With a front end of the caller's making in the GPU's place.
    #[cfg(feature = "cli")]
    pub fn of_gpu(
        settings: &Settings,
        open: impl FnMut(&Shape, &Settings) -> Result<Box<dyn FrontEnd>> + Send + 'static,
    ) -> Self {
        let warn = Arc::new(|warning: Warning| warning.log());
        Self { settings: settings.clone(), open_on_gpu: Some(Box::new(open)), has_opened: true, warn, catch_up: None }
    }

    /// On a GPU whose stages are run as `injection` says.
    #[cfg(feature = "cli")]
    pub fn with_injection(
        context: &Context,
        settings: &Settings,
        injection: crate::cuda::injection::Injection,
    ) -> Self {
        let (context, catch_up) = (context.clone(), Some(CatchUp(context.clone())));
        let opener = Self::of_gpu(settings, move |shape, settings| {
            Ok(Box::new(GpuFrontEnd::with_injection(&context, shape, settings, injection.clone())?))
        });
        Self { catch_up, ..opener }
    }

    /// Where the next front end will run: never [`Backend::Auto`].
    #[cfg(any(test, feature = "cli"))]
    pub fn backend(&self) -> Backend {
        if self.open_on_gpu.is_some() { Backend::Gpu } else { Backend::Cpu }
    }

    /// That of the GPU, while front ends open there.
    #[cfg(feature = "recording")]
    pub fn context(&self) -> Option<&Context> {
        self.open_on_gpu.as_ref().and(self.catch_up.as_ref()).map(|CatchUp(context)| context)
    }

    pub fn open(&mut self, shape: &Shape) -> Result<Box<dyn FrontEnd>> {
        let is_first = !std::mem::replace(&mut self.has_opened, true);
        match self.open_on_gpu.as_mut().map(|open| open(shape, &self.settings)) {
            Some(Err(fault)) if is_first => self.do_without_gpu(&fault)?,
            Some(opened) => return opened,
            None => {}
        }
        Ok(Box::new(CpuFrontEnd::new(shape, self.settings.threads)))
    }

    /// Opens on the CPU from now on.
    pub fn give_up_gpu(&mut self, fault: &Error) {
        self.open_on_gpu = None;
        let message = format!("{fault}. Tracking goes on on the CPU; restart the process to use the GPU again");
        (self.warn)(Warning::new(Code::GpuFault, message));
    }

    /// Loads the kernels at once, which is the slow part of a start. The first front end takes them over.
    fn connect(&mut self) -> Result<(), Fault> {
        let context = Context::current_or_primary()?;
        let mut loaded = Some(load_kernels(&context, self.settings.tensor_maps)?);
        self.catch_up = Some(CatchUp(context.clone()));
        let warn = self.warn.clone();
        self.open_on_gpu = Some(Box::new(move |shape, settings| {
            let frontend = match loaded.take() {
                Some(kernels) => {
                    let first = GpuFrontEnd::with_kernels(&context, kernels, shape, settings)?;
                    tracing::info!("tracking on the GPU: {}", context.describe()?);
                    first
                }
                None => GpuFrontEnd::new(&context, shape, settings)?,
            };
            if frontend.has_broken_tensor_maps {
                let message = "tensor maps fail their check on this GPU and are not used: run `rigodom selftest`";
                warn(Warning::new(Code::BrokenTensorMaps, message));
            }
            Ok(Box::new(frontend))
        }));
        Ok(())
    }

    fn do_without_gpu(&mut self, fault: &Error) -> Result<()> {
        if self.settings.backend == Backend::Gpu {
            return Err(Error::Gpu(format!("the GPU cannot be used: {fault}")));
        }
        self.open_on_gpu = None;
        (self.warn)(Warning::new(Code::NoGpu, format!("tracking on the CPU, as the GPU cannot be used: {fault}")));
        Ok(())
    }
}
