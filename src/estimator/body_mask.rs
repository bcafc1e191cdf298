//! Where a left camera sees something that is fixed to the rig. No new landmark is put there.

use crate::Camera;
use crate::frontend::work::{Corner, Layout, TILE_PX};

/// A place is tried again after this long: what kept pace with the rig may have been a vehicle, or a load.
const MEMORY_NS: i64 = 5_000_000_000;

#[derive(Clone)]
pub struct BodyMask {
    tiles: [usize; 2],
    /// For each corner tile, row by row.
    masked_until_ns: Vec<i64>,
}

impl BodyMask {
    pub fn new(camera: &Camera) -> Self {
        let tiles = Layout::new(camera.width, camera.height).tiles();
        Self { tiles, masked_until_ns: vec![0; tiles[0] * tiles[1]] }
    }

    /// Masks the tile of a pixel and those around it, as landmarks are sparse.
    pub fn add(&mut self, pixel: [f32; 2], time_ns: i64) {
        let [columns, rows] = [0, 1].map(|axis| {
            let tile = pixel[axis] as usize / TILE_PX;
            tile.saturating_sub(1)..(tile + 2).min(self.tiles[axis])
        });
        for row in rows {
            self.masked_until_ns[row * self.tiles[0]..][columns.clone()].fill(time_ns + MEMORY_NS);
        }
    }

    /// Erases the corners of the masked tiles.
    pub fn apply(&self, corners: &mut [Corner], time_ns: i64) {
        for (corner, _) in corners.iter_mut().zip(&self.masked_until_ns).filter(|(_, until_ns)| time_ns < **until_ns) {
            *corner = Corner::default();
        }
    }
}
