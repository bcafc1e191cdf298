//! What a calibration states, whichever file or message it came in.

use anyhow::{Context, Result, bail};
use nalgebra::{Isometry3, UnitQuaternion};

use super::ImuModel;
use crate::warning::{Code, Refusal, Warning};
use crate::{Distortion, Lens, Region, Rig};

/// The cameras of one calibration, in the order of their numbers, and its IMU.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Calibration {
    /// What messages call it.
    pub source: String,
    pub frame: RigFrame,
    pub cameras: Vec<CameraModel>,
    pub imu: ImuModel,
    /// Why it cannot be trusted, though it could be read.
    pub faults: Vec<String>,
}

/// What a calibration places its cameras on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum RigFrame {
    /// The robot's body, which is the base.
    Body,
    /// An IMU, which is somewhere on the robot.
    Imu,
    /// One of the cameras.
    #[default]
    Camera,
}

/// What a calibration says about one camera.
#[derive(Debug, Clone, PartialEq)]
pub struct CameraModel {
    pub name: String,
    /// The lens model, as the source names it.
    pub lens_name: String,
    /// Of the raw images, or of the only ones that the source describes.
    pub lens: Lens,
    pub rectified: Option<Rectified>,
    /// Whether the source has distortion coefficients that `lens` leaves out.
    pub ignores_distortion: bool,
    pub size: Option<[usize; 2]>,
    /// The part of the image to use, if not all.
    pub region: Option<Region>,
    /// The pose of the raw optical frame, which is the one that TF names.
    pub rig_from_camera: Option<Isometry3<f64>>,
    /// From the first row to the last. Zero for a global shutter, or if the source does not say.
    pub readout_time_s: f64,
    /// The image topic that it was calibrated on.
    pub topic: Option<String>,
    /// The same camera at the other image sizes that the source describes. Its images then decide.
    pub other_sizes: Vec<CameraModel>,
}

/// The ideal camera that a rectified image seems to come from.
#[derive(Debug, Clone, PartialEq)]
pub struct Rectified {
    pub lens: Lens,
    pub rectified_from_raw: UnitQuaternion<f64>,
}

impl Calibration {
    pub fn new(frame: RigFrame, cameras: Vec<CameraModel>) -> Self {
        let imu = ImuModel { rig_from_imu: (frame == RigFrame::Imu).then(Isometry3::identity), ..ImuModel::default() };
        Self { frame, cameras, imu, ..Self::default() }
    }

    /// All that a rig says about its sensors.
    pub fn of_rig(rig: &Rig) -> Self {
        let cameras = rig.cameras().iter().map(|camera| CameraModel {
            size: Some([camera.width, camera.height]),
            region: Some(camera.region),
            rig_from_camera: Some(camera.base_from_camera),
            readout_time_s: camera.readout_time_s,
            ..CameraModel::new(&camera.name, "", camera.lens.clone())
        });
        Self { imu: rig.imu().map(ImuModel::of).unwrap_or_default(), ..Self::new(RigFrame::Body, cameras.collect()) }
    }

    /// The pose of camera 0.
    pub fn first_mount(&self) -> Option<Isometry3<f64>> {
        self.cameras.first()?.rig_from_camera
    }

    /// Moves the whole rig, so that camera 0 has this pose.
    pub fn with_first_at(mut self, base_from_first: Isometry3<f64>) -> Self {
        let base_from_rig = base_from_first * self.first_mount().unwrap_or_default().inverse();
        for CameraModel { rig_from_camera, other_sizes, .. } in &mut self.cameras {
            let others = other_sizes.iter_mut().flat_map(|other| &mut other.rig_from_camera);
            others.chain(rig_from_camera).for_each(|mount| *mount = base_from_rig * *mount);
        }
        self.imu.rig_from_imu = self.imu.rig_from_imu.map(|mount| base_from_rig * mount);
        self
    }

    /// Refuses a calibration that has faults.
    pub fn trusted(self) -> Result<Self> {
        self.trusted_with(Vec::new())
    }

    /// The same, with further causes to refuse it.
    pub fn trusted_with(self, further: Vec<Warning>) -> Result<Self> {
        let own = self.faults.iter().map(|fault| Warning::new(Code::FaultyCalibration, fault).about(fault));
        let causes: Vec<_> = own.chain(further).collect();
        if causes.is_empty() { Ok(self) } else { Err(Refusal(causes)).context(self.source) }
    }

    /// Whether any camera has distortion, even one that is ignored. Unless something says otherwise, its images are then taken as raw.
    pub fn has_distortion(&self) -> bool {
        self.cameras.iter().any(|camera| camera.has_distortion() || camera.ignores_distortion)
    }
}

impl CameraModel {
    pub fn new(name: impl Into<String>, lens_name: impl Into<String>, lens: Lens) -> Self {
        Self {
            name: name.into(),
            lens_name: lens_name.into(),
            lens,
            rectified: None,
            ignores_distortion: false,
            size: None,
            region: None,
            rig_from_camera: None,
            readout_time_s: 0.0,
            topic: None,
            other_sizes: Vec::new(),
        }
    }

    /// One camera from its models at each of its sizes. The first stands for it until an image is seen.
    pub fn of_sizes(models: Vec<Self>) -> Option<Self> {
        let mut models = models.into_iter();
        models.next().map(|first| Self { other_sizes: models.collect(), ..first })
    }

    /// The size that its images must have, if the source leaves no choice.
    pub fn only_size(&self) -> Option<[usize; 2]> {
        self.size.filter(|_| self.other_sizes.is_empty())
    }

    /// The camera for images of this size.
    pub fn at_size(&self, size @ [width, height]: [usize; 2]) -> Result<Self> {
        let models = || std::iter::once(self).chain(&self.other_sizes);
        let Some(model) = models().find(|model| model.size.is_none_or(|own| own == size)) else {
            let sizes = models().filter_map(|model| model.size).map(|[width, height]| format!("{width}x{height}"));
            let sizes = sizes.collect::<Vec<_>>().join(" or ");
            bail!("its images are {width}x{height}, but its calibration is for {sizes}: calibrate at this size");
        };
        Ok(Self { size: Some(size), other_sizes: Vec::new(), ..model.clone() })
    }

    fn has_distortion(&self) -> bool {
        *self.lens.distortion() != Distortion::None
    }

    /// Whether it has no lens that could fit rectified images.
    pub fn is_raw_only(&self) -> bool {
        self.has_distortion() && self.rectified.is_none()
    }

    /// The lens of the images, and the rotation from the frame that their pixels are in to the raw optical frame.
    pub fn optics(&self, images_are_rectified: bool) -> (&Lens, UnitQuaternion<f64>) {
        match self.rectified.as_ref().filter(|_| images_are_rectified) {
            Some(Rectified { lens, rectified_from_raw }) => (lens, rectified_from_raw.inverse()),
            None => (&self.lens, UnitQuaternion::identity()),
        }
    }
}
