//! What K, D, R and P mean. A message and a file of them are both read here, so they cannot disagree.

use anyhow::{Result, anyhow, ensure};
use nalgebra::{Isometry3, Matrix3, Translation3, UnitQuaternion, Vector3};

use super::{CameraModel, Rectified, lenses};
use crate::geometry::checked::rotation_from_matrix;
use crate::messages::CameraInfo;
use crate::{Distortion, Lens};

const PLUMB_BOB_TERMS: usize = 5;
/// Room for entries of P that were rounded as text.
const SAME_PIXEL: f64 = 0.01;

impl CameraInfo {
    /// The camera as K and D describe it. Under the model `pinhole`, or none, D is left out.
    pub(super) fn raw_camera(&self, name: &str) -> Result<CameraModel> {
        let model = self.distortion_model.as_str();
        let ignores_distortion = matches!(model, "" | "pinhole") && self.has_distortion();
        let distortion = lenses::distortion(model, if ignores_distortion { &[] } else { &self.d })?;
        let [fx, _, cx, _, fy, cy, ..] = self.k;
        Ok(CameraModel { ignores_distortion, ..CameraModel::new(name, model, lens([fx, fy], [cx, cy], distortion)?) })
    }

    /// The ideal camera that P and R describe. K stands in for a zero P.
    pub(super) fn rectified(&self) -> Result<Rectified> {
        let (k, p) = (&self.k, &self.p);
        let (focal, centre) =
            if self.has_projection() { ([p[0], p[5]], [p[2], p[6]]) } else { ([k[0], k[4]], [k[2], k[5]]) };
        Ok(Rectified { lens: lens(focal, centre, Distortion::None)?, rectified_from_raw: self.rectified_from_raw()? })
    }

    /// Refuses the coefficients of `rational_polynomial` under the name `plumb_bob`, as other software would drop them.
    pub(super) fn check_model_name(&self) -> Result<()> {
        ensure!(
            self.distortion_model != "plumb_bob" || self.d.iter().skip(PLUMB_BOB_TERMS).all(|&term| term == 0.0),
            "it says plumb_bob but has {} coefficients, not {PLUMB_BOB_TERMS}: is it rational_polynomial?",
            self.d.len()
        );
        Ok(())
    }

    pub(crate) fn has_distortion(&self) -> bool {
        self.d.iter().any(|&term| term != 0.0)
    }

    pub(super) fn has_projection(&self) -> bool {
        self.p.iter().any(|&value| value != 0.0)
    }

    /// Where P puts `right`, from this camera, in the rectified frame of their pair.
    pub(super) fn offset_to(&self, right: &Self) -> Vector3<f64> {
        right.position_in_pair() - self.position_in_pair()
    }

    /// The pose of `right` in this camera by their P: between the rectified frames, or else between the raw ones.
    pub(super) fn left_from_right(&self, right: &Self, rectified: bool) -> Result<Isometry3<f64>> {
        let [left_rotation, right_rotation] = match rectified {
            true => [UnitQuaternion::identity(); 2],
            false => [self.rectified_from_raw()?, right.rectified_from_raw()?],
        };
        Ok(left_rotation.inverse() * Translation3::from(self.offset_to(right)) * right_rotation)
    }

    /// Whether the two P describe images that were rectified together: they share their rows, and give a baseline.
    pub(super) fn is_rectified_with(&self, right: &Self) -> bool {
        let shares = |entry: usize| (self.p[entry] - right.p[entry]).abs() <= SAME_PIXEL;
        let offset = self.offset_to(right);
        let shared_centre = if offset.x.abs() > offset.y.abs() { 6 } else { 2 };
        offset.norm() > 0.0 && [0, 5, shared_centre].into_iter().all(shares)
    }

    /// Refuses a right camera that its P puts on the left.
    pub(super) fn check_baseline(baseline_m: f64) -> Result<()> {
        ensure!(
            baseline_m >= 0.0 || baseline_m.is_nan(),
            "its P gives a negative baseline, {baseline_m:.4} m: P[0][3] must be -fx times the baseline, so check its \
             sign, and that left and right are not swapped"
        );
        Ok(())
    }

    /// P = K [I t], so the camera is at -t.
    pub(super) fn position_in_pair(&self) -> Vector3<f64> {
        let along = |translation: f64, focal: f64| if translation == 0.0 { 0.0 } else { -translation / focal };
        Vector3::new(along(self.p[3], self.p[0]), along(self.p[7], self.p[5]), 0.0)
    }

    /// R, where zero means the identity.
    fn rectified_from_raw(&self) -> Result<UnitQuaternion<f64>> {
        let r = Matrix3::from_row_slice(&self.r);
        if r == Matrix3::zeros() {
            return Ok(UnitQuaternion::identity());
        }
        rotation_from_matrix(r).map_err(|_| {
            anyhow!("its rectification matrix R, {:?}, is not a rotation: calibrate the pair again", self.r)
        })
    }
}

fn lens(focal: [f64; 2], centre: [f64; 2], distortion: Distortion) -> Result<Lens> {
    ensure!(focal != [0.0; 2], "it has a focal length of zero: calibrate the camera");
    Ok(Lens::new(focal, centre, distortion)?)
}
