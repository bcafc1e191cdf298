//! What any part of rigodom may have to warn of, as a value with a stable code.

/// What kind of thing is wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Code {
    NoGpu,
    GpuFault,
    BrokenTensorMaps,
}

/// Something that is wrong.
pub(crate) struct Warning {
    pub code: Code,
    pub message: String,
}

impl Warning {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub fn log(&self) {
        match self.code {
            Code::GpuFault => tracing::error!("{}", self.message),
            _ => tracing::warn!("{}", self.message),
        }
    }
}
