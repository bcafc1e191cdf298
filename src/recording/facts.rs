//! What can be told of a recording without decoding an image.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::bag::Bag;
use super::bag::decode::decode;
use super::folder::require;
use super::{ImuSource, Recording, Source, imu_table, kitti};
use crate::ImuSample;
use crate::calibration::files::euroc;
use crate::messages::{Header, ImuMessage};
use crate::text::names::has_extension;

impl Recording {
    /// Whether a path looks like a recording.
    pub fn is_at(path: &Path) -> bool {
        let has_images = |root: PathBuf| ["data.csv", "data"].iter().any(|name| root.join("cam0").join(name).exists());
        euroc::root(path).is_some_and(has_images)
            || kitti::is_at(path)
            || Bag::is_at(path)
            || has_extension(path, &["bag"])
    }

    /// How many images the first camera has in the part that is played. For a part of a bag, in the whole.
    pub fn expected_sets(&self) -> usize {
        match &self.source {
            Source::Folder(folder) => self.played_files(folder, 1).count(),
            Source::Bag(source) => source.bag.topic(&self.cameras[0].image).map_or(0, |topic| topic.messages as usize),
        }
    }

    /// The stamps of each camera's images, in the order of their recording. No image is decoded.
    pub fn stamps(&self) -> Result<Vec<Vec<i64>>> {
        let mut stamps = vec![Vec::new(); self.cameras.len()];
        match &self.source {
            Source::Folder(folder) => {
                for image in &folder.images {
                    require(&image.content)?;
                    stamps[image.camera].push(image.stamp_ns);
                }
            }
            Source::Bag(source) => {
                let bag = &source.bag;
                let topics: Vec<_> = self.cameras.iter().filter_map(|camera| bag.topic(&camera.image)).collect();
                bag.read(&topics, |message| {
                    stamps[message.topic].extend(decode::<Header>(message.data).map(|header| header.stamp.ns()));
                    Ok(ControlFlow::Continue(()))
                })?;
            }
        }
        Ok(stamps)
    }

    /// Hands `visit` each of the IMU's samples that can be read, in the order of their recording.
    pub fn visit_imu(&self, mut visit: impl FnMut(ImuSample)) -> Result<()> {
        let mut visit = |sample: Result<ImuSample>| {
            sample.into_iter().for_each(&mut visit);
            ControlFlow::Continue(())
        };
        match (&self.imu, self.bag()) {
            (Some(ImuSource::Table(table)), _) => imu_table::read(table, |_, row| visit(row)),
            (Some(ImuSource::Topic { topic, .. }), Some(source)) => {
                let sample = |data: &[u8]| decode::<ImuMessage>(data).map(|message| message.sample());
                source.bag.read(&[topic], |message| Ok(visit(sample(message.data)))).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// The model of the lens that a camera is tracked with, as its calibration names it.
    pub fn lens_name(&self, camera: usize, rectified: bool) -> &str {
        let named = match (self.calibration().and_then(|file| file.cameras.get(camera)), self.bag()) {
            (Some(stated), _) if !rectified || stated.rectified.is_none() => Some(&stated.lens_name),
            (None, Some(source)) if !rectified => {
                source.scan.infos.get(&self.cameras[camera].info).map(|info| &info.distortion_model)
            }
            _ => None,
        };
        named.filter(|name| !name.is_empty()).map_or("pinhole", String::as_str)
    }
}
