//! Writes cameras as a Kalibr camchain, which [`kalibr`](super::kalibr) reads back as they are.

use nalgebra::Isometry3;

use super::kalibr::{BASE_KEY, IMU_KEY, TIME_OFFSET_KEY};
use crate::calibration::ImuModel;
use crate::text::yaml_list;
use crate::{Camera, Distortion};

/// The cameras in their order, each with its name for a topic if `names_topics`.
///
/// Kalibr knows no base, so the mounts on it get a key of their own, if `is_on_base`. `imu` is on the base too.
pub(crate) fn camchain(cameras: &[Camera], imu: &ImuModel, names_topics: bool, is_on_base: bool) -> String {
    let mut lines = Vec::new();
    for (index, camera @ Camera { name, lens, width, height, base_from_camera, .. }) in cameras.iter().enumerate() {
        lines.push(format!("cam{index}:"));
        if is_on_base {
            lines.push(matrix(BASE_KEY, &base_from_camera.inverse()));
        }
        lines.extend(imu.rig_from_imu.map(|base_from_imu| matrix(IMU_KEY, &base_from_camera.inv_mul(&base_from_imu))));
        lines.extend(imu.time_offset_s.map(|offset_s| format!("  {TIME_OFFSET_KEY}: {offset_s:.9}")));
        if let Some(previous) = cameras[..index].last() {
            lines.push(matrix("T_cn_cnm1", &base_from_camera.inv_mul(&previous.base_from_camera)));
        }
        let ((projection, own), (model, coefficients)) = models(lens.distortion());
        lines.extend([
            format!("  camera_model: {projection}"),
            format!("  intrinsics: {}", yaml_list(&[&own[..], &lens.focal(), &lens.centre()].concat())),
            format!("  distortion_model: {model}"),
            format!("  distortion_coeffs: {}", yaml_list(&coefficients)),
            format!("  resolution: [{width}, {height}]"),
        ]);
        lines.extend((camera.readout_time_s != 0.0).then(|| format!("  line_delay: {}", camera.line_delay_s())));
        lines.extend(names_topics.then(|| format!("  rostopic: {}", serde_json::Value::from(name.as_str()))));
    }
    lines.join("\n")
}

fn matrix(key: &str, transform: &Isometry3<f64>) -> String {
    // Further digits are rounding, and adding zero drops the sign of a zero.
    let columns = transform.to_matrix().transpose().map(|entry| (entry * 1e12).round() / 1e12 + 0.0).data.0;
    columns.iter().fold(format!("  {key}:"), |text, row| format!("{text}\n  - {}", yaml_list(row)))
}

/// A model's name and its numbers.
type Model = (&'static str, Vec<f64>);

/// The projection and the distortion.
fn models(distortion: &Distortion) -> (Model, Model) {
    let (pinhole, none) = (("pinhole", Vec::new()), ("none", Vec::new()));
    match *distortion {
        Distortion::None => (pinhole, ("radtan", vec![0.0; 4])),
        Distortion::RadialTangential { k: [k1, k2, 0.0, 0.0, 0.0, 0.0], p: [p1, p2] } => {
            (pinhole, ("radtan", vec![k1, k2, p1, p2]))
        }
        Distortion::RadialTangential { k, p } => (pinhole, ("rational_polynomial", [&k[..2], &p, &k[2..]].concat())),
        Distortion::ThinPrismTilted { k, p, s, tau } => {
            (pinhole, ("rational_polynomial", [&k[..2], &p, &k[2..], &s, &tau].concat()))
        }
        Distortion::Equidistant { k } => (pinhole, ("equidistant", k.into())),
        Distortion::FieldOfView { w } => (pinhole, ("fov", vec![w])),
        Distortion::DoubleSphere { xi, alpha } => (("ds", vec![xi, alpha]), none),
        Distortion::ExtendedUnified { alpha, beta } => (("eucm", vec![alpha, beta]), none),
        Distortion::Omni { xi, k, p } => (("omni", vec![xi]), ("radtan", [k, p].concat())),
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::Vector3;

    use super::*;
    use crate::sim::{LensKind, standard_rig};
    use crate::{Imu, Lens, Rig};

    #[test]
    fn each_lens_model_comes_back_with_its_mount_on_the_base_and_its_readout_time() {
        let distortions = [
            Distortion::ThinPrismTilted {
                k: [0.01; 6],
                p: [1e-4, 2e-4],
                s: [1e-3, 2e-3, 3e-3, 4e-3],
                tau: [0.02, -0.03],
            },
            Distortion::None,
            Distortion::RadialTangential { k: [-0.2, 0.05, 0.0, 0.0, 0.0, 0.0], p: [2e-5, -3e-4] },
            Distortion::RadialTangential { k: [0.4, 0.03, 0.001, 0.6, 0.1, 0.004], p: [4e-4, -3e-4] },
            Distortion::Equidistant { k: [0.0; 4] },
            Distortion::FieldOfView { w: 0.9 },
            Distortion::DoubleSphere { xi: -0.2, alpha: 0.58 },
            Distortion::ExtendedUnified { alpha: 0.6, beta: 1.1 },
            Distortion::Omni { xi: 0.9, k: [-0.1, 0.02], p: [1e-4, 2e-4] },
        ];
        distortions.windows(8).for_each(assert_comes_back);
    }

    fn assert_comes_back(distortions: &[Distortion]) {
        let mut cameras = standard_rig(4, [640, 480], LensKind::Pinhole).unwrap().cameras().to_vec();
        for (index, (camera, distortion)) in cameras.iter_mut().zip(distortions).enumerate() {
            camera.lens = Lens::new([320.1, 1e3 / 3.0], [318.7, 241.3], distortion.clone()).unwrap();
            camera.base_from_camera *= Isometry3::rotation(Vector3::new(0.01, -0.02, 0.005) * index as f64);
            camera.readout_time_s = 0.004 * index as f64 - 0.008;
        }
        let mount = Isometry3::new(Vector3::new(0.1, -0.2, 0.3), Vector3::new(0.5, 1.0, -0.4));
        let imu = Imu { time_offset_s: -0.008, ..Imu::new(mount) };
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, camchain(&cameras, &ImuModel::of(&imu), true, true)).unwrap();
        let read = Rig::from_files([&file]).unwrap();
        assert_eq!((read.cameras().len(), read.pairs().len()), (8, 4));
        assert!((read.imu().unwrap().base_from_imu.to_matrix() - mount.to_matrix()).amax() < 1e-10);
        assert_eq!(read.imu().unwrap().time_offset_s, -0.008);
        for (read, written) in read.cameras().iter().zip(&cameras) {
            assert_eq!((&read.lens, read.region), (&written.lens, written.region));
            assert!((read.base_from_camera.to_matrix() - written.base_from_camera.to_matrix()).amax() < 1e-10);
            assert!((read.readout_time_s - written.readout_time_s).abs() < 1e-15);
        }
    }
}
