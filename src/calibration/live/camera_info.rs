//! What a `CameraInfo` says about the images that go with it.

use nalgebra::{Matrix3, UnitQuaternion, Vector3};

use crate::messages::CameraInfo;
use crate::text::document::rotation_from_matrix;
use crate::{Distortion, Lens, Region};

/// A camera without its mount.
#[derive(Debug, Clone)]
pub(super) struct Optics {
    pub lens: Lens,
    pub size: [usize; 2],
    pub region: Region,
    /// From the frame that the pixels are in to the one that TF names. Not the identity only for rectified images.
    pub raw_from_image: UnitQuaternion<f64>,
}

impl CameraInfo {
    /// The optics for images of the size seen, or of the size to expect if none was.
    pub(super) fn optics(&self, rectified: bool, seen: Option<[usize; 2]>) -> Result<Optics, String> {
        let (k, p) = (&self.k, &self.p);
        let (focal, centre) = match rectified && p.iter().any(|&value| value != 0.0) {
            true => ([p[0], p[5]], [p[2], p[6]]),
            false => ([k[0], k[4]], [k[2], k[5]]),
        };
        if focal == [0.0; 2] {
            return Err("its CameraInfo has a focal length of zero: calibrate the camera".into());
        }
        let distortion = if rectified { Distortion::None } else { self.distortion()? };
        let raw_from_image = if rectified { self.rectified_from_raw()?.inverse() } else { UnitQuaternion::identity() };
        let (size, corner, region) = self.window(seen)?;
        let binning = self.binning().map(|binning| binning as f64);
        let focal = [0, 1].map(|axis| focal[axis] / binning[axis]);
        let centre = [0, 1].map(|axis| match (corner[axis], binning[axis]) {
            (0, 1.0) => centre[axis],
            (corner, binning) => (centre[axis] - corner as f64 + 0.5) / binning - 0.5,
        });
        let lens = Lens::new(focal, centre, distortion).map_err(|error| error.to_string())?;
        Ok(Optics { lens, size, region, raw_from_image })
    }

    /// R, where zero means the identity.
    pub(super) fn rectified_from_raw(&self) -> Result<UnitQuaternion<f64>, String> {
        let r = Matrix3::from_row_slice(&self.r);
        if r == Matrix3::zeros() {
            return Ok(UnitQuaternion::identity());
        }
        rotation_from_matrix(r)
            .map_err(|_| format!("R in its CameraInfo, {:?}, is not a rotation: calibrate the pair again", self.r))
    }

    /// Where P puts this camera in the rectified frame of its pair's first.
    pub(super) fn position_in_pair(&self) -> Vector3<f64> {
        let along = |shift: f64, focal: f64| if shift == 0.0 { 0.0 } else { -shift / focal };
        Vector3::new(along(self.p[3], self.p[0]), along(self.p[7], self.p[5]), 0.0)
    }

    pub(super) fn has_distortion(&self) -> bool {
        self.d.iter().any(|&term| term != 0.0)
    }

    fn binning(&self) -> [usize; 2] {
        [self.binning_x, self.binning_y].map(|binning| binning.max(1) as usize)
    }

    /// The image's size, its corner on the sensor, and the part of it to use.
    fn window(&self, seen: Option<[usize; 2]>) -> Result<([usize; 2], [usize; 2], Region), String> {
        let sensor = [self.width, self.height].map(|side| side as usize);
        let (corner, roi) = match [self.roi.width, self.roi.height] {
            [0, _] | [_, 0] => ([0, 0], sensor),
            roi => ([self.roi.x_offset, self.roi.y_offset].map(|at| at as usize), roi.map(|side| side as usize)),
        };
        let binned = |pixels: [usize; 2]| [0, 1].map(|axis| pixels[axis] / self.binning()[axis]);
        let [width, height] = binned(roi);
        match seen.unwrap_or([width, height]) {
            size if size == [width, height] => Ok((size, corner, Region { x: 0, y: 0, width, height })),
            size if size == binned(sensor) => {
                let [x, y] = binned(corner);
                Ok((size, [0, 0], Region { x, y, width, height }))
            }
            [seen_width, seen_height] => Err(format!(
                "its images are {seen_width}x{seen_height}, but its CameraInfo describes {width}x{height}: \
                 calibrate at this size, or set binning and roi"
            )),
        }
    }

    fn distortion(&self) -> Result<Distortion, String> {
        let model = self.distortion_model.as_str();
        let terms = match model {
            "" | "pinhole" => return Ok(Distortion::None),
            "equidistant" => 4,
            "plumb_bob" => 5,
            "rational_polynomial" => 8,
            _ => {
                return Err(format!(
                    "the distortion model {model:.40} is not supported: use plumb_bob, rational_polynomial, \
                     equidistant or pinhole, or name a rig_file"
                ));
            }
        };
        if self.d.iter().skip(terms).any(|&term| term != 0.0) {
            let count = self.d.len();
            return Err(format!("D has {count} coefficients, but {model} has {terms}: check distortion_model"));
        }
        let d: [f64; 8] = std::array::from_fn(|index| self.d.get(index).copied().unwrap_or(0.0));
        Ok(match model {
            "equidistant" => Distortion::Equidistant { k: [d[0], d[1], d[2], d[3]] },
            _ if !self.has_distortion() => Distortion::None,
            _ => Distortion::RadialTangential { k: [d[0], d[1], d[4], d[5], d[6], d[7]], p: [d[2], d[3]] },
        })
    }
}
