//! Spreads a camera's landmarks over its image.

use nalgebra::Vector2;

use super::knob;
use super::landmark::MARGIN_PX;
use crate::Camera;
use crate::frontend::work::{Corner, Layout};

/// Cells per landmark of the budget: enough that a view half without texture can still spend it.
const CELLS_PER_LANDMARK: f64 = 2.5;
/// Closer landmarks would share most of their pixels.
const MIN_DISTANCE_PX: f64 = 8.0;
/// A corner this weak may be sensor noise.
const MIN_STRENGTH: f32 = 5.0;
const MIN_CORNERS: usize = 20;

/// Whether an image has enough corners to be worth a keyframe.
pub fn has_texture(corners: &[Corner]) -> bool {
    corners.iter().filter(|corner| corner.strength() > MIN_STRENGTH).count() >= MIN_CORNERS
}

/// A grid with room for one landmark in each cell.
pub struct Coverage<'a> {
    camera: &'a Camera,
    cells_per_px: f64,
    columns: usize,
    cells: Vec<Option<Vector2<f64>>>,
}

impl<'a> Coverage<'a> {
    pub fn new(camera: &'a Camera, budget: usize) -> Self {
        let area = (camera.region.width * camera.region.height) as f64;
        let cells_per_px = (knob("cells", CELLS_PER_LANDMARK) * budget as f64 / area).sqrt().min(1.0 / MIN_DISTANCE_PX);
        // An even count with a spare all round, so that blocks and neighbours need no bounds of their own.
        let [columns, rows] =
            [camera.width, camera.height].map(|side| ((side as f64 * cells_per_px) as usize + 3).next_multiple_of(2));
        Self { camera, cells_per_px, columns, cells: vec![None; columns * rows] }
    }

    #[inline]
    fn cell(&self, pixel: &Vector2<f64>) -> usize {
        let index = |at: f64, side: usize| (at.clamp(0.0, side as f64) * self.cells_per_px) as u32 as usize + 1;
        index(pixel.y, self.camera.height) * self.columns + index(pixel.x, self.camera.width)
    }

    /// Marks a landmark that is already followed. False if another one is all but on top of it.
    pub fn keep(&mut self, pixel: Vector2<f64>) -> bool {
        let cell = self.cell(&pixel);
        let crowded = self.cells[cell].is_some_and(|other| (other - pixel).norm() < MIN_DISTANCE_PX / 2.0);
        self.cells[cell].get_or_insert(pixel);
        !crowded
    }

    /// Takes the pixel's cell, if that is free and no landmark is near.
    pub fn claim(&mut self, pixel: Vector2<f64>) -> bool {
        let cell = self.cell(&pixel);
        let mut around = [cell - self.columns, cell, cell + self.columns]
            .into_iter()
            .flat_map(|middle| &self.cells[middle - 1..=middle + 1])
            .flatten();
        let free =
            self.cells[cell].is_none() && around.all(|other| (other - pixel).norm_squared() >= MIN_DISTANCE_PX.powi(2));
        if free {
            self.cells[cell] = Some(pixel);
        }
        free
    }

    /// Up to `count` corners: first one for each empty block of four cells, then the strongest.
    pub fn choose(&mut self, corners: &[Corner], count: usize) -> Vec<[u16; 2]> {
        let [tile_columns, _] = Layout::new(self.camera.width, self.camera.height).tiles();
        let mut best = vec![(Corner::default(), [0; 2]); self.cells.len()];
        for (row, corners) in corners.chunks(tile_columns).enumerate() {
            for (column, &corner) in corners.iter().enumerate().filter(|(_, corner)| corner.strength() > MIN_STRENGTH) {
                let at = corner.pixel([column, row]).map(|coordinate| coordinate as u16);
                let pixel = at.map(f64::from).into();
                let cell = self.cell(&pixel);
                if self.cells[cell].is_none() && corner > best[cell].0 && self.camera.sees(&pixel, MARGIN_PX + 2.0) {
                    best[cell] = (corner, at);
                }
            }
        }
        best.retain(|(corner, _)| *corner != Corner::default());
        best.sort_unstable_by(|a, b| b.cmp(a));

        let mut chosen = Vec::with_capacity(count);
        for only_empty_blocks in [true, false] {
            for &(_, at) in &best {
                let pixel = at.map(f64::from).into();
                if chosen.len() < count && (!only_empty_blocks || self.block_is_empty(&pixel)) && self.claim(pixel) {
                    chosen.push(at);
                }
            }
        }
        chosen
    }

    fn block_is_empty(&self, pixel: &Vector2<f64>) -> bool {
        let cell = self.cell(pixel);
        let first = (cell / self.columns & !1) * self.columns + (cell % self.columns & !1);
        [0, 1, self.columns, self.columns + 1].iter().all(|offset| self.cells[first + offset].is_none())
    }
}
