//! Tensor maps (TMA descriptors) for tiles of a byte image.
//!
//! The driver refuses some bad descriptors with a bare error code. Others it encodes, and the kernel then faults, as it
//! cannot know the size of the kernel's buffer. So every rule is checked here, by name.

use std::ffi::c_void;

use cudarc::driver::sys;

use super::driver::call;
use super::fault::Fault;
use super::launch::{Argument, Launcher};
use super::plan::OnDevice;
use super::ports::{Brand, Out};

/// How a kernel loads tiles of an image. All sizes are in bytes, which are also pixels.
#[derive(Debug, Clone, Copy)]
pub struct TileLoad {
    /// The image's width and height.
    pub size: [usize; 2],
    pub pitch: usize,
    /// The width and height of what one copy loads.
    pub tile: [usize; 2],
    /// Every copy starts at a multiple of this column.
    pub column_step: usize,
    /// The size and alignment of the shared buffer that a copy fills.
    pub shared_bytes: usize,
    pub shared_alignment: usize,
    /// The count that the kernel's `mbarrier` expects for a copy.
    pub expected_bytes: usize,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum BrokenRule {
    #[error("a box side of {0} is outside 1 to 256")]
    BoxSide(usize),
    #[error("{0} is {1}, which is not a multiple of 16 bytes")]
    Unaligned(&'static str, u64),
    #[error("an image of {0:?} with a pitch of {1} is empty, overlaps itself or does not fit its {2} bytes")]
    Extent([usize; 2], usize, usize),
    #[error("the box has {0} bytes, but its shared buffer holds {1}")]
    BoxLargerThanBuffer(usize, usize),
    #[error("the shared buffer is aligned to {0} bytes, not 128")]
    SharedAlignment(usize),
    #[error("the barrier expects {0} bytes, but a copy brings the whole box of {1}")]
    BarrierCount(usize, usize),
}

/// A descriptor for a `__grid_constant__` parameter. Like its buffer's handle, it cannot leave the stage.
#[repr(C, align(128))]
pub struct TensorMap<'stage> {
    raw: sys::CUtensorMap,
    stage: Brand<'stage>,
}

impl<'stage> Argument<'stage> for TensorMap<'stage> {
    fn bytes(&self) -> *const c_void {
        (&raw const self.raw).cast()
    }
}

impl TileLoad {
    /// For an image that starts at `address`, in a buffer of `bytes`.
    pub fn check(&self, address: u64, bytes: usize) -> Result<(), BrokenRule> {
        let Self { size, pitch, tile, column_step, shared_bytes, shared_alignment, expected_bytes } = *self;
        if let Some(side) = tile.into_iter().find(|side| !(1..=256).contains(side)) {
            return Err(BrokenRule::BoxSide(side));
        }
        let aligned = [
            ("the base address", address),
            ("the pitch", pitch as u64),
            ("the box's width", tile[0] as u64),
            ("the start column", column_step as u64),
        ];
        if let Some((what, value)) = aligned.into_iter().find(|(_, value)| value % 16 != 0) {
            return Err(BrokenRule::Unaligned(what, value));
        }
        let box_bytes = tile[0] * tile[1];
        if size.contains(&0) || size[0] > pitch || pitch.saturating_mul(size[1]) > bytes.min(u32::MAX as usize) {
            Err(BrokenRule::Extent(size, pitch, bytes))
        } else if box_bytes > shared_bytes {
            Err(BrokenRule::BoxLargerThanBuffer(box_bytes, shared_bytes))
        } else if shared_alignment == 0 || shared_alignment % 128 != 0 {
            Err(BrokenRule::SharedAlignment(shared_alignment))
        } else if expected_bytes != box_bytes {
            Err(BrokenRule::BarrierCount(expected_bytes, box_bytes))
        } else {
            Ok(())
        }
    }

    /// The descriptor of the image at the start of a buffer. What lies outside the image loads as zero.
    pub fn encode<'s>(&self, gpu: &Launcher<'s>, buffer: &Out<'s, u8, OnDevice>) -> Result<TensorMap<'s>, Fault> {
        let broken = |rule: BrokenRule| Fault::new(format!("invalid tensor map: {rule}"), "set tensor_maps to off");
        self.check(buffer.0.address, buffer.0.bytes).map_err(broken)?;
        let mut map = TensorMap { raw: sys::CUtensorMap { opaque: [0; 16] }, stage: Brand::default() };
        let (size, pitch, tile) =
            (self.size.map(|side| side as u64), self.pitch as u64, self.tile.map(|side| side as u32));
        // SAFETY: it reads two sizes, one stride, two box sides and two steps, and writes the descriptor.
        gpu.0.context().enter(|| unsafe {
            call!(cuTensorMapEncodeTiled(
                &mut map.raw,
                sys::CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_UINT8,
                2,
                buffer.0.address as *mut c_void,
                size.as_ptr(),
                &pitch,
                tile.as_ptr(),
                [1, 1].as_ptr(),
                sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
                sys::CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_NONE,
                sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_NONE,
                sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE
            ))
        })?;
        Ok(map)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALID: TileLoad = TileLoad {
        size: [1242, 375],
        pitch: 1248,
        tile: [160, 96],
        column_step: 16,
        shared_bytes: 15_360,
        shared_alignment: 128,
        expected_bytes: 15_360,
    };
    const BYTES: usize = 1248 * 375;

    #[test]
    fn each_broken_rule_is_named() {
        assert_eq!(VALID.check(4096, BYTES), Ok(()));
        for (load, rule) in [
            (TileLoad { tile: [1024, 1], ..VALID }, BrokenRule::BoxSide(1024)),
            (TileLoad { tile: [160, 0], ..VALID }, BrokenRule::BoxSide(0)),
            (TileLoad { tile: [160, 128], ..VALID }, BrokenRule::BoxLargerThanBuffer(20_480, 15_360)),
            (TileLoad { tile: [158, 96], ..VALID }, BrokenRule::Unaligned("the box's width", 158)),
            (TileLoad { pitch: 1242, ..VALID }, BrokenRule::Unaligned("the pitch", 1242)),
            (TileLoad { column_step: 15, ..VALID }, BrokenRule::Unaligned("the start column", 15)),
            (TileLoad { size: [1242, 376], ..VALID }, BrokenRule::Extent([1242, 376], 1248, BYTES)),
            (TileLoad { size: [1250, 375], ..VALID }, BrokenRule::Extent([1250, 375], 1248, BYTES)),
            (TileLoad { size: [0, 375], ..VALID }, BrokenRule::Extent([0, 375], 1248, BYTES)),
            (TileLoad { shared_alignment: 16, ..VALID }, BrokenRule::SharedAlignment(16)),
            (TileLoad { expected_bytes: 8192, ..VALID }, BrokenRule::BarrierCount(8192, 15_360)),
        ] {
            assert_eq!(load.check(4096, BYTES), Err(rule));
        }
        assert_eq!(VALID.check(4100, BYTES), Err(BrokenRule::Unaligned("the base address", 4100)));
    }

    #[test]
    fn the_descriptor_is_aligned_as_the_newest_drivers_ask() {
        assert_eq!((size_of::<TensorMap>(), align_of::<TensorMap>()), (128, 128));
    }
}
