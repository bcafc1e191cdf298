//! What went wrong on the GPU, and where.

use super::library::{self, Status};
use crate::Error;

/// A failed CUDA call, or a GPU that did not answer.
#[derive(Debug, Clone, PartialEq)]
pub struct Fault {
    what: String,
    advice: &'static str,
}

const CHECK_DRIVER: &str =
    "check that `nvidia-smi` works, and that CUDA_VISIBLE_DEVICES and any container let the GPU through";
const UPDATE_DRIVER: &str = "install driver 535 or later, or JetPack 6, which serve CUDA 12.2";
const CHECK_HEALTH: &str = "look for Xid errors in `dmesg`, and run `rigodom selftest`";

impl Fault {
    pub fn new(what: impl Into<String>, advice: &'static str) -> Self {
        Self { what: what.into(), advice }
    }

    pub(super) fn no_driver() -> Self {
        Self::new(format!("no NVIDIA driver ({}) was found", library::NAME), CHECK_DRIVER)
    }

    #[cfg(feature = "recording")]
    pub(super) fn no_video() -> Self {
        let advice = "in a container, add `video` to NVIDIA_DRIVER_CAPABILITIES. Jetson Orin has no such library";
        Self::new(format!("the driver's {} was not found", library::video::NAME), advice)
    }

    pub(super) fn old_driver(version: &str) -> Self {
        Self::new(format!("the driver serves {version}"), UPDATE_DRIVER)
    }

    pub(super) fn no_answer(waited: std::time::Duration) -> Self {
        Self::new(format!("the GPU did not answer within {waited:?}"), CHECK_HEALTH)
    }

    pub(super) fn unfinished_stage() -> Self {
        Self::new("an earlier stage failed or panicked, so no other may run", "make a new tracker")
    }

    /// Says which step it happened in.
    pub fn during(self, step: impl std::fmt::Display) -> Self {
        Self { what: format!("{step}: {}", self.what), ..self }
    }
}

/// Turns the status of a driver call into a fault that names both.
pub(super) fn check(call: &str, status: Status) -> Result<(), Fault> {
    let advice = match status {
        Status::SUCCESS => return Ok(()),
        Status::OUT_OF_MEMORY => "free some GPU memory (see `nvidia-smi`), or lower max_features",
        Status::NO_DEVICE | Status::SYSTEM_DRIVER_MISMATCH | Status::COMPAT_NOT_SUPPORTED => CHECK_DRIVER,
        Status::STUB_LIBRARY => "that is the CUDA toolkit's stub and no driver, so take `stubs` off LD_LIBRARY_PATH",
        Status::UNSUPPORTED_PTX_VERSION => UPDATE_DRIVER,
        _ => CHECK_HEALTH,
    };
    Err(Fault::new(format!("{call} failed with {status}"), advice))
}

impl std::fmt::Display for Fault {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}; {}", self.what, self.advice)
    }
}

impl std::error::Error for Fault {}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Gpu(fault.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_names_the_step_the_call_the_error_and_what_to_check() {
        let fault = check("cuMemAlloc", Status::OUT_OF_MEMORY).unwrap_err().during("allocating pyramid 0").to_string();
        // Between the two stands the error's name, where there is a driver to give it.
        assert!(fault.starts_with("allocating pyramid 0: cuMemAlloc failed with "), "{fault}");
        assert!(fault.ends_with("CUDA error 2; free some GPU memory (see `nvidia-smi`), or lower max_features"));
    }
}
