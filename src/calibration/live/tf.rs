//! The latest transform of every TF frame. Mounts are rigid, so no history is kept.

use std::collections::HashMap;

use nalgebra::Isometry3;

use crate::messages::TransformStamped;

/// Frames beyond this many are ignored, which bounds the memory that a stream of new names can take.
const MAX_FRAMES: usize = 10_000;
/// As in tf2: a longer chain of parents is taken for a loop.
const MAX_DEPTH: usize = 1000;

#[derive(PartialEq)]
struct Link {
    parent: String,
    /// `None` if what was published is no rigid transform.
    parent_from_child: Option<Isometry3<f64>>,
}

#[derive(Default)]
pub(super) struct TfTree {
    links: HashMap<String, Link>,
}

/// A frame's name without the leading slash of ROS 1, which tf2 ignores too.
pub(super) fn plain(frame: &str) -> &str {
    frame.strip_prefix('/').unwrap_or(frame)
}

impl TfTree {
    /// Returns whether the tree changed.
    pub fn insert(&mut self, message: &TransformStamped) -> bool {
        let child = plain(&message.child_frame_id);
        let link =
            Link { parent: plain(&message.header.frame_id).into(), parent_from_child: message.transform.isometry() };
        let changes = self.links.get(child).map_or(self.links.len() < MAX_FRAMES, |known| *known != link);
        if changes {
            self.links.insert(child.into(), link);
        }
        changes
    }

    pub fn parent(&self, frame: &str) -> Option<&str> {
        self.links.get(frame).map(|link| link.parent.as_str())
    }

    /// `target_from_source`, or what stands in its way.
    pub fn lookup(&self, target: &str, source: &str) -> Result<Isometry3<f64>, String> {
        let (target_chain, target_end) = self.ancestors(target);
        let (source_chain, source_end) = self.ancestors(source);
        let common = source_chain.iter().find_map(|(frame, common_from_source)| {
            let (_, common_from_target) = target_chain.iter().find(|(other, _)| other == frame)?;
            Some(common_from_target.inverse() * common_from_source)
        });
        common.ok_or_else(|| source_end.or(target_end).unwrap_or_else(|| "publish it on /tf_static".into()))
    }

    /// The frame and its ancestors, each with the frame's pose in it, and the fault that ended the chain, if any.
    fn ancestors<'a>(&'a self, frame: &'a str) -> (Vec<(&'a str, Isometry3<f64>)>, Option<String>) {
        let (mut at, mut at_from_frame) = (plain(frame), Isometry3::identity());
        let mut chain = vec![(at, at_from_frame)];
        while let Some(Link { parent, parent_from_child }) = self.links.get(at) {
            let Some(parent_from_child) = parent_from_child else {
                let fault = format!(
                    "the transform from {parent} to {at} is not finite, or its quaternion is not of unit length"
                );
                return (chain, Some(fault));
            };
            if chain.len() == MAX_DEPTH || chain.iter().any(|(seen, _)| seen == parent) {
                return (chain, Some(format!("TF has a loop through {at}: give each frame one parent")));
            }
            (at, at_from_frame) = (parent, parent_from_child * at_from_frame);
            chain.push((at, at_from_frame));
        }
        (chain, None)
    }
}
