//! The CUDA context that the work runs in, and what can be asked of it.

use std::ffi::{CStr, c_void};
use std::ops::Range;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUdevice_attribute, CUpointer_attribute};

use super::driver::call;
use super::fault::Fault;
use super::library;

/// The oldest GPUs that the PTX runs on: Turing.
const MIN_CAPABILITY: i32 = 75;
/// The oldest driver that compiles it, as 1000 × major + 10 × minor.
const MIN_CUDA_VERSION: i32 = 12_020;

/// A shared handle. Every call makes it current and then restores the thread's own.
#[derive(Clone)]
pub struct Context(Arc<Handle>);

impl PartialEq for Context {
    fn eq(&self, other: &Self) -> bool {
        self.0.raw == other.0.raw
    }
}

struct Handle {
    raw: sys::CUcontext,
    device: sys::CUdevice,
    is_retained: bool,
}

// SAFETY: the driver allows a context to be current on any number of threads.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

/// The allocation that an address lies in.
pub struct MemoryRange {
    pub addresses: Range<u64>,
    pub is_of_another_context: bool,
}

impl Context {
    /// The calling thread's context, which its owner must keep alive, or else the first device's primary one.
    pub fn current_or_primary() -> Result<Self, Fault> {
        start_driver()?;
        // SAFETY: the calls write only to these locals.
        let handle = unsafe {
            let (mut raw, mut device) = (std::ptr::null_mut(), 0);
            call!(cuCtxGetCurrent(&mut raw))?;
            if raw.is_null() { call!(cuDeviceGet(&mut device, 0)) } else { call!(cuCtxGetDevice(&mut device)) }?;
            let (mut primary, mut is_active) = (std::ptr::null_mut(), 0);
            call!(cuDevicePrimaryCtxGetState(device, &mut 0, &mut is_active))?;
            // The current context may be the primary one, which its owner can release from safe code.
            let is_retained = raw.is_null() || is_active != 0;
            if is_retained {
                call!(cuDevicePrimaryCtxRetain(&mut primary, device))?;
            }
            Handle { raw: if raw.is_null() { primary } else { raw }, device, is_retained }
        };
        let context = Self(Arc::new(handle));
        match context.capability()? {
            MIN_CAPABILITY.. => Ok(context),
            _ => Err(Fault::new(
                format!("the {} is too old", context.describe()?),
                "use a GPU of compute capability 7.5 or more",
            )),
        }
    }

    /// Runs `work` with this context current.
    pub(super) fn enter<T>(&self, work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        struct Pop;
        impl Drop for Pop {
            fn drop(&mut self) {
                // SAFETY: it undoes the push below.
                unsafe { library::cuCtxPopCurrent_v2(&mut std::ptr::null_mut()) };
            }
        }
        // SAFETY: a primary context is retained, and destroying any other takes unsafe code that must wait for us.
        unsafe { call!(cuCtxPushCurrent_v2(self.0.raw)) }?;
        let _pop = Pop;
        work()
    }

    fn attribute(&self, attribute: CUdevice_attribute) -> Result<i32, Fault> {
        let mut value = 0;
        // SAFETY: it writes one integer.
        unsafe { call!(cuDeviceGetAttribute(&mut value, attribute, self.0.device)) }.map(|()| value)
    }

    /// The compute capability times ten.
    pub fn capability(&self) -> Result<i32, Fault> {
        let major = self.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        Ok(10 * major + self.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?)
    }

    pub fn multiprocessors(&self) -> Result<u32, Fault> {
        Ok(self.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?.unsigned_abs())
    }

    /// The device's name and compute capability.
    pub fn describe(&self) -> Result<String, Fault> {
        let mut name = [0u8; 256];
        // SAFETY: it writes at most the given length, which leaves a final zero.
        unsafe { call!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, self.0.device)) }?;
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
        Ok(format!("{name} (sm_{})", self.capability()?))
    }

    /// No other context of this process has had it, or will.
    pub(super) fn id(&self) -> Result<u64, Fault> {
        let mut id = 0;
        // SAFETY: the context is alive, and it writes one integer.
        unsafe { call!(cuCtxGetId(self.0.raw, &mut id)) }.map(|()| id)
    }

    /// `None` for an address that CUDA does not know.
    pub fn range_of(&self, address: u64) -> Result<Option<MemoryRange>, Fault> {
        let (mut start, mut size, mut kind, mut owner) = (0u64, 0usize, 0u32, std::ptr::null_mut::<c_void>());
        let mut attributes = [
            CUpointer_attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            CUpointer_attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE,
            CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CUpointer_attribute::CU_POINTER_ATTRIBUTE_CONTEXT,
        ];
        let mut values =
            [(&raw mut start).cast(), (&raw mut size).cast(), (&raw mut kind).cast(), (&raw mut owner).cast()];
        // SAFETY: each value has its attribute's type, and any address may be asked about.
        self.enter(|| unsafe {
            call!(cuPointerGetAttributes(4, attributes.as_mut_ptr(), values.as_mut_ptr(), address))
        })?;
        let is_on_device = kind == sys::CUmemorytype::CU_MEMORYTYPE_DEVICE as u32;
        let is_of_another_context = is_on_device && !owner.is_null() && owner != self.0.raw.cast();
        Ok((kind != 0).then_some(MemoryRange { addresses: start..start + size as u64, is_of_another_context }))
    }
}

/// For the selftest and the benchmark.
#[cfg(feature = "cli")]
impl Context {
    /// The newest CUDA version that the driver serves.
    pub fn driver_version(&self) -> Result<String, Fault> {
        cuda_version().map(version_name)
    }

    /// The device memory in use by all processes.
    pub fn used_bytes(&self) -> Result<usize, Fault> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: it writes two integers.
        self.enter(|| unsafe { call!(cuMemGetInfo_v2(&mut free, &mut total)) })?;
        Ok(total - free)
    }

    /// A device barrier.
    pub fn synchronize(&self) -> Result<(), Fault> {
        super::calls::Calls::count(|calls| calls.barriers += 1);
        // SAFETY: it takes no arguments.
        self.enter(|| unsafe { call!(cuCtxSynchronize()) })
    }
}

fn start_driver() -> Result<(), Fault> {
    if !library::is_present() {
        return Err(Fault::no_driver());
    }
    // SAFETY: it takes no address.
    unsafe { call!(cuInit(0)) }?;
    match cuda_version()? {
        MIN_CUDA_VERSION.. => Ok(()),
        version => Err(Fault::old_driver(&version_name(version))),
    }
}

fn cuda_version() -> Result<i32, Fault> {
    let mut version = 0;
    // SAFETY: it writes one integer.
    unsafe { call!(cuDriverGetVersion(&mut version)) }.map(|()| version)
}

fn version_name(version: i32) -> String {
    format!("CUDA {}.{}", version / 1000, version % 1000 / 10)
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.is_retained {
            // SAFETY: it was retained once, and every object of it held this handle. So does an overdue event, so this
            // is never the last release of a stalled context, which would block.
            unsafe { library::cuDevicePrimaryCtxRelease_v2(self.device) };
        }
    }
}
