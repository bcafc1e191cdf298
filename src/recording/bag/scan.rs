//! A look at the start of a bag: the first image and `CameraInfo` of each topic, and the first transform of each frame.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use anyhow::{Context, Result};

use super::decode::decode_or_warn;
use super::first_image::{FirstImage, Search, TRIES};
use super::{Bag, Topic};
use crate::calibration::Topics;
use crate::messages::{CameraInfo, TfMessage, TfTopic, TransformStamped, Transport};
use crate::warning::Warning;

pub const INFO_KIND: &str = "sensor_msgs/CameraInfo";
const TF_KIND: &str = "tf2_msgs/TFMessage";
/// How long after the first image more transforms are waited for.
const TF_WAIT_NS: i64 = 2_000_000_000;

#[derive(Default)]
pub struct Scan {
    /// By topic, with the reason if it has no usable image.
    pub images: BTreeMap<String, Result<FirstImage, String>>,
    pub infos: BTreeMap<String, CameraInfo>,
    /// By child frame, with where it came from.
    transforms: BTreeMap<String, (TransformStamped, TfTopic)>,
    /// When the first image was recorded.
    pub start_ns: Option<i64>,
}

impl Scan {
    /// Reads until each of these image topics, each `CameraInfo` topic and TF have spoken.
    pub fn of(bag: &Bag, images: &[&Topic], warn: &mut dyn FnMut(Warning)) -> Result<Self> {
        let topics: Vec<_> =
            images.iter().copied().chain(bag.topics_of_kind(&[INFO_KIND])).chain(tf_topics(bag)).collect();
        let (mut scan, mut seen) = (Self::default(), vec![0; topics.len()]);
        let mut searches = BTreeMap::<&str, Search>::new();
        let cut_off = bag.read(&topics, |message| {
            let topic = topics[message.topic];
            seen[message.topic] += 1;
            if message.topic < images.len() {
                scan.start_ns.get_or_insert(message.time_ns);
            }
            if Transport::of_message_type(&topic.kind).is_none() {
                scan.take(topic, message.data).with_context(|| topic.name.clone())?.into_iter().for_each(&mut *warn);
            } else if let Some(first) = searches.entry(&topic.name).or_default().take(topic, message.data) {
                scan.images.insert(topic.name.clone(), first);
            }
            let has_waited =
                scan.start_ns.is_some_and(|start_ns| message.time_ns.saturating_sub(start_ns) > TF_WAIT_NS);
            let has_spoken = |(topic, &seen): (&&Topic, &u64)| match searches.get(topic.name.as_str()) {
                _ if seen >= topic.messages => true,
                Some(search) => search.is_over(),
                None if topic.kind != TF_KIND => scan.infos.contains_key(&topic.name) || seen >= TRIES,
                None => has_waited && (seen > 0 || tf_topic(topic) == TfTopic::Dynamic),
            };
            Ok(if topics.iter().zip(&seen).all(has_spoken) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            })
        })?;
        cut_off.into_iter().for_each(warn);
        Ok(scan)
    }

    /// Takes a `CameraInfo` or TF message. Returns a warning for a broken one.
    fn take(&mut self, topic: &Topic, data: &[u8]) -> Result<Option<Warning>> {
        let taken = if topic.kind == TF_KIND {
            decode_or_warn(topic, data)?.map(|TfMessage { transforms }| {
                for transform in transforms {
                    let child = plain(&transform.child_frame_id).into();
                    self.transforms.entry(child).or_insert((transform, tf_topic(topic)));
                }
            })
        } else if self.infos.contains_key(&topic.name) {
            Ok(())
        } else {
            decode_or_warn(topic, data)?.map(|info| _ = self.infos.insert(topic.name.clone(), info))
        };
        Ok(taken.err())
    }

    /// The first `CameraInfo` of each of these cameras that has one, with the camera's number.
    pub fn infos_of(&self, cameras: &[Topics]) -> impl Iterator<Item = (usize, CameraInfo)> {
        cameras.iter().enumerate().filter_map(|(camera, topics)| Some((camera, self.infos.get(&topics.info)?.clone())))
    }

    /// One message for each topic that has any transform.
    pub fn transforms(&self) -> impl Iterator<Item = (TfMessage, TfTopic)> {
        [TfTopic::Static, TfTopic::Dynamic].into_iter().filter_map(|topic| {
            let transforms = Vec::from_iter(self.transforms.values().filter(|it| it.1 == topic).map(|it| it.0.clone()));
            (!transforms.is_empty()).then_some((TfMessage { transforms }, topic))
        })
    }

    /// The frame that a camera's `CameraInfo` names, or else its images.
    pub fn frame_of(&self, camera: &Topics) -> Option<&str> {
        let of_info = self.infos.get(&camera.info).map(|info| &info.header.frame_id);
        of_info.or_else(|| Some(&self.images.get(&camera.image)?.as_ref().ok()?.frame)).map(|frame| plain(frame))
    }

    /// The furthest ancestor of a frame through static transforms, if it has any.
    pub fn static_root<'a>(&'a self, frame: &'a str) -> Option<&'a str> {
        self.ancestors(frame).take_while(|&(_, topic)| topic == TfTopic::Static).last().map(|(root, _)| root)
    }

    /// A frame's parent, then that one's and so on, each with the topic of the transform that leads to it.
    pub fn ancestors<'a>(&'a self, frame: &str) -> impl Iterator<Item = (&'a str, TfTopic)> + use<'a> {
        let parent =
            |frame: &str| self.transforms.get(frame).map(|(link, topic)| (plain(&link.header.frame_id), *topic));
        std::iter::successors(parent(plain(frame)), move |(frame, _)| parent(frame)).take(self.transforms.len())
    }
}

/// `/tf` and `/tf_static`, in any namespace.
pub fn tf_topics(bag: &Bag) -> impl Iterator<Item = &Topic> {
    bag.topics_of_kind(&[TF_KIND]).filter(|topic| matches!(topic.name.rsplit('/').next(), Some("tf" | "tf_static")))
}

/// Which of the [`tf_topics`] this is.
pub fn tf_topic(topic: &Topic) -> TfTopic {
    if topic.name.ends_with("tf_static") { TfTopic::Static } else { TfTopic::Dynamic }
}

fn plain(frame: &str) -> &str {
    frame.trim_start_matches('/')
}
