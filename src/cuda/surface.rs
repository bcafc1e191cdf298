//! Planes of bytes on the GPU, which a pool writes on its own stream and lends out.
//!
//! A lease begins with a surface's ready event and ends with a [`Release`]. The pool's stream waits for that before it
//! writes the surface again, so no thread does.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::context::Context;
use super::driver::{Event, Memory, Stream};
use super::fault::Fault;
use super::release::Release;

/// Rows start where a kernel's widest load may.
const PITCH_ALIGNMENT: usize = 16;

/// Grows to as many surfaces as are held at once.
pub struct SurfacePool {
    /// First, so that its copies have ended before the rest is freed.
    stream: Stream,
    /// Pinned memory for uploads, and the end of the last one.
    staging: Option<(Memory, Option<Event>)>,
    shared: Arc<Shared>,
    #[cfg(feature = "cli")]
    lateness: Option<super::injection::Lateness>,
}

struct Shared {
    context: Context,
    idle: Mutex<Vec<Slot>>,
    is_refused: AtomicBool,
    #[cfg(feature = "cli")]
    transfer: Mutex<Option<super::Transfer>>,
}

struct Slot {
    memory: Memory,
    ready: Event,
    release: Release,
}

/// One plane. Dropping it gives it back to its pool.
pub struct Surface {
    /// `None` only while it is dropped.
    slot: Option<Slot>,
    size: [usize; 2],
    is_lent: Cell<bool>,
    shared: Arc<Shared>,
}

/// Where a reader finds a surface, and the `CUevent` that it must wait for.
pub struct Lease {
    pub address: u64,
    pub pitch: usize,
    pub ready: *mut c_void,
}

fn pitch_of(width: usize) -> usize {
    width.next_multiple_of(PITCH_ALIGNMENT)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl SurfacePool {
    pub fn new(context: &Context) -> Result<Self, Fault> {
        let shared = Shared {
            context: context.clone(),
            idle: Mutex::default(),
            is_refused: AtomicBool::new(false),
            #[cfg(feature = "cli")]
            transfer: Mutex::default(),
        };
        Ok(Self {
            stream: Stream::new(context)?,
            staging: None,
            shared: Arc::new(shared),
            #[cfg(feature = "cli")]
            lateness: None,
        })
    }

    /// Makes its writes late.
    #[cfg(feature = "cli")]
    pub fn with_lateness(self, lateness: super::injection::Lateness) -> Self {
        Self { lateness: Some(lateness), ..self }
    }

    /// Whether the reader has [refused](Surface::refuse) a surface, so that more are of no use.
    pub fn is_refused(&self) -> bool {
        self.shared.is_refused.load(Ordering::Relaxed)
    }

    pub(super) fn stream(&self) -> &Stream {
        &self.stream
    }

    /// A surface with what `fill` writes to pinned memory, in rows whose pitch it is given.
    pub fn upload(&mut self, size: [usize; 2], fill: impl FnOnce(&mut [u8], usize)) -> Result<Surface, Fault> {
        let pitch = pitch_of(size[0]);
        let (staging, uploaded) = match self.staging.take().filter(|(staging, _)| staging.bytes() == pitch * size[1]) {
            Some(kept) => kept,
            None => (Memory::pinned(&self.shared.context, pitch * size[1])?, None),
        };
        uploaded.iter().try_for_each(Event::wait)?;
        // SAFETY: the memory is pinned and initialised, and the only copy that knew of it has ended.
        fill(unsafe { std::slice::from_raw_parts_mut(staging.address() as *mut u8, staging.bytes()) }, pitch);
        // SAFETY: it has these rows. It is next written after the wait above, and freed only after all work.
        let surface = unsafe { self.copy_of(staging.address(), pitch, size) }?;
        self.staging = Some((staging, Some(surface.slot().ready.clone())));
        Ok(surface)
    }

    /// A surface with a copy of the rows at `from`.
    ///
    /// # Safety
    ///
    /// As for [`Stream::copy`], on this pool's stream.
    pub(super) unsafe fn copy_of(&mut self, from: u64, from_pitch: usize, size: [usize; 2]) -> Result<Surface, Fault> {
        let (context, pitch) = (&self.shared.context, pitch_of(size[0]));
        let idle = lock(&self.shared.idle).pop();
        let slot = match idle.filter(|slot| slot.memory.bytes() == pitch * size[1]) {
            Some(slot) => slot,
            None => Slot {
                memory: Memory::device(context, pitch * size[1])?,
                ready: Event::new(context)?,
                release: Release::default(),
            },
        };
        slot.release.precede(&self.stream)?;
        #[cfg(feature = "cli")]
        self.lateness.iter_mut().try_for_each(|lateness| lateness.enqueue(&self.stream))?;
        // SAFETY: the slot has these rows and its last reader is waited for. The caller vouches for the source.
        unsafe { self.stream.copy_rows((from, from_pitch), (slot.memory.address(), pitch), size) }?;
        self.stream.record(&slot.ready)?;
        Ok(Surface { slot: Some(slot), size, is_lent: Cell::new(false), shared: self.shared.clone() })
    }
}

impl Surface {
    fn slot(&self) -> &Slot {
        self.slot.as_ref().expect("it is taken only on drop")
    }

    /// The bytes of a row, and the rows.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    pub fn context(&self) -> &Context {
        &self.shared.context
    }

    /// Until [`end_lease`](Self::end_lease), its pool will not write it again.
    pub fn lend(&self) -> Lease {
        self.is_lent.set(true);
        let Slot { memory, ready, .. } = self.slot();
        Lease { address: memory.address(), pitch: pitch_of(self.size[0]), ready: ready.raw() }
    }

    /// `release` must follow all reads, or they may see the surface's next content.
    pub fn end_lease(&mut self, release: &Release) {
        if let Some(slot) = self.slot.as_mut().filter(|_| self.is_lent.take()) {
            slot.release = release.clone();
        }
    }

    /// Tells its pool that the reader cannot use the GPU.
    pub fn refuse(&self) {
        self.shared.is_refused.store(true, Ordering::Relaxed);
    }

    /// Its rows and their pitch. This blocks.
    #[cfg(feature = "cli")]
    pub fn download(&self) -> Result<(Vec<u8>, usize), Fault> {
        let Slot { memory, ready, .. } = self.slot();
        let (mut transfer, mut bytes) = (lock(&self.shared.transfer), vec![0; memory.bytes()]);
        let transfer = match &mut *transfer {
            Some(transfer) => transfer,
            none => none.insert(super::Transfer::new(self.context())?),
        };
        ready.wait()?;
        // SAFETY: its write has ended, and the next comes only after this value is dropped.
        unsafe { transfer.download(memory, &mut bytes) }?;
        Ok((bytes, pitch_of(self.size[0])))
    }
}

impl Drop for Surface {
    /// A lease that has no end, as after a GPU fault, takes the memory out of the pool. It is freed after all work.
    fn drop(&mut self) {
        let slot = self.slot.take().filter(|_| !self.is_lent.get());
        lock(&self.shared.idle).extend(slot);
    }
}
