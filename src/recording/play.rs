//! A recording's messages, decoded on other threads ahead of the tracker.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Context, Result};
use nalgebra::Isometry3;

use super::{Recording, Source};
use crate::Error;
use crate::messages::cdr;
use crate::messages::{CameraInfo, Header, RawImage, TfMessage};
use crate::recording::bag::survey::{decode_image, decode_or_warn, tf_topics};
use crate::recording::bag::{Bag, Topic};
use crate::recording::folder::require;
use crate::recording::prefetch::prefetch;

/// Messages that are decoded ahead: enough for two sets of eight images with their `CameraInfo`.
const AHEAD: usize = 32;
/// The truth is read this far beyond the part that is played, to have a pose on both sides of each stamp.
const TRUTH_MARGIN_NS: i64 = 1_000_000_000;

/// One message of a recording.
pub enum Event {
    Image {
        camera: usize,
        /// A bad one is for the pipeline to count, as in the node.
        image: crate::Result<RawImage>,
        /// When it was recorded, from the start of the part that is played.
        at: Duration,
    },
    Info(usize, Box<CameraInfo>),
    Transforms(TfMessage),
    /// A stamp and a pose, or why there is none: motion capture may lose sight of the robot.
    Truth(Result<(i64, Isometry3<f64>)>),
}

#[derive(Clone, Copy)]
enum Role {
    Image(usize),
    Info(usize),
    Transforms,
    Truth,
}

impl Recording {
    /// Hands `consume` the messages of the first `cameras` cameras, in the order of their recording.
    pub fn play<T>(
        &self,
        cameras: usize,
        consume: impl FnOnce(&mut dyn Iterator<Item = Result<Event>>) -> Result<T>,
    ) -> Result<T> {
        let since_start =
            |elapsed_ns: i64| Duration::from_nanos(elapsed_ns.saturating_sub(self.window_ns.start).max(0) as u64);
        match &self.source {
            Source::Folder(folder) => {
                let elapsed_ns = |stamp_ns: i64| stamp_ns - folder.images[0].stamp_ns;
                let mut images = folder
                    .images
                    .iter()
                    .filter(|image| image.camera < cameras && self.window_ns.contains(&elapsed_ns(image.stamp_ns)));
                prefetch(
                    AHEAD / 2,
                    |offer| Ok(_ = images.try_for_each(offer)),
                    |image| {
                        Ok(Event::Image {
                            camera: image.camera,
                            image: Ok(folder.read(image)?),
                            at: since_start(elapsed_ns(image.stamp_ns)),
                        })
                    },
                    consume,
                )
            }
            Source::Bag { bag, survey, truth, .. } => {
                let (topics, roles): (Vec<_>, Vec<_>) = self.roles(bag, cameras, truth.as_ref()).into_iter().unzip();
                let produce = |offer: &mut dyn FnMut((usize, i64, Vec<u8>)) -> ControlFlow<()>| {
                    let mut elapsed_ns = 0;
                    bag.read(&topics, |message| {
                        elapsed_ns =
                            message.time_ns.saturating_sub(survey.start_ns.unwrap_or_default()).max(elapsed_ns);
                        Ok(match roles[message.topic] {
                            _ if elapsed_ns > self.window_ns.end.saturating_add(TRUTH_MARGIN_NS) => {
                                ControlFlow::Break(())
                            }
                            Role::Image(_) if !self.window_ns.contains(&elapsed_ns) => ControlFlow::Continue(()),
                            _ => offer((message.topic, elapsed_ns, message.data.into())),
                        })
                    })
                };
                let work = |(topic, elapsed_ns, data): (usize, i64, Vec<u8>)| {
                    let event = decode(topics[topic], roles[topic], &data, since_start(elapsed_ns));
                    event.with_context(|| format!("{}: {}", bag.path.display(), topics[topic].name))
                };
                prefetch(AHEAD, produce, work, |events| consume(&mut events.filter_map(Result::transpose)))
            }
        }
    }

    /// How many images the first camera has in the part that is played. For a part of a bag, in the whole.
    pub fn expected_sets(&self) -> usize {
        match &self.source {
            Source::Folder(folder) => {
                let is_played = |stamp_ns: i64| self.window_ns.contains(&(stamp_ns - folder.images[0].stamp_ns));
                folder.images.iter().filter(|image| image.camera == 0 && is_played(image.stamp_ns)).count()
            }
            Source::Bag { bag, .. } => bag.topic(&self.cameras[0].image).map_or(0, |topic| topic.messages as usize),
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
            Source::Bag { bag, .. } => {
                let topics: Vec<_> = self.cameras.iter().filter_map(|camera| bag.topic(&camera.image)).collect();
                bag.read(&topics, |message| {
                    stamps[message.topic].extend(cdr::decode::<Header>(message.data).map(|header| header.stamp.ns()));
                    Ok(ControlFlow::Continue(()))
                })?;
            }
        }
        Ok(stamps)
    }

    fn roles<'a>(&self, bag: &'a Bag, cameras: usize, truth: Option<&'a Topic>) -> Vec<(&'a Topic, Role)> {
        let named = self.cameras.iter().take(cameras).enumerate();
        let named = named
            .flat_map(|(camera, topics)| [(&topics.image, Role::Image(camera)), (&topics.info, Role::Info(camera))]);
        let of_cameras = named.filter_map(|(name, role)| Some((bag.topic(name)?, role)));
        of_cameras
            .chain(tf_topics(bag).map(|topic| (topic, Role::Transforms)))
            .chain(truth.map(|topic| (topic, Role::Truth)))
            .collect()
    }
}

fn decode(topic: &Topic, role: Role, data: &[u8], at: Duration) -> Result<Option<Event>> {
    Ok(match role {
        Role::Image(camera) => Some(Event::Image {
            camera,
            image: decode_image(topic, data).map_err(|error| Error::Image(format!("{error:#}"))),
            at,
        }),
        Role::Info(camera) => decode_or_warn(topic, data)?.map(|info| Event::Info(camera, info)),
        Role::Transforms => decode_or_warn(topic, data)?.map(Event::Transforms),
        Role::Truth => Some(Event::Truth(cdr::decode_pose(&topic.kind, data).with_context(|| topic.name.clone()))),
    })
}
