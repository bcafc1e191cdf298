//! What a running stage can put on its stream: copies and kernels. It has no way to name an event or a stream.

use std::ffi::c_void;

use bytemuck::Pod;

use super::driver::{Kernel, Stream, call};
use super::fault::Fault;
use super::ports::{In, Out};
use crate::DeviceImage;

const MAX_ARGUMENTS: usize = 12;

pub struct Launcher<'stage>(pub(super) &'stage Stream);

/// Blocks, and threads in each, along x and y.
#[derive(Debug, Clone, Copy)]
pub struct Grid {
    pub blocks: [u32; 2],
    pub threads: [u32; 2],
}

/// A kernel's parameter. Only the handles of a running stage yield a buffer's address.
pub trait Argument {
    fn bytes(&self) -> *const c_void;
}

/// A parameter passed by value.
pub struct Value<T: Pod>(pub T);

impl<T: Pod> Argument for Value<T> {
    fn bytes(&self) -> *const c_void {
        (&raw const self.0).cast()
    }
}

impl<T, Place> Argument for In<'_, T, Place> {
    fn bytes(&self) -> *const c_void {
        (&raw const self.address).cast()
    }
}

impl<T, Place> Argument for Out<'_, T, Place> {
    fn bytes(&self) -> *const c_void {
        self.0.bytes()
    }
}

/// A null pointer where there is no buffer.
impl<T, Place> Argument for Option<In<'_, T, Place>> {
    fn bytes(&self) -> *const c_void {
        static NULL: Value<u64> = Value(0);
        self.as_ref().map_or(NULL.bytes(), Argument::bytes)
    }
}

/// A leased image whose ready event the stream has waited for.
pub struct Leased<'stage>(&'stage u64);

impl Argument for Leased<'_> {
    fn bytes(&self) -> *const c_void {
        std::ptr::from_ref(self.0).cast()
    }
}

impl Launcher<'_> {
    /// Copies as much as both buffers hold.
    pub fn copy<T, From, To>(&self, from: &In<T, From>, to: &mut Out<T, To>) -> Result<(), Fault> {
        // SAFETY: the executor owns both buffers until their stages have ended, and has ordered this one.
        unsafe { self.0.copy(from.address, to.0.address, from.bytes.min(to.0.bytes)) }
    }

    /// Orders the rest of the stage after the image's producer.
    pub fn lease<'a>(&'a self, image: &'a DeviceImage) -> Result<Leased<'a>, Fault> {
        if image.ready != 0 {
            // SAFETY: `DeviceImage::ready_after` demands a live event.
            unsafe { self.0.wait_for_raw(image.ready as *mut c_void) }?;
        }
        Ok(Leased(&image.address))
    }

    /// # Safety
    ///
    /// The arguments must match the kernel's parameters. With this grid, the kernel must stay within the buffers, and
    /// write only to those given as [`Out`].
    pub unsafe fn launch(&self, kernel: &Kernel, grid: Grid, arguments: &[&dyn Argument]) -> Result<(), Fault> {
        let mut pointers = [std::ptr::null_mut(); MAX_ARGUMENTS];
        pointers[..arguments.len()]
            .iter_mut()
            .zip(arguments)
            .for_each(|(pointer, argument)| *pointer = argument.bytes().cast_mut());
        let Grid { blocks: [blocks_x, blocks_y], threads: [x, y] } = grid;
        let (stream, no_extra) = (self.0.raw(), std::ptr::null_mut());
        // SAFETY: the caller vouches for the kernel, and the driver copies the arguments before it returns.
        self.0.context().enter(|| unsafe {
            call!(cuLaunchKernel(
                kernel.raw(),
                blocks_x,
                blocks_y,
                1,
                x,
                y,
                1,
                0,
                stream,
                pointers.as_mut_ptr(),
                no_extra
            ))
        })
    }
}
