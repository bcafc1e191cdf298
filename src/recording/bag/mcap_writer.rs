//! Streams ROS 2 messages into an MCAP file.

use std::collections::btree_map::{BTreeMap, Entry};
use std::io::{Seek, Write};

use anyhow::Result;
use serde::Serialize;

use super::definitions::definition;
use crate::messages::cdr;

pub(super) struct Channel {
    id: u16,
    /// With `/msg`.
    pub kind: String,
    pub messages: u64,
}

/// An MCAP file with an index, in rosbag2's profile.
pub struct McapWriter<W: Write + Seek> {
    mcap: mcap::Writer<W>,
    /// By their topics.
    pub(super) channels: BTreeMap<String, Channel>,
}

impl<W: Write + Seek> McapWriter<W> {
    pub fn new(file: W) -> Result<Self> {
        // Neither sensor noise nor JPEG compresses.
        let options = mcap::WriteOptions::new().profile("ros2").compression(None);
        Ok(Self { mcap: options.create(file)?, channels: BTreeMap::new() })
    }

    /// Adds a message of a type such as `nav_msgs/Odometry`, as recorded at `time_ns`.
    pub fn write(&mut self, topic: &str, kind: &str, time_ns: i64, message: &impl Serialize) -> Result<()> {
        let channel = match self.channels.entry(topic.into()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let full_kind = kind.replace('/', "/msg/");
                let schema = self.mcap.add_schema(&full_kind, "ros2msg", definition(kind).as_bytes())?;
                let metadata = [("offered_qos_profiles".into(), qos(topic))].into();
                let id = self.mcap.add_channel(schema, topic, "cdr", &metadata)?;
                new.insert(Channel { id, kind: full_kind, messages: 0 })
            }
        };
        channel.messages += 1;
        let time = time_ns as u64;
        let header =
            mcap::records::MessageHeader { channel_id: channel.id, sequence: 0, log_time: time, publish_time: time };
        Ok(self.mcap.write_to_known_channel(&header, &cdr::encode(message)?)?)
    }

    /// Writes the index, and gives the file back.
    pub fn finish(mut self) -> Result<W> {
        self.mcap.finish()?;
        Ok(self.mcap.into_inner())
    }
}

/// Reliable, and latched for static transforms.
pub(super) fn qos(topic: &str) -> String {
    let durability = if topic == "/tf_static" { 1 } else { 2 };
    let never = "{sec: 9223372036, nsec: 854775807}";
    format!(
        "[{{history: 1, depth: 10, reliability: 1, durability: {durability}, deadline: {never}, lifespan: {never}, \
         liveliness: 1, liveliness_lease_duration: {never}, avoid_ros_namespace_conventions: false}}]"
    )
}
