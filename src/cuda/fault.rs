//! What went wrong on the GPU, and where.

use cudarc::driver::sys::CUresult;

use crate::Error;

/// A failed CUDA call, or a GPU that did not answer.
#[derive(Debug, Clone, PartialEq)]
pub struct Fault {
    what: String,
    advice: &'static str,
}

const CHECK_DRIVER: &str =
    "check that `nvidia-smi` works, and that CUDA_VISIBLE_DEVICES and any container let the GPU through";
const CHECK_HEALTH: &str = "look for Xid errors in `dmesg`, and run `rigodom selftest`";

impl Fault {
    pub fn new(what: impl Into<String>, advice: &'static str) -> Self {
        Self { what: what.into(), advice }
    }

    pub(super) fn no_driver() -> Self {
        Self::new("no NVIDIA driver (libcuda) was found", CHECK_DRIVER)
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
pub(super) fn check(call: &str, status: CUresult) -> Result<(), Fault> {
    let advice = match status {
        CUresult::CUDA_SUCCESS => return Ok(()),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => "free some GPU memory (see `nvidia-smi`), or lower max_features",
        CUresult::CUDA_ERROR_NO_DEVICE
        | CUresult::CUDA_ERROR_STUB_LIBRARY
        | CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH => CHECK_DRIVER,
        CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => "install a driver for CUDA 12.6 or later",
        _ => CHECK_HEALTH,
    };
    Err(Fault::new(format!("{call} failed with {status:?}"), advice))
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
        let fault = check("cuMemAlloc", CUresult::CUDA_ERROR_OUT_OF_MEMORY).unwrap_err().during("allocating pyramid 0");
        assert_eq!(
            fault.to_string(),
            "allocating pyramid 0: cuMemAlloc failed with CUDA_ERROR_OUT_OF_MEMORY; \
             free some GPU memory (see `nvidia-smi`), or lower max_features"
        );
    }
}
