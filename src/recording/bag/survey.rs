//! A look at the start of a bag: the first image and `CameraInfo` of each topic, and the first transform of each frame.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use tracing::warn;

use super::{Bag, Topic, cdr};
use crate::messages::{CameraInfo, CompressedImage, RawImage, TfMessage, TransformStamped};
use crate::text::TooLarge;

pub const IMAGE_KINDS: [&str; 4] = [
    "sensor_msgs/Image",
    "sensor_msgs/CompressedImage",
    "ffmpeg_image_transport_msgs/FFMPEGPacket",
    "foxglove_msgs/CompressedVideo",
];
pub const INFO_KIND: &str = "sensor_msgs/CameraInfo";
const TF_KIND: &str = "tf2_msgs/TFMessage";
/// A topic whose first messages are all bad is given up after this many.
const TRIES: u64 = 5;
/// How long after the first image more transforms are waited for.
const TF_WAIT_NS: i64 = 2_000_000_000;

/// The size and the frame of a topic's images.
#[derive(Debug, Clone)]
pub struct Glimpse {
    pub size: [usize; 2],
    pub frame: String,
}

#[derive(Default)]
pub struct Survey {
    /// By topic, with the reason if it has no usable image.
    pub images: BTreeMap<String, Result<Glimpse, String>>,
    pub infos: BTreeMap<String, CameraInfo>,
    /// By child frame, with whether it is static.
    transforms: BTreeMap<String, (TransformStamped, bool)>,
    /// When the first image was recorded.
    pub start_ns: Option<i64>,
}

impl Survey {
    /// Reads until each of these image topics, each `CameraInfo` topic and TF have spoken.
    pub fn of(bag: &Bag, images: &[&Topic]) -> Result<Self> {
        let topics: Vec<_> =
            images.iter().copied().chain(bag.topics_of_kind(&[INFO_KIND])).chain(tf_topics(bag)).collect();
        let (mut survey, mut seen) = (Self::default(), vec![0; topics.len()]);
        bag.read(&topics, |message| {
            let topic = topics[message.topic];
            seen[message.topic] += 1;
            if message.topic < images.len() {
                survey.start_ns.get_or_insert(message.time_ns);
            }
            survey.take(topic, seen[message.topic], message.data).with_context(|| topic.name.clone())?;
            let has_waited =
                survey.start_ns.is_some_and(|start_ns| message.time_ns.saturating_sub(start_ns) > TF_WAIT_NS);
            let has_spoken = |(topic, &seen): (&&Topic, &u64)| match survey.images.get(&topic.name) {
                _ if seen >= topic.messages => true,
                Some(glimpse) => glimpse.is_ok() || seen >= TRIES,
                None if topic.kind != TF_KIND => survey.infos.contains_key(&topic.name) || seen >= TRIES,
                None => has_waited && (seen > 0 || !is_static(topic)),
            };
            Ok(if topics.iter().zip(&seen).all(has_spoken) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            })
        })?;
        Ok(survey)
    }

    fn take(&mut self, topic: &Topic, count: u64, data: &[u8]) -> Result<()> {
        if IMAGE_KINDS.contains(&topic.kind.as_str()) {
            if count <= TRIES && !matches!(self.images.get(&topic.name), Some(Ok(_))) {
                self.images.insert(topic.name.clone(), glimpse(topic, data).map_err(|error| format!("{error:#}")));
            }
        } else if topic.kind == INFO_KIND {
            if !self.infos.contains_key(&topic.name)
                && let Some(info) = decode_or_warn(topic, data)?
            {
                self.infos.insert(topic.name.clone(), info);
            }
        } else if let Some(TfMessage { transforms }) = decode_or_warn(topic, data)? {
            for transform in transforms {
                self.transforms.entry(plain(&transform.child_frame_id).into()).or_insert((transform, is_static(topic)));
            }
        }
        Ok(())
    }

    pub fn transforms(&self) -> TfMessage {
        TfMessage { transforms: self.transforms.values().map(|(transform, _)| transform.clone()).collect() }
    }

    /// The furthest ancestor of a frame through static transforms, if it has any.
    pub fn static_root<'a>(&'a self, frame: &'a str) -> Option<&'a str> {
        let parent =
            |frame: &&str| self.transforms.get(*frame).filter(|link| link.1).map(|link| plain(&link.0.header.frame_id));
        std::iter::successors(Some(plain(frame)), parent).skip(1).take(self.transforms.len()).last()
    }
}

/// A `CameraInfo` or TF message, or `None` for a broken one, as another may serve. One beyond the limit is an error.
pub fn decode_or_warn<T: DeserializeOwned>(topic: &Topic, data: &[u8]) -> Result<Option<T>> {
    match cdr::decode(data) {
        Err(error) if !error.is::<TooLarge>() => {
            warn!("a message of {} is left out: {error:#}", topic.name);
            Ok(None)
        }
        decoded => decoded.map(Some),
    }
}

/// `/tf` and `/tf_static`, in any namespace.
pub fn tf_topics(bag: &Bag) -> impl Iterator<Item = &Topic> {
    bag.topics_of_kind(&[TF_KIND]).filter(|topic| matches!(topic.name.rsplit('/').next(), Some("tf" | "tf_static")))
}

fn is_static(topic: &Topic) -> bool {
    topic.name.ends_with("tf_static")
}

fn plain(frame: &str) -> &str {
    frame.trim_start_matches('/')
}

fn glimpse(topic: &Topic, data: &[u8]) -> Result<Glimpse> {
    let message = decode_image(topic, data)?;
    let image = message.view()?;
    Ok(Glimpse { size: [image.width(), image.height()], frame: message.header.frame_id.clone() })
}

/// A message of one of the [`IMAGE_KINDS`].
pub fn decode_image(topic: &Topic, data: &[u8]) -> Result<RawImage> {
    const VIDEO: &str = "it is video such as H.264, which rigodom does not decode: record it again as images, as \
                         docs/cli.md shows";
    match topic.kind.as_str() {
        "sensor_msgs/Image" => cdr::decode(data),
        "sensor_msgs/CompressedImage" => {
            let message: CompressedImage = cdr::decode(data)?;
            let format = message.format.to_lowercase();
            if ["264", "265", "hevc"].iter().any(|codec| format.contains(codec)) {
                bail!(VIDEO);
            }
            Ok(message.decode()?)
        }
        _ => bail!(VIDEO),
    }
}
