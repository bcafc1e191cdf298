//! A recording's messages, decoded on other threads ahead of the tracker.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::bag::decode::{decode, decode_image, decode_or_warn};
use super::bag::scan::{tf_topic, tf_topics};
use super::bag::{Message, Topic};
use super::folder::Folder;
use super::prefetch::{Prefetched, prefetch};
use super::stamp_order::{Recorded, StampOrder};
use super::{BagSource, Recording, Source};
use crate::Error;
use crate::messages::{CameraInfo, RawImage, TfMessage, TfTopic, Time};
use crate::warning::Warning;

/// Messages that are decoded ahead: enough for two sets of eight images, and as many again for a bag's `CameraInfo`.
const IMAGES_AHEAD: usize = 16;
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
    Transforms(TfMessage, TfTopic),
    /// A stamp and a pose.
    #[cfg(feature = "cli")]
    Truth(i64, nalgebra::Isometry3<f64>),
    /// In place of a broken message, or after a file that was cut off.
    Warning(Warning),
}

/// What a bag's topic is for.
#[derive(Clone, Copy)]
enum Role {
    Image(usize),
    Info(usize),
    Transforms,
    #[cfg(feature = "cli")]
    Truth,
}

/// What the reading thread hands to a decoding one.
enum Job {
    /// An index of the folder's images.
    File(usize),
    Message(Recorded),
    Warn(Warning),
}

type Offer<'a> = &'a mut dyn FnMut(Job) -> ControlFlow<()>;

/// One pass over a recording.
struct Pass {
    recording: Arc<Recording>,
    cameras: usize,
    /// Empty for a folder.
    topics: Vec<(Topic, Role)>,
}

impl Recording {
    /// The messages of the first `cameras` cameras, in the order of their recording, but late images by their stamps.
    pub fn play(self: &Arc<Self>, cameras: usize) -> Result<Prefetched<Event>> {
        Pass::new(self, cameras).start()
    }

    /// As [`play`](Self::play), with the poses on this topic among them.
    #[cfg(feature = "cli")]
    pub fn play_with_truth(self: &Arc<Self>, cameras: usize, truth: &Topic) -> Result<Prefetched<Event>> {
        let mut pass = Pass::new(self, cameras);
        pass.topics.push((truth.clone(), Role::Truth));
        pass.start()
    }

    /// The indices of the folder's images that are of its first `cameras` cameras, and in the part that is played.
    pub(super) fn played_files(&self, folder: &Folder, cameras: usize) -> impl Iterator<Item = usize> {
        (0..folder.images.len()).filter(move |&index| {
            folder.images[index].camera < cameras && self.window_ns.contains(&folder.elapsed_ns(index))
        })
    }
}

impl Pass {
    fn new(recording: &Arc<Recording>, cameras: usize) -> Self {
        let topics = recording.bag().into_iter().flat_map(|BagSource { bag, .. }| {
            let named = (recording.cameras.iter().take(cameras).enumerate())
                .flat_map(|(camera, it)| [(&it.image, Role::Image(camera)), (&it.info, Role::Info(camera))]);
            let of_cameras = named.filter_map(|(name, role)| Some((bag.topic(name)?, role)));
            of_cameras.chain(tf_topics(bag).map(|topic| (topic, Role::Transforms)))
        });
        let topics = topics.map(|(topic, role)| (topic.clone(), role)).collect();
        Self { recording: recording.clone(), cameras, topics }
    }

    fn start(self) -> Result<Prefetched<Event>> {
        let ahead = if self.topics.is_empty() { IMAGES_AHEAD } else { 2 * IMAGES_AHEAD };
        let reader = Arc::new(self);
        let decoder = reader.clone();
        let read = move |offer: Offer| match &reader.recording.source {
            Source::Folder(folder) => Ok(_ = reader.read_folder(folder, offer)),
            Source::Bag(source) => reader.read_bag(source, offer),
        };
        prefetch(ahead, read, move |job| decoder.decode(job))
    }

    fn read_folder(&self, folder: &Folder, offer: Offer) -> ControlFlow<()> {
        self.recording.played_files(folder, self.cameras).map(Job::File).try_for_each(offer)
    }

    fn read_bag(&self, BagSource { bag, scan, .. }: &BagSource, offer: Offer) -> Result<()> {
        let (window_ns, mut elapsed_ns) = (&self.recording.window_ns, 0);
        let topics: Vec<_> = self.topics.iter().map(|(topic, _)| topic).collect();
        let cameras = self.recording.cameras.iter().take(self.cameras);
        let mut order = StampOrder::new(cameras.map(|camera| bag.topic(&camera.image).map_or(0, |it| it.messages)));
        let mut play = |message: Recorded| match self.topics[message.topic].1 {
            _ if message.elapsed_ns > window_ns.end.saturating_add(TRUTH_MARGIN_NS) => ControlFlow::Break(()),
            Role::Image(_) if !window_ns.contains(&message.elapsed_ns) => ControlFlow::Continue(()),
            _ => offer(Job::Message(message)),
        };
        let cut_off = bag.read(&topics, |Message { topic, time_ns, data, .. }| {
            elapsed_ns = time_ns.saturating_sub(scan.start_ns.unwrap_or_default()).max(elapsed_ns);
            let image = match self.topics[topic].1 {
                Role::Image(camera) => Some((camera, decode::<Time>(data).ok().map(Time::ns))),
                _ => None,
            };
            order.push(Recorded { topic, elapsed_ns, data: data.into() }, image);
            Ok(std::iter::from_fn(|| order.pop()).try_for_each(&mut play))
        })?;
        order.end();
        _ = std::iter::from_fn(|| order.pop()).try_for_each(play);
        _ = cut_off.into_iter().map(Job::Warn).try_for_each(offer);
        Ok(())
    }

    fn decode(&self, job: Job) -> Result<Event> {
        match (job, &self.recording.source) {
            (Job::File(index), Source::Folder(folder)) => {
                let (file, at) = (&folder.images[index], self.since_start(folder.elapsed_ns(index)));
                Ok(Event::Image { camera: file.camera, image: Ok(folder.read(file)?), at })
            }
            (Job::File(_), Source::Bag(_)) => unreachable!("only a folder is read file by file"),
            (Job::Message(Recorded { topic, elapsed_ns, data }), _) => {
                let (topic, role) = &self.topics[topic];
                let event = decode_message(topic, *role, &data, self.since_start(elapsed_ns));
                event.with_context(|| format!("{}: {}", self.recording.path.display(), topic.name))
            }
            (Job::Warn(warning), _) => Ok(Event::Warning(warning)),
        }
    }

    fn since_start(&self, elapsed_ns: i64) -> Duration {
        Duration::from_nanos(elapsed_ns.saturating_sub(self.recording.window_ns.start).max(0) as u64)
    }
}

fn decode_message(topic: &Topic, role: Role, data: &[u8], at: Duration) -> Result<Event> {
    let decoded = match role {
        Role::Image(camera) => {
            let image = decode_image(topic, data).map_err(|error| Error::Image(format!("{error:#}")));
            Ok(Event::Image { camera, image, at })
        }
        Role::Info(camera) => decode_or_warn(topic, data)?.map(|info| Event::Info(camera, info)),
        Role::Transforms => decode_or_warn(topic, data)?.map(|message| Event::Transforms(message, tf_topic(topic))),
        #[cfg(feature = "cli")]
        Role::Truth => super::truth::decode_pose(topic, data).map(|(stamp_ns, pose)| Event::Truth(stamp_ns, pose)),
    };
    Ok(decoded.unwrap_or_else(Event::Warning))
}
