//! A stand-in for a video decoder: it fills a small pool of wide NV12 frames on its own stream, and lends them out.

#![allow(unsafe_code)]

use std::time::Duration;

use anyhow::Result;

use super::Clip;
use crate::cuda::injection::Delay;
use crate::cuda::{Context, Event, Memory, Stream, Transfer};
use crate::{DeviceImage, Encoding, Region, Release};

const POOL_FRAMES: usize = 2;
/// What a frame is overwritten with.
const GREY: u8 = 128;

/// Which of a lease's two events are used.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Handshake {
    Full,
    WithoutReady,
    WithoutRelease,
}

struct PooledFrame {
    memory: Memory,
    ready: Event,
}

pub struct Decoder {
    /// First, so that its work has ended before the rest is freed.
    stream: Stream,
    delay: Delay,
    lateness: Duration,
    /// The luma plane of each of the clip's frames, with the cameras side by side.
    video: Vec<Memory>,
    pool: Vec<PooledFrame>,
    size: [usize; 2],
    tiles: Vec<Region>,
}

impl Decoder {
    /// Each frame is written `lateness` after it is lent.
    pub fn new(context: &Context, clip: &Clip, lateness: Duration) -> Result<Self> {
        let cameras = clip.rig.cameras();
        let (width, height) = (cameras[0].width, cameras[0].height);
        let mut transfer = Transfer::new(context)?;
        let mut video = Vec::new();
        for shots in &clip.sets {
            let rows = (0..height).flat_map(|y| shots.iter().map(move |shot| &shot.content.data[y * width..][..width]));
            let luma = rows.collect::<Vec<_>>().concat();
            let memory = Memory::device(context, luma.len())?;
            // SAFETY: nothing else knows the memory yet.
            unsafe { transfer.upload(&luma, &memory, 0) }?;
            video.push(memory);
        }
        let size = [cameras.len() * width, height];
        let nv12_bytes = size[0] * (height + height.div_ceil(2));
        let pooled = |_| Ok(PooledFrame { memory: Memory::device(context, nv12_bytes)?, ready: Event::new(context)? });
        Ok(Self {
            stream: Stream::new(context)?,
            delay: Delay::load(context)?,
            lateness,
            video,
            pool: (0..POOL_FRAMES).map(pooled).collect::<Result<_>>()?,
            size,
            tiles: (0..cameras.len()).map(|camera| Region { x: camera * width, y: 0, width, height }).collect(),
        })
    }

    /// Gives `reader` each camera's image of a frame, and overwrites them the moment that they are released.
    ///
    /// # Safety
    ///
    /// `reader` must return the release of all its reads. Without the full handshake the images change under those
    /// reads, which must be harmless.
    pub unsafe fn lend(
        &mut self,
        frame: usize,
        handshake: Handshake,
        reader: impl FnOnce(&[DeviceImage]) -> crate::Result<Release>,
    ) -> Result<()> {
        let (luma, PooledFrame { memory, ready }) = (&self.video[frame], &self.pool[frame % POOL_FRAMES]);
        let [width, height] = self.size;
        self.delay.enqueue(&self.stream, self.lateness)?;
        // SAFETY: the frame holds a luma plane, and this stream has waited for its last release.
        unsafe { self.stream.copy(luma.address(), memory.address(), luma.bytes()) }?;
        self.stream.record(ready)?;

        // SAFETY: the pool outlives the stream, which waits for the release before it writes the frame again.
        let mut composite = unsafe { DeviceImage::new(memory.address(), width, height, width, Encoding::Nv12) }?;
        if handshake != Handshake::WithoutReady {
            // SAFETY: it was recorded after the copy, and lives as long as the pool.
            composite = unsafe { composite.ready_after(ready.raw()) };
        }
        let images = self.tiles.iter().map(|&tile| composite.rectangle(tile)).collect::<crate::Result<Vec<_>>>()?;
        let release = reader(&images)?;

        if let Some(event) = release.event().filter(|_| handshake != Handshake::WithoutRelease) {
            // SAFETY: the event lives as long as `release`.
            unsafe { self.stream.wait_for_raw(event) }?;
        }
        // SAFETY: the range is the frame's, and its readers have ended.
        Ok(unsafe { self.stream.fill(memory.address(), GREY, memory.bytes()) }?)
    }

    /// Whether a frame that was lent is yet to be written.
    #[cfg(test)]
    pub fn is_behind(&self) -> bool {
        self.pool.iter().any(|frame| frame.ready.is_pending())
    }
}
