//! The camera that a `CameraInfo` message describes, for the images that go with it.

use anyhow::{Result, bail, ensure};

use crate::calibration::{CameraModel, lenses};
use crate::messages::CameraInfo;
use crate::{Lens, Region};

/// The names that `sensor_msgs` defines, and two for none. Drivers do not agree on what any other means.
const MODEL_NAMES: [&str; 5] = ["plumb_bob", "rational_polynomial", "equidistant", "pinhole", ""];

/// The part of the sensor that the images show.
struct Crop {
    size: [usize; 2],
    /// The image's corner on the sensor, before binning.
    corner: [usize; 2],
    /// The part of the image to use.
    region: Region,
}

impl CameraInfo {
    /// The camera for images of the size seen, or of the size to expect if none was.
    ///
    /// Drivers leave the half that does not describe their images in any state, so that half is not read.
    pub(super) fn camera(&self, name: &str, rectified: bool, seen: Option<[usize; 2]>) -> Result<CameraModel> {
        let mut camera = if rectified { self.only_rectified(name)? } else { self.only_raw(name)? };
        let Crop { size, corner, region } = self.crop(seen)?;
        camera.lens = self.cropped_and_binned(&camera.lens, corner)?;
        camera.rectified.iter_mut().for_each(|rectified| rectified.lens = camera.lens.clone());
        Ok(CameraModel { size: Some(size), region: Some(region), ..camera })
    }

    fn only_rectified(&self, name: &str) -> Result<CameraModel> {
        let rectified = self.rectified()?;
        let camera = CameraModel::new(name, "pinhole", rectified.lens.clone());
        Ok(CameraModel { rectified: Some(rectified), ignores_distortion: self.has_distortion(), ..camera })
    }

    fn only_raw(&self, name: &str) -> Result<CameraModel> {
        let model = self.distortion_model.as_str();
        ensure!(
            MODEL_NAMES.contains(&model),
            "the distortion model {model:.40} is not supported: use plumb_bob, rational_polynomial, equidistant or \
             pinhole, or name a rig_file"
        );
        self.check_model_name()?;
        // A driver may leave out the zeros at the end of D.
        let mut padded = self.clone();
        padded.d.resize(self.d.len().max(lenses::named(model)?.terms.len()), 0.0);
        padded.raw_camera(name)
    }

    fn binning(&self) -> [usize; 2] {
        [self.binning_x, self.binning_y].map(|binning| binning.max(1) as usize)
    }

    /// f' = f / b and c' = (c - corner + 0.5) / b - 0.5, as pixel centres are at integers.
    fn cropped_and_binned(&self, lens: &Lens, corner: [usize; 2]) -> Result<Lens> {
        let binning = self.binning().map(|binning| binning as f64);
        let focal = [0, 1].map(|axis| lens.focal()[axis] / binning[axis]);
        let centre = [0, 1].map(|axis| match (corner[axis], binning[axis]) {
            (0, 1.0) => lens.centre()[axis],
            (corner, binning) => (lens.centre()[axis] - corner as f64 + 0.5) / binning - 0.5,
        });
        Ok(Lens::new(focal, centre, lens.distortion().clone())?)
    }

    /// A region of interest is a crop, or a mask if the images have the whole sensor's size.
    fn crop(&self, seen: Option<[usize; 2]>) -> Result<Crop> {
        let sensor = [self.width, self.height].map(|side| side as usize);
        let (corner, roi) = match [self.roi.width, self.roi.height] {
            [0, _] | [_, 0] => ([0, 0], sensor),
            roi => ([self.roi.x_offset, self.roi.y_offset].map(|at| at as usize), roi.map(|side| side as usize)),
        };
        let binned = |pixels: [usize; 2]| [0, 1].map(|axis| pixels[axis] / self.binning()[axis]);
        let [width, height] = binned(roi);
        match seen.unwrap_or([width, height]) {
            size if size == [width, height] => Ok(Crop { size, corner, region: Region { x: 0, y: 0, width, height } }),
            size if size == binned(sensor) => {
                let [x, y] = binned(corner);
                Ok(Crop { size, corner: [0, 0], region: Region { x, y, width, height } })
            }
            [seen_width, seen_height] => bail!(
                "its images are {seen_width}x{seen_height}, but its CameraInfo describes {width}x{height}: \
                 calibrate at this size, or set binning and roi"
            ),
        }
    }
}
