//! The subscriptions and the service.
//!
//! r2r drops a message when its stream holds ten. Every stream is emptied after every spin, so none ever does.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::stream::LocalBoxStream;
use futures::{FutureExt, StreamExt};
use r2r::geometry_msgs::msg::{Point, PoseStamped};
use r2r::qos::ReliabilityPolicy;
use r2r::sensor_msgs::msg::{CameraInfo, CompressedImage, Image};
use r2r::std_srvs::srv::Trigger;
use r2r::tf2_msgs::msg::TFMessage;
use r2r::{NativeMsg, QosProfile, ServiceRequest};
use rayon::prelude::*;

use super::convert;
use crate::calibration::Topics;
use crate::messages::{TfTopic, Transform};
use crate::node::arguments::Arguments;
use crate::pipeline::live::Publishers;
use crate::pipeline::params::Params;
use crate::pipeline::params::table::{Qos, Transport};
use crate::{Input, Pipeline};

/// The depth of both of tf2's listeners.
const TF_DEPTH: usize = 100;
/// Requests beyond this many at once are lost. rclcpp keeps as many for its parameter services, and ten for others.
pub(super) const SERVICE_DEPTH: usize = 1000;

type Messages<T> = LocalBoxStream<'static, T>;

/// What a user asks of the running node.
pub(super) enum Request {
    Reset(ServiceRequest<Trigger::Service>),
    SetPose { frame: String, pose: Transform },
}

pub(super) struct Inputs {
    /// One of these two has a stream for each camera, and the other is empty.
    raw: Vec<Messages<NativeMsg<Image>>>,
    compressed: Vec<Messages<CompressedImage>>,
    /// Two for each camera: one for a publisher that repeats the message, and one for a latched one.
    infos: Vec<(usize, Messages<CameraInfo>)>,
    transforms: [Messages<TFMessage>; 2],
    poses: Messages<PoseStamped>,
    resets: Messages<ServiceRequest<Trigger::Service>>,
    reliable: bool,
}

/// The full names of each camera's topics.
pub(super) fn topics(arguments: &Arguments, params: &Params) -> Vec<Topics> {
    let resolved =
        |[image, info]: [String; 2]| Topics { image: arguments.resolve(&image), info: arguments.resolve(&info) };
    (0..params.num_cameras).map(|camera| resolved(names(arguments, params, camera))).collect()
}

/// A camera's image and CameraInfo topics, before rcl remaps them.
fn names(arguments: &Arguments, params: &Params, camera: usize) -> [String; 2] {
    let image = format!("visual_slam/image_{camera}");
    let image = match params.image_transport {
        Transport::Raw => image,
        Transport::Compressed => arguments.resolve(&image) + "/compressed",
    };
    [image, format!("visual_slam/camera_info_{camera}")]
}

/// How many images of one camera the middleware holds.
pub(super) fn depth(params: &Params) -> usize {
    if params.image_qos_depth == 0 { 10 } else { params.image_qos_depth }
}

impl Inputs {
    pub fn new(ros: &mut r2r::Node, arguments: &Arguments, params: &Params) -> Result<Self> {
        let sensor = match params.image_qos {
            Qos::SensorData => QosProfile::sensor_data(),
            Qos::Default => QosProfile::default(),
            Qos::SystemDefault => QosProfile::system_default(),
        };
        let sensor = sensor.keep_last(depth(params));
        let latched = |depth| QosProfile::default().transient_local().keep_last(depth);
        let mut inputs = Self {
            raw: Vec::new(),
            compressed: Vec::new(),
            infos: Vec::new(),
            transforms: [
                subscribe(ros, "/tf_static", latched(TF_DEPTH))?,
                subscribe(ros, "/tf", QosProfile::default().keep_last(TF_DEPTH))?,
            ],
            poses: subscribe(ros, "visual_slam/set_slam_pose", QosProfile::default())?,
            resets: ros
                .create_service("visual_slam/reset", QosProfile::services_default().keep_last(SERVICE_DEPTH))?
                .boxed_local(),
            reliable: params.image_qos == Qos::Default,
        };
        for camera in 0..params.num_cameras {
            let [image, info] = names(arguments, params, camera);
            for qos in [latched(1), sensor.clone()] {
                inputs.infos.push((camera, subscribe(ros, &info, qos)?));
            }
            match params.image_transport {
                Transport::Raw => inputs.raw.push(ros.subscribe_native(&image, sensor.clone())?.boxed_local()),
                Transport::Compressed => inputs.compressed.push(subscribe(ros, &image, sensor.clone())?),
            }
        }
        Ok(inputs)
    }

    /// Hands the pipeline what the last spin has taken. Returns whether an image was among it.
    pub fn feed(&mut self, pipeline: &mut Pipeline, now: Duration) -> crate::Result<bool> {
        for (stream, topic) in self.transforms.iter_mut().zip([TfTopic::Static, TfTopic::Dynamic]) {
            if let Some(message) = take(stream) {
                pipeline.take(Input::of_transforms(convert::transforms(message), topic))?;
            }
        }
        for (camera, stream) in &mut self.infos {
            if let Some(message) = take(stream) {
                pipeline.take(Input::of_camera_info(*camera, convert::camera_info(message)))?;
            }
        }
        let compressed: Vec<_> = by_camera(&mut self.compressed).collect();
        let decode = |(camera, message)| Input::of_image(camera, convert::compressed(message).decode());
        // Even an empty job would start rayon's threads, which raw images have no use for.
        let decoded: Vec<_> =
            if compressed.is_empty() { Vec::new() } else { compressed.into_par_iter().map(decode).collect() };
        let raw =
            by_camera(&mut self.raw).map(|(camera, message)| Input::of_image(camera, Ok(convert::image(message))));
        raw.chain(decoded).try_fold(false, |_, image| pipeline.take(image.arrived_at(now)))
    }

    pub fn next_request(&mut self) -> Option<Request> {
        take(&mut self.resets).map(Request::Reset).or_else(|| {
            let PoseStamped { header, pose } = take(&mut self.poses)?;
            let Point { x, y, z } = pose.position;
            Some(Request::SetPose {
                frame: header.frame_id,
                pose: convert::plain_transform([x, y, z], pose.orientation),
            })
        })
    }

    /// Tells the pipeline who publishes each camera's topics. r2r has no QoS events, so a mismatch shows only here.
    pub fn query_graph(&self, ros: &r2r::Node, pipeline: &mut Pipeline) -> Result<()> {
        let publishers = |topic: &str| {
            let found = ros.get_publishers_info_by_topic(topic, false)?;
            let best_effort = found.iter().all(|found| found.qos_profile.reliability == ReliabilityPolicy::BestEffort);
            r2r::Result::Ok(match found.len() {
                0 => Publishers::None,
                _ if self.reliable && best_effort => Publishers::Unreliable,
                _ => Publishers::Matched,
            })
        };
        for camera in 0..self.raw.len() + self.compressed.len() {
            let Topics { image, info } = pipeline.topics(camera);
            pipeline.on_publishers(camera, [publishers(image)?, publishers(info)?]);
        }
        Ok(())
    }
}

fn subscribe<T: r2r::WrappedTypesupport + 'static>(
    ros: &mut r2r::Node,
    topic: &str,
    qos: QosProfile,
) -> Result<Messages<T>> {
    Ok(ros.subscribe(topic, qos).with_context(|| format!("cannot subscribe to {topic}"))?.boxed_local())
}

fn take<T>(stream: &mut Messages<T>) -> Option<T> {
    stream.next().now_or_never().flatten()
}

fn by_camera<T>(streams: &mut [Messages<T>]) -> impl Iterator<Item = (usize, T)> {
    streams.iter_mut().enumerate().filter_map(|(camera, stream)| Some((camera, take(stream)?)))
}
