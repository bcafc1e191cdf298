//! The tree of TF frames. Only the transforms that place a camera keep a history.

use std::collections::HashMap;

use nalgebra::Isometry3;

use super::history::History;
use crate::messages::{TfTopic, TransformStamped};

/// Frames beyond this many are ignored, which bounds the memory that a stream of new names can take.
const MAX_FRAMES: usize = 10_000;
/// As in tf2: a longer chain of parents is taken for a loop.
const MAX_DEPTH: usize = 1000;

struct Link {
    parent: String,
    topic: TfTopic,
    /// `None` if what was published is no rigid transform.
    parent_from_child: Option<History>,
}

/// What a transform did to the tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Change {
    None,
    /// A mount has moved on `/tf`.
    Motion,
    /// A link is new, or has another parent or another static value.
    Structure,
}

#[derive(Default)]
pub(super) struct TfTree {
    links: HashMap<String, Link>,
    /// The child frames of the links between the base and the cameras.
    pub mounts: Vec<String>,
}

/// Links, each with its child frame, from a frame up to an ancestor.
type Chain<'a> = Vec<(&'a str, &'a History)>;

/// The links between a target and a source: from each up to their common ancestor.
pub(super) struct Path<'a>([Chain<'a>; 2]);

impl<'a> Path<'a> {
    pub fn links(&self) -> impl Iterator<Item = (&'a str, &'a History)> {
        self.0.iter().flatten().copied()
    }

    /// `target_from_source` at a stamp, or else by the latest values.
    pub fn transform(&self, stamp_ns: Option<i64>) -> Isometry3<f64> {
        let value = |link: &History| stamp_ns.map_or(link.latest().1, |stamp_ns| link.at(stamp_ns));
        let top_from_frame =
            |chain: &Chain| chain.iter().fold(Isometry3::identity(), |below, link| value(link.1) * below);
        let [common_from_target, common_from_source] = self.0.each_ref().map(top_from_frame);
        common_from_target.inverse() * common_from_source
    }
}

/// A frame's name without the leading slash of ROS 1, which tf2 ignores too.
pub(super) fn plain(frame: &str) -> &str {
    frame.strip_prefix('/').unwrap_or(frame)
}

impl TfTree {
    pub fn insert(&mut self, message: &TransformStamped, topic: TfTopic) -> Change {
        let (child, parent) = (plain(&message.child_frame_id), plain(&message.header.frame_id));
        let (stamp_ns, value) = (message.header.stamp.ns(), message.transform.isometry());
        if self.links.len() >= MAX_FRAMES && !self.links.contains_key(child) {
            return Change::None;
        }
        let known = self.links.get_mut(child).filter(|known| known.parent == parent && known.topic == topic);
        match (known.map(|known| &mut known.parent_from_child), value) {
            (Some(Some(history)), Some(value)) if topic == TfTopic::Dynamic => {
                let is_mount = self.mounts.iter().any(|mount| mount == child);
                if history.add(stamp_ns, value, is_mount) && is_mount { Change::Motion } else { Change::None }
            }
            (Some(known), value) if known.as_ref().map(|known| known.latest().1) == value => Change::None,
            _ => {
                let parent_from_child = value.map(|value| History::new(stamp_ns, value));
                self.links.insert(child.into(), Link { parent: parent.into(), topic, parent_from_child });
                Change::Structure
            }
        }
    }

    pub fn parent(&self, frame: &str) -> Option<&str> {
        self.links.get(frame).map(|link| link.parent.as_str())
    }

    /// Whether any link between the base and a camera has moved.
    pub fn has_moving_mount(&self) -> bool {
        self.mounts.iter().filter_map(|child| self.links.get(child)?.parent_from_child.as_ref()).any(History::has_moved)
    }

    /// The way between two frames, or what stands in it.
    pub fn path<'a>(&'a self, target: &'a str, source: &'a str) -> Result<Path<'a>, String> {
        let [(mut to_target, target_top, target_fault), (mut to_source, source_top, source_fault)] =
            [target, source].map(|frame| self.ancestors(frame));
        let frames = |chain: &Chain<'a>, top| Vec::from_iter(chain.iter().map(|&(child, _)| child).chain([top]));
        let (target_frames, source_frames) = (frames(&to_target, target_top), frames(&to_source, source_top));
        let common = (source_frames.iter().enumerate())
            .find_map(|(steps, frame)| Some([target_frames.iter().position(|other| other == frame)?, steps]));
        let [target_steps, source_steps] =
            common.ok_or_else(|| source_fault.or(target_fault).unwrap_or_else(|| "publish it on /tf_static".into()))?;
        to_target.truncate(target_steps);
        to_source.truncate(source_steps);
        Ok(Path([to_target, to_source]))
    }

    /// The links above a frame, the ancestor at which they end, and the fault that ended them, if any.
    fn ancestors<'a>(&'a self, frame: &'a str) -> (Chain<'a>, &'a str, Option<String>) {
        let (mut at, mut chain) = (plain(frame), Chain::new());
        while let Some(Link { parent, parent_from_child, .. }) = self.links.get(at) {
            let Some(parent_from_child) = parent_from_child else {
                let fault = format!(
                    "the transform from {parent} to {at} is not finite, or its quaternion is not of unit length"
                );
                return (chain, at, Some(fault));
            };
            if chain.len() == MAX_DEPTH || parent == at || chain.iter().any(|(seen, _)| seen == parent) {
                return (chain, at, Some(format!("TF has a loop through {at}: give each frame one parent")));
            }
            chain.push((at, parent_from_child));
            at = parent;
        }
        (chain, at, None)
    }
}
