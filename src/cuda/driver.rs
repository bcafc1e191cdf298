//! Streams, events, memory and modules, each owned and freed by one value.
//!
//! cudarc's own wrappers order work by tracking one reader per buffer, and free memory in stream order. Here ordering
//! is the schedule's job, so only its bindings are used.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use cudarc::driver::sys;

use super::context::Context;
use super::fault::{Fault, check};

/// A frame's work ends well within this. Spinning adds about 10 µs to it, where blocking would add over 200.
const SPIN: Duration = Duration::from_micros(400);
const NAP: Duration = Duration::from_micros(20);
/// A GPU that is shared still answers in tens of milliseconds.
const DEADLINE: Duration = Duration::from_secs(2);

/// Set once a deadline has passed. From then on nothing is freed, as freeing waits for the GPU.
static HAS_HUNG: AtomicBool = AtomicBool::new(false);

pub(super) fn has_hung() -> bool {
    HAS_HUNG.load(Ordering::Acquire)
}

/// Calls the driver and names the call in any fault.
macro_rules! call {
    ($name:ident($($argument:expr),*)) => {
        $crate::cuda::fault::check(stringify!($name), cudarc::driver::sys::$name($($argument),*))
    };
}
pub(super) use call;

/// How often this thread has made the driver calls that a frame should avoid.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Calls {
    /// Stream and device synchronisations.
    pub barriers: u64,
    /// Waits of the host for an event.
    pub host_waits: u64,
    pub allocations: u64,
}

thread_local!(static CALLS: Cell<Calls> = Cell::default());

impl Calls {
    /// The calls that `work` makes.
    #[cfg(any(test, feature = "internals"))]
    pub fn during<T>(work: impl FnOnce() -> T) -> (T, Self) {
        CALLS.take();
        (work(), CALLS.take())
    }

    pub(super) fn count(add: impl FnOnce(&mut Self)) {
        let mut calls = CALLS.get();
        add(&mut calls);
        CALLS.set(calls);
    }
}

/// A driver object and the call that frees it.
struct Owned<T: Copy> {
    raw: T,
    context: Context,
    free: unsafe fn(T) -> sys::CUresult,
}

// SAFETY: the driver's objects may be used from any thread.
unsafe impl<T: Copy> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T: Copy> Sync for Owned<T> {}

impl<T: Copy> Owned<T> {
    fn new(
        context: &Context,
        mut raw: T,
        create: impl FnOnce(&mut T) -> Result<(), Fault>,
        free: unsafe fn(T) -> sys::CUresult,
    ) -> Result<Self, Fault> {
        Calls::count(|calls| calls.allocations += 1);
        context.enter(|| create(&mut raw))?;
        Ok(Self { raw, context: context.clone(), free })
    }
}

impl<T: Copy> Drop for Owned<T> {
    fn drop(&mut self) {
        if has_hung() {
            return;
        }
        // SAFETY: this value owns the object, and `free` is the call for its kind.
        self.context.enter(|| check("freeing", unsafe { (self.free)(self.raw) })).ok();
    }
}

pub struct Stream(Owned<sys::CUstream>);

impl Stream {
    /// It does not wait for the default stream, which other code in the process may use, and it goes before their work.
    pub fn new(context: &Context) -> Result<Self, Fault> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: it writes one handle. A priority beyond the device's range means the highest.
        let create = |raw: &mut _| unsafe { call!(cuStreamCreateWithPriority(raw, flags, -100)) };
        Owned::new(context, null_mut(), create, sys::cuStreamDestroy_v2).map(Self)
    }

    pub(super) fn raw(&self) -> sys::CUstream {
        self.0.raw
    }

    pub(super) fn context(&self) -> &Context {
        &self.0.context
    }

    pub fn record(&self, event: &Event) -> Result<(), Fault> {
        // SAFETY: both objects are alive.
        self.0.context.enter(|| unsafe { call!(cuEventRecord(event.0.raw, self.0.raw)) })
    }

    pub fn wait_for(&self, event: &Event) -> Result<(), Fault> {
        // SAFETY: the event is alive.
        unsafe { self.wait_for_raw(event.raw()) }
    }

    /// # Safety
    ///
    /// `event` must be a live `CUevent`.
    pub unsafe fn wait_for_raw(&self, event: *mut c_void) -> Result<(), Fault> {
        // SAFETY: the caller vouches for the event.
        self.0.context.enter(|| unsafe { call!(cuStreamWaitEvent(self.0.raw, event.cast(), 0)) })
    }

    /// # Safety
    ///
    /// Both ranges must stay allocated, and be ordered against other accesses, until the copy has run.
    pub unsafe fn copy(&self, from: u64, to: u64, bytes: usize) -> Result<(), Fault> {
        // SAFETY: the caller vouches for the ranges.
        self.0.context.enter(|| unsafe { call!(cuMemcpyAsync(to, from, bytes, self.0.raw)) })
    }

    /// # Safety
    ///
    /// As for [`copy`](Self::copy).
    pub unsafe fn fill(&self, to: u64, value: u8, bytes: usize) -> Result<(), Fault> {
        // SAFETY: the caller vouches for the range.
        self.0.context.enter(|| unsafe { call!(cuMemsetD8Async(to, value, bytes, self.0.raw)) })
    }

    /// Waits for all work so far, within the deadline. It is for start-up, not for frames.
    pub fn drain(&self) -> Result<(), Fault> {
        let event = Event::new(&self.0.context)?;
        self.record(&event)?;
        event.wait()
    }

    /// A stream barrier. Only fault injection uses one.
    pub(super) fn synchronize(&self) -> Result<(), Fault> {
        Calls::count(|calls| calls.barriers += 1);
        // SAFETY: the stream is alive.
        self.0.context.enter(|| unsafe { call!(cuStreamSynchronize(self.0.raw)) })
    }
}

pub struct Event(Owned<sys::CUevent>);

impl Event {
    pub fn new(context: &Context) -> Result<Self, Fault> {
        // SAFETY: it writes one handle.
        let create =
            |raw: &mut _| unsafe { call!(cuEventCreate(raw, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32)) };
        Owned::new(context, null_mut(), create, sys::cuEventDestroy_v2).map(Self)
    }

    pub fn raw(&self) -> *mut c_void {
        self.0.raw.cast()
    }

    /// Polls, because the driver's own wait has no deadline.
    pub fn wait(&self) -> Result<(), Fault> {
        Calls::count(|calls| calls.host_waits += 1);
        let start = Instant::now();
        self.0.context.enter(|| {
            loop {
                // The clock is read first, so that a process that was stopped meanwhile asks once more.
                let waited = start.elapsed();
                // SAFETY: the event is alive.
                match unsafe { sys::cuEventQuery(self.0.raw) } {
                    sys::CUresult::CUDA_ERROR_NOT_READY if waited < SPIN => std::hint::spin_loop(),
                    sys::CUresult::CUDA_ERROR_NOT_READY if waited < DEADLINE => {
                        std::thread::sleep(NAP.max(waited / 16))
                    }
                    sys::CUresult::CUDA_ERROR_NOT_READY => {
                        HAS_HUNG.store(true, Ordering::Release);
                        return Err(Fault::no_answer(DEADLINE));
                    }
                    status => return check("cuEventQuery", status),
                }
            }
        })
    }
}

/// Device memory, or pinned host memory, which unified addressing lets kernels use at the same address.
pub struct Memory {
    owned: Owned<u64>,
    is_pinned: bool,
    bytes: usize,
}

impl Memory {
    /// Its content is undefined.
    pub fn device(context: &Context, bytes: usize) -> Result<Self, Fault> {
        // SAFETY: it writes one address.
        let create = |raw: &mut _| unsafe { call!(cuMemAlloc_v2(raw, bytes)) };
        Ok(Self { owned: Owned::new(context, 0, create, sys::cuMemFree_v2)?, is_pinned: false, bytes })
    }

    /// Filled with zeros.
    pub fn pinned(context: &Context, bytes: usize) -> Result<Self, Fault> {
        unsafe fn free(address: u64) -> sys::CUresult {
            // SAFETY: the address came from cuMemHostAlloc.
            unsafe { sys::cuMemFreeHost(address as *mut c_void) }
        }
        // SAFETY: it writes one address, and on success that many bytes are ours.
        let create = |raw: &mut u64| unsafe {
            let mut pointer = null_mut();
            call!(cuMemHostAlloc(&mut pointer, bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP))?;
            pointer.cast::<u8>().write_bytes(0, bytes);
            *raw = pointer as u64;
            Ok(())
        };
        Ok(Self { owned: Owned::new(context, 0, create, free)?, is_pinned: true, bytes })
    }

    /// Copies bytes to its start, and waits for that.
    pub fn write(&mut self, stream: &Stream, bytes: &[u8]) -> Result<(), Fault> {
        assert!(bytes.len() <= self.bytes);
        // SAFETY: both ranges are borrowed until the stream has drained.
        unsafe { stream.copy(bytes.as_ptr() as u64, self.address(), bytes.len()) }?;
        stream.drain()
    }

    pub fn address(&self) -> u64 {
        self.owned.raw
    }

    pub fn is_pinned(&self) -> bool {
        self.is_pinned
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

pub struct Module(Arc<Owned<sys::CUmodule>>);

/// A kernel, which keeps its module loaded.
pub struct Kernel {
    raw: usize,
    _module: Arc<Owned<sys::CUmodule>>,
}

impl Module {
    pub fn load(context: &Context, ptx: &str) -> Result<Self, Fault> {
        let text = CString::new(ptx).expect("PTX is text");
        // SAFETY: the text ends with a zero.
        let create = |raw: &mut _| unsafe { call!(cuModuleLoadData(raw, text.as_ptr().cast())) };
        let module = Owned::new(context, null_mut(), create, sys::cuModuleUnload);
        Ok(Self(Arc::new(module.map_err(|fault| fault.during("loading the kernels"))?)))
    }

    pub fn kernel(&self, name: &CStr) -> Result<Kernel, Fault> {
        let mut raw = null_mut();
        // SAFETY: it writes one handle.
        self.0.context.enter(|| unsafe { call!(cuModuleGetFunction(&mut raw, self.0.raw, name.as_ptr())) })?;
        Ok(Kernel { raw: raw as usize, _module: Arc::clone(&self.0) })
    }
}

impl Kernel {
    pub(super) fn raw(&self) -> sys::CUfunction {
        self.raw as sys::CUfunction
    }
}
