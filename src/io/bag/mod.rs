//! ROS 2 bags, without ROS.

mod messages;
mod writer;

pub use writer::Writer;
