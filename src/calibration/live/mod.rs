//! A rig from what ROS says about it: `CameraInfo`, TF and, winning over both, a calibration file.

mod camera_info;
mod mounts;
mod pairing;
#[cfg(test)]
pub(crate) mod tests;
mod tf;

use crate::messages::{CameraInfo, TfMessage, Time};
use camera_info::Optics;
use nalgebra::{Isometry3, UnitQuaternion};
use tf::TfTree;

use crate::pipeline::params::Params;
use crate::{Camera, Distortion, Lens, Region, Rig};

/// A mount that moves less than this, in metres and in radians, has not changed.
const MOUNT_TOLERANCE: f64 = 1e-4;
/// Rectification turns an image less than this from the optical frame that TF names.
const MAX_RECTIFICATION_RAD: f64 = 0.3;
/// TF refuses a frame with no name.
const UNNAMED_BASE: &str = "camera_0";

/// The names of one camera's topics. The image topic is the camera's name in every message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Topics {
    pub image: String,
    pub info: String,
}

/// Whether a topic's name says that its images are rectified.
pub(crate) fn is_rectified(topic: &str) -> bool {
    topic.split(['/', '_']).any(|word| word == "rect" || word == "rectified")
}

/// What a calibration file states, by camera index. It may have fewer cameras than the rig.
#[derive(Debug, Clone, Default)]
pub(crate) struct Stated {
    pub cameras: Vec<StatedCamera>,
    /// Whether the file's rig frame is the base. If not, TF places camera 0.
    pub on_base: bool,
}

/// One camera of a calibration file.
#[derive(Debug, Clone)]
pub(crate) struct StatedCamera {
    pub lens: Lens,
    pub size: Option<[usize; 2]>,
    /// Of the raw optical frame, which is the one that TF names.
    pub rig_from_camera: Option<Isometry3<f64>>,
    /// R⁻¹ if the lens is that of the rectified images, else the identity.
    pub raw_from_image: UnitQuaternion<f64>,
}

/// How a remark bears on the rig.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Bearing {
    /// Where a value came from.
    Source,
    /// Worth a look, once.
    Hint,
    /// The camera is used, though its calibration contradicts itself, or it is left out and nothing is wrong with it.
    Doubt,
    /// An input that has not arrived.
    Missing,
    /// The camera is left out for a fault.
    Refused,
}

/// Something to tell the user about a camera's calibration.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Remark {
    pub bearing: Bearing,
    pub camera: usize,
    pub text: String,
}

/// The best rig that the inputs so far give.
#[derive(Debug, Clone, Default)]
pub(crate) struct Calibration {
    /// `None` without a usable pair.
    pub rig: Option<Rig>,
    /// The input index of each of the rig's cameras.
    pub inputs: Vec<usize>,
    /// No input that could still arrive would change it.
    pub complete: bool,
    /// The frame that the rig is mounted on.
    pub base_frame: String,
    pub remarks: Vec<Remark>,
}

impl Calibration {
    fn remark(&mut self, bearing: Bearing, camera: usize, text: String) {
        self.complete &= bearing != Bearing::Missing;
        self.remarks.push(Remark { bearing, camera, text });
    }
}

/// What has arrived for one camera.
struct Input {
    topics: Topics,
    info: Option<CameraInfo>,
    image_size: Option<[usize; 2]>,
    image_frame: String,
    /// The base's transform to its frame, as last looked up.
    mount: Result<Isometry3<f64>, String>,
}

/// Collects calibration messages, in any order.
pub(crate) struct Calibrator {
    params: Params,
    stated: Stated,
    inputs: Vec<Input>,
    tree: TfTree,
    /// Whether TF has carried the transform from odom to a base that has another parent.
    base_has_two_parents: bool,
    changed: bool,
}

impl Calibrator {
    /// `params` must have passed [`Params::check_cameras`] for this many topics.
    pub fn new(params: &Params, topics: Vec<Topics>, stated: Stated) -> Self {
        let input = |topics| Input {
            topics,
            info: None,
            image_size: None,
            image_frame: String::new(),
            mount: Err(String::new()),
        };
        let inputs = topics.into_iter().map(input).collect();
        let mut calibrator = Self {
            params: params.clone(),
            stated,
            inputs,
            tree: TfTree::default(),
            base_has_two_parents: false,
            changed: true,
        };
        calibrator.look_up_mounts();
        calibrator
    }

    pub fn topics(&self, camera: usize) -> &Topics {
        &self.inputs[camera].topics
    }

    pub fn on_camera_info(&mut self, camera: usize, mut info: CameraInfo) {
        info.header.stamp = Time::default();
        if self.inputs[camera].info.as_ref() != Some(&info) {
            self.inputs[camera].info = Some(info);
            self.changed = true;
            self.look_up_mounts();
        }
    }

    pub fn on_transforms(&mut self, message: &TfMessage) {
        let mut has_changed = false;
        for transform in &message.transforms {
            let link = [&transform.header.frame_id, &transform.child_frame_id].map(|frame| tf::plain(frame));
            // The odometry is no mount, and would cut a base that has a static parent off from the other cameras.
            if link == [tf::plain(&self.params.odom_frame), self.base_frame()] {
                let had_two = std::mem::replace(&mut self.base_has_two_parents, self.tree.parent(link[1]).is_some());
                self.changed |= had_two != self.base_has_two_parents;
            } else {
                has_changed |= self.tree.insert(transform);
            }
        }
        if has_changed {
            self.look_up_mounts();
        }
    }

    /// Notes an image's size and frame, unless the calibration rules that size out. One stray image changes nothing.
    pub fn on_image(&mut self, camera: usize, size: [usize; 2], frame: &str) -> Result<(), String> {
        if self.inputs[camera].image_size == Some(size) {
            return Ok(());
        }
        if let (Some(Ok(_)), Some(Err(problem))) = (self.optics(camera, None), self.optics(camera, Some(size))) {
            return Err(problem);
        }
        (self.inputs[camera].image_size, self.inputs[camera].image_frame) = (Some(size), frame.into());
        self.changed = true;
        self.look_up_mounts();
        Ok(())
    }

    /// The calibration, if an input has changed since the last call.
    pub fn update(&mut self) -> Option<Calibration> {
        std::mem::take(&mut self.changed).then(|| self.calibrate())
    }

    fn calibrate(&self) -> Calibration {
        let mut found = Calibration { complete: true, base_frame: self.base_frame().into(), ..Calibration::default() };
        let optics: Vec<_> = (0..self.inputs.len()).map(|camera| self.checked_optics(camera, &mut found)).collect();
        let mounts = self.mounts(&optics, &mut found);
        let cameras: Vec<_> = (optics.into_iter().zip(mounts).enumerate())
            .map(|(index, (optics, mount))| {
                let (Optics { lens, size, region, .. }, (base_from_camera, source)) = (optics?, mount?);
                let mut camera = Camera::new(&self.topics(index).image, lens, size, base_from_camera);
                camera.region = self.masked(index, size, region);
                Some((camera, source))
            })
            .collect();
        self.pair_up(&cameras, &mut found);
        self.check_base(&mut found);
        found
    }

    fn check_base(&self, found: &mut Calibration) {
        let Some(rig) = &found.rig else { return };
        let is_base = |Camera { base_from_camera: mount, .. }: &Camera| {
            mount.translation.vector.norm() < MOUNT_TOLERANCE && mount.rotation.angle() < MAX_RECTIFICATION_RAD
        };
        if self.params.enable_ground_constraint_in_odometry && rig.cameras().iter().any(is_base) {
            let text = "the base is a camera's optical frame, so enable_ground_constraint_in_odometry removes all \
                        motion along its view: turn it off, or use a base_frame with z up";
            found.remark(Bearing::Doubt, 0, text.into());
        }
        if let Some(parent) = self.tree.parent(self.base_frame()).filter(|_| self.base_has_two_parents) {
            let (base, odom) = (self.base_frame(), &self.params.odom_frame);
            let text = format!(
                "{base} has two parents in TF, {parent} and {odom}: make the root of the robot's frames the \
                 base_frame, or set publish_odom_to_base_tf: false"
            );
            found.remark(Bearing::Hint, 0, text);
        }
        if found.base_frame.is_empty() {
            found.base_frame = UNNAMED_BASE.into();
            let image = &self.topics(0).image;
            let text =
                format!("{image} has no frame_id, so the base is called {UNNAMED_BASE}: set camera_optical_frames");
            found.remark(Bearing::Hint, 0, text);
        }
    }

    /// `None` while the lens is unknown.
    fn optics(&self, camera: usize, seen: Option<[usize; 2]>) -> Option<Result<Optics, String>> {
        let Some(stated) = self.stated.cameras.get(camera) else {
            return Some(self.inputs[camera].info.as_ref()?.optics(self.params.rectified_images, seen));
        };
        let size @ [width, height] = stated.size.or(seen)?;
        if let Some([seen_width, seen_height]) = seen.filter(|&seen| seen != size) {
            return Some(Err(format!(
                "its images are {seen_width}x{seen_height}, but rig_file describes {width}x{height}: calibrate at this size"
            )));
        }
        let region = Region { x: 0, y: 0, width, height };
        Some(Ok(Optics { lens: stated.lens.clone(), size, region, raw_from_image: stated.raw_from_image }))
    }

    fn checked_optics(&self, camera: usize, found: &mut Calibration) -> Option<Optics> {
        let Input { topics: Topics { image, info: info_topic }, info, image_size, .. } = &self.inputs[camera];
        let stated = camera < self.stated.cameras.len();
        if !stated && self.params.rectified_images && info.as_ref().is_some_and(CameraInfo::has_distortion) {
            let text = format!(
                "{info_topic} has a non-zero D, which is ignored: if {image} is raw, set rectified_images: false"
            );
            found.remark(Bearing::Hint, camera, text);
        }
        // rectified_images is true by default, so it alone does not show that the images are rectified.
        let is_raw_only = stated && *self.stated.cameras[camera].lens.distortion() != Distortion::None;
        if is_raw_only && self.params.rectified_images && is_rectified(image) {
            let text = format!(
                "{image} is named as rectified, but rig_file describes only raw images, and its distortion is applied: \
                 use the raw topic, or set rectified_images: false if it was calibrated on this one"
            );
            found.remark(Bearing::Hint, camera, text);
        }
        match self.optics(camera, *image_size) {
            Some(Ok(optics)) => return Some(optics),
            Some(Err(problem)) => found.remark(Bearing::Refused, camera, format!("{image} is left out: {problem}")),
            None if stated => found.remark(Bearing::Missing, camera, format!("waiting for {image} to learn its size")),
            None => found.remark(Bearing::Missing, camera, format!("waiting for CameraInfo on {info_topic}")),
        }
        None
    }

    /// The part of `region` inside the `img_mask_*` borders, which are mirrored on odd cameras.
    fn masked(&self, camera: usize, [width, height]: [usize; 2], region: Region) -> Region {
        let Params { img_mask_top: top, img_mask_bottom: bottom, img_mask_left, img_mask_right, .. } = self.params;
        let [left, right] =
            if camera.is_multiple_of(2) { [img_mask_left, img_mask_right] } else { [img_mask_right, img_mask_left] };
        let (x, y) = (region.x.max(left).min(width), region.y.max(top).min(height));
        let width = (region.x + region.width).min(width.saturating_sub(right)).saturating_sub(x);
        let height = (region.y + region.height).min(height.saturating_sub(bottom)).saturating_sub(y);
        Region { x, y, width, height }
    }

    /// The camera's optical frame. Empty while unknown.
    fn frame(&self, camera: usize) -> &str {
        let input = &self.inputs[camera];
        let of_info = input.info.as_ref().map(|info| &info.header.frame_id).filter(|frame| !frame.is_empty());
        tf::plain(self.params.camera_optical_frames.get(camera).or(of_info).unwrap_or(&input.image_frame))
    }

    fn base_frame(&self) -> &str {
        if self.params.base_frame.is_empty() { self.frame(0) } else { tf::plain(&self.params.base_frame) }
    }

    fn look_up_mounts(&mut self) {
        for camera in 0..self.inputs.len() {
            let mount = self.tree.lookup(self.base_frame(), self.frame(camera));
            let same = match (&self.inputs[camera].mount, &mount) {
                (Ok(known), Ok(mount)) => {
                    let change = known.inverse() * mount;
                    change.translation.vector.norm().max(change.rotation.angle()) < MOUNT_TOLERANCE
                }
                (known, mount) => known == mount,
            };
            if !same {
                self.inputs[camera].mount = mount;
                self.changed = true;
            }
        }
    }

    /// The pairs that the user named, or (0, 1), (2, 3) and so on.
    fn nominal_pairs(&self) -> Vec<[usize; 2]> {
        match self.params.stereo_pairs.as_chunks().0 {
            [] => (0..self.inputs.len() / 2).map(|pair| [2 * pair, 2 * pair + 1]).collect(),
            named => named.to_vec(),
        }
    }
}
