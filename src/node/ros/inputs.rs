//! The subscriptions and the service.
//!
//! r2r drops a message when its stream holds ten. Every stream is emptied after every spin, so none ever does.
//! What has not been fetched waits in the middleware, up to the depth of its QoS.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use r2r::geometry_msgs::msg::{Point, PoseStamped};
use r2r::qos::ReliabilityPolicy;
use r2r::sensor_msgs::msg::{CameraInfo, CompressedImage, Image, Imu};
use r2r::std_srvs::srv::Trigger;
use r2r::tf2_msgs::msg::TFMessage;
use r2r::{NativeMsg, QosProfile, ServiceRequest};
use rayon::prelude::*;

use super::convert;
use super::inbox::{Inbox, Messages, take};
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
/// A second of the fastest usual IMU, whose samples queue while a frame set is tracked.
const IMU_DEPTH: usize = 1000;
const IMU_TOPIC: &str = "visual_slam/imu";

/// What a user asks of the running node.
pub(super) enum Request {
    Reset(ServiceRequest<Trigger::Service>),
    SetPose { frame: String, pose: Transform },
}

pub(super) struct Inputs {
    /// One of these two has an inbox for each camera, and the other is empty.
    raw: Vec<Inbox<NativeMsg<Image>>>,
    compressed: Vec<Inbox<CompressedImage>>,
    /// With its topic's full name. `None` unless it is fused.
    imu: Option<(String, Messages<Imu>)>,
    /// Two for each camera: one for a publisher that repeats the message, and one for a latched one.
    infos: Vec<(usize, Messages<CameraInfo>)>,
    transforms: [Messages<TFMessage>; 2],
    poses: Messages<PoseStamped>,
    resets: Messages<ServiceRequest<Trigger::Service>>,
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

/// The same for the IMU's samples.
pub(super) fn imu_depth(params: &Params) -> usize {
    if params.imu_qos_depth == 0 { IMU_DEPTH } else { params.imu_qos_depth }
}

fn profile(qos: Qos, depth: usize) -> QosProfile {
    let profile = match qos {
        Qos::SensorData => QosProfile::sensor_data(),
        Qos::Default => QosProfile::default(),
        Qos::SystemDefault => QosProfile::system_default(),
    };
    profile.keep_last(depth)
}

impl Inputs {
    pub fn new(ros: &mut r2r::Node, arguments: &Arguments, params: &Params) -> Result<Self> {
        let sensor = profile(params.image_qos, depth(params));
        let latched = |depth| QosProfile::default().transient_local().keep_last(depth);
        let mut inputs = Self {
            raw: Vec::new(),
            compressed: Vec::new(),
            imu: None,
            infos: Vec::new(),
            transforms: [
                subscribe(ros, "/tf_static", latched(TF_DEPTH))?,
                subscribe(ros, "/tf", QosProfile::default().keep_last(TF_DEPTH))?,
            ],
            poses: subscribe(ros, "visual_slam/set_slam_pose", QosProfile::default())?,
            resets: ros
                .create_service("visual_slam/reset", QosProfile::services_default().keep_last(SERVICE_DEPTH))?
                .boxed_local(),
        };
        for camera in 0..params.num_cameras {
            let [image, info] = names(arguments, params, camera);
            for qos in [latched(1), sensor.clone()] {
                inputs.infos.push((camera, subscribe(ros, &info, qos)?));
            }
            match params.image_transport {
                Transport::Raw => {
                    let images = ros.subscribe_native(&image, sensor.clone())?.boxed_local();
                    inputs.raw.push(Inbox::new(images, depth(params)));
                }
                Transport::Compressed => {
                    inputs.compressed.push(Inbox::new(subscribe(ros, &image, sensor.clone())?, depth(params)));
                }
            }
        }
        if params.fuses_imu() {
            let samples = subscribe(ros, IMU_TOPIC, profile(params.imu_qos, imu_depth(params)))?;
            inputs.imu = Some((arguments.resolve(IMU_TOPIC), samples));
        }
        Ok(inputs)
    }

    /// Hands the pipeline what the last spin has taken, but for the images. Returns the stamp of the IMU's sample, if any.
    pub fn feed(&mut self, pipeline: &mut Pipeline, now: Duration) -> crate::Result<Option<i64>> {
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
        self.raw.iter_mut().for_each(|inbox| inbox.fill(now));
        self.compressed.iter_mut().for_each(|inbox| inbox.fill(now));
        let Some(message) = self.imu.as_mut().and_then(|(_, samples)| take(samples)) else { return Ok(None) };
        let (sample, frame) = convert::imu(message);
        let stamp_ns = sample.stamp_ns;
        pipeline.take(Input::of_imu(sample, frame))?;
        Ok(Some(stamp_ns))
    }

    pub fn holds_images(&self) -> bool {
        !(self.raw.iter().all(Inbox::is_empty) && self.compressed.iter().all(Inbox::is_empty))
    }

    /// Hands the pipeline each camera's oldest image. Returns whether there was any.
    pub fn feed_images(&mut self, pipeline: &mut Pipeline) -> crate::Result<bool> {
        let compressed: Vec<_> = by_camera(&mut self.compressed).collect();
        let decode =
            |(camera, (at, message))| Input::of_image(camera, convert::compressed(message).decode()).arrived_at(at);
        // Even an empty job would start rayon's threads, which raw images have no use for.
        let decoded: Vec<_> =
            if compressed.is_empty() { Vec::new() } else { compressed.into_par_iter().map(decode).collect() };
        let raw = by_camera(&mut self.raw)
            .map(|(camera, (at, message))| Input::of_image(camera, Ok(convert::image(message))).arrived_at(at));
        raw.chain(decoded).try_fold(false, |_, image| pipeline.take(image))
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

    /// Tells the pipeline who publishes each sensor's topics. r2r has no QoS events, so a mismatch shows only here.
    pub fn query_graph(&self, ros: &r2r::Node, params: &Params, pipeline: &mut Pipeline) -> Result<()> {
        let publishers = |topic: &str, qos: Qos| {
            let found = ros.get_publishers_info_by_topic(topic, false)?;
            let best_effort = found.iter().all(|found| found.qos_profile.reliability == ReliabilityPolicy::BestEffort);
            r2r::Result::Ok(match found.len() {
                0 => Publishers::None,
                _ if qos == Qos::Default && best_effort => Publishers::Unreliable,
                _ => Publishers::Matched,
            })
        };
        for camera in 0..self.raw.len() + self.compressed.len() {
            let Topics { image, info } = pipeline.topics(camera);
            pipeline.on_publishers(camera, [publishers(image, params.image_qos)?, publishers(info, params.image_qos)?]);
        }
        if let Some((topic, _)) = &self.imu {
            let could_be_reliable =
                params.imu_qos != Qos::Default && publishers(topic, Qos::Default)? == Publishers::Matched;
            pipeline.on_imu_publishers(topic, publishers(topic, params.imu_qos)?, could_be_reliable);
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

fn by_camera<T>(inboxes: &mut [Inbox<T>]) -> impl Iterator<Item = (usize, (Duration, T))> {
    inboxes.iter_mut().enumerate().filter_map(|(camera, inbox)| Some((camera, inbox.pop()?)))
}
