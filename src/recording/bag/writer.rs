//! Writes a rig's images, calibration and true motion as an MCAP bag, under the node's topic names.

use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use nalgebra::{Isometry3, Vector6};
use serde::Serialize;
use serde_json::json;

use crate::image::Shot;
use crate::messages::{CameraInfo, Header, RawImage, Time, Transform, TransformStamped, cdr};
use crate::{Distortion, Rig};

const FILE_NAME: &str = "simulated_0.mcap";
const BASE_FRAME: &str = "base_link";

/// The fields of each type that is written, for viewers that have no ROS.
const DEFINITIONS: &[(&str, &str)] = &[
    ("builtin_interfaces/Time", "int32 sec,uint32 nanosec"),
    ("std_msgs/Header", "builtin_interfaces/Time stamp,string frame_id"),
    (
        "sensor_msgs/Image",
        "std_msgs/Header header,uint32 height,uint32 width,string encoding,uint8 is_bigendian,uint32 step,uint8[] data",
    ),
    ("sensor_msgs/RegionOfInterest", "uint32 x_offset,uint32 y_offset,uint32 height,uint32 width,bool do_rectify"),
    (
        "sensor_msgs/CameraInfo",
        "std_msgs/Header header,uint32 height,uint32 width,string distortion_model,float64[] d,float64[9] k,\
         float64[9] r,float64[12] p,uint32 binning_x,uint32 binning_y,sensor_msgs/RegionOfInterest roi",
    ),
    ("geometry_msgs/Point", "float64 x,float64 y,float64 z"),
    ("geometry_msgs/Vector3", "float64 x,float64 y,float64 z"),
    ("geometry_msgs/Quaternion", "float64 x,float64 y,float64 z,float64 w"),
    ("geometry_msgs/Transform", "geometry_msgs/Vector3 translation,geometry_msgs/Quaternion rotation"),
    (
        "geometry_msgs/TransformStamped",
        "std_msgs/Header header,string child_frame_id,geometry_msgs/Transform transform",
    ),
    ("tf2_msgs/TFMessage", "geometry_msgs/TransformStamped[] transforms"),
    ("geometry_msgs/Pose", "geometry_msgs/Point position,geometry_msgs/Quaternion orientation"),
    ("geometry_msgs/PoseWithCovariance", "geometry_msgs/Pose pose,float64[36] covariance"),
    ("geometry_msgs/Twist", "geometry_msgs/Vector3 linear,geometry_msgs/Vector3 angular"),
    ("geometry_msgs/TwistWithCovariance", "geometry_msgs/Twist twist,float64[36] covariance"),
    (
        "nav_msgs/Odometry",
        "std_msgs/Header header,string child_frame_id,geometry_msgs/PoseWithCovariance pose,\
         geometry_msgs/TwistWithCovariance twist",
    ),
];

/// `nav_msgs/Odometry`.
#[derive(Serialize)]
struct Odometry {
    header: Header,
    child_frame_id: String,
    pose: Transform,
    pose_covariance: [[f64; 6]; 6],
    twist: [f64; 6],
    twist_covariance: [[f64; 6]; 6],
}

struct Topic {
    channel: u16,
    kind: String,
    messages: u64,
}

/// Writes a bag folder.
pub struct Writer {
    folder: PathBuf,
    rig: Rig,
    mcap: mcap::Writer<BufWriter<File>>,
    topics: BTreeMap<String, Topic>,
    span_ns: Option<[i64; 2]>,
}

impl Writer {
    pub fn create(folder: &Path, rig: &Rig) -> Result<Self> {
        // Sensor noise does not compress.
        let options = mcap::WriteOptions::new().profile("ros2").compression(None);
        let mcap = options.create(BufWriter::new(File::create(folder.join(FILE_NAME))?))?;
        Ok(Self { folder: folder.into(), rig: rig.clone(), mcap, topics: BTreeMap::new(), span_ns: None })
    }

    /// Adds one frame set of grey images, and the truth at its stamp.
    pub fn add(
        &mut self,
        stamp_ns: i64,
        world_from_base: &Isometry3<f64>,
        twist: &Vector6<f64>,
        shots: &[Shot],
    ) -> Result<()> {
        if self.span_ns.is_none() {
            let mounts = self.rig.cameras().iter().map(|camera| TransformStamped {
                header: header(stamp_ns, BASE_FRAME),
                child_frame_id: camera.name.clone(),
                transform: camera.base_from_camera.into(),
            });
            self.write("/tf_static", "tf2_msgs/TFMessage", stamp_ns, &mounts.collect::<Vec<_>>())?;
        }
        for shot in shots {
            let info = camera_info(&self.rig, shot.camera, stamp_ns)?;
            self.write(
                &format!("/visual_slam/camera_info_{}", shot.camera),
                "sensor_msgs/CameraInfo",
                stamp_ns,
                &info,
            )?;
        }
        for Shot { camera, content, .. } in shots {
            let image = RawImage {
                header: header(stamp_ns, &self.rig.cameras()[*camera].name),
                height: content.height as u32,
                width: content.width as u32,
                encoding: "mono8".into(),
                is_bigendian: 0,
                step: content.stride as u32,
                data: &content.data[..],
            };
            self.write(&format!("/visual_slam/image_{camera}"), "sensor_msgs/Image", stamp_ns, &image)?;
        }
        let truth = Odometry {
            header: header(stamp_ns, "world"),
            child_frame_id: BASE_FRAME.into(),
            pose: (*world_from_base).into(),
            pose_covariance: Default::default(),
            twist: (*twist).into(),
            twist_covariance: Default::default(),
        };
        self.write("/ground_truth", "nav_msgs/Odometry", stamp_ns, &truth)
    }

    fn write(&mut self, name: &str, kind: &str, stamp_ns: i64, message: &impl Serialize) -> Result<()> {
        let topic = match self.topics.entry(name.into()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let full_kind = kind.replace('/', "/msg/");
                let schema = self.mcap.add_schema(&full_kind, "ros2msg", definition(kind).as_bytes())?;
                let metadata = [("offered_qos_profiles".into(), qos(name))].into();
                new.insert(Topic {
                    channel: self.mcap.add_channel(schema, name, "cdr", &metadata)?,
                    kind: full_kind,
                    messages: 0,
                })
            }
        };
        topic.messages += 1;
        self.span_ns.get_or_insert([stamp_ns; 2])[1] = stamp_ns;
        let time = stamp_ns as u64;
        let header =
            mcap::records::MessageHeader { channel_id: topic.channel, sequence: 0, log_time: time, publish_time: time };
        Ok(self.mcap.write_to_known_channel(&header, &cdr::encode(message)?)?)
    }

    /// Closes the file and writes `metadata.yaml`, in version 5, which Humble and all later releases read.
    pub fn finish(mut self) -> Result<()> {
        self.mcap.finish()?;
        self.mcap.into_inner().flush()?;
        let [first_ns, last_ns] = self.span_ns.unwrap_or_default();
        let (start, duration) =
            (json!({"nanoseconds_since_epoch": first_ns}), json!({"nanoseconds": last_ns - first_ns}));
        let count: u64 = self.topics.values().map(|topic| topic.messages).sum();
        let topics = self.topics.iter().map(|(name, topic)| {
            let metadata = json!({"name": name, "type": topic.kind, "serialization_format": "cdr", "offered_qos_profiles": qos(name)});
            json!({"topic_metadata": metadata, "message_count": topic.messages})
        });
        let metadata = json!({"rosbag2_bagfile_information": {
            "version": 5,
            "storage_identifier": "mcap",
            "starting_time": start,
            "duration": duration,
            "message_count": count,
            "topics_with_message_count": topics.collect::<Vec<_>>(),
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [FILE_NAME],
            "files": [{"path": FILE_NAME, "starting_time": start, "duration": duration, "message_count": count}],
        }});
        Ok(std::fs::write(self.folder.join("metadata.yaml"), serde_saphyr::to_string(&metadata)?)?)
    }
}

fn header(stamp_ns: i64, frame: &str) -> Header {
    Header { stamp: Time::from_ns(stamp_ns), frame_id: frame.into() }
}

fn camera_info(rig: &Rig, index: usize, stamp_ns: i64) -> Result<CameraInfo> {
    let camera = &rig.cameras()[index];
    let (model, d) = match *camera.lens.distortion() {
        Distortion::None => ("plumb_bob", vec![0.0; 5]),
        Distortion::RadialTangential { k: [k1, k2, k3, 0.0, 0.0, 0.0], p: [p1, p2] } => {
            ("plumb_bob", vec![k1, k2, p1, p2, k3])
        }
        Distortion::Equidistant { k } => ("equidistant", k.into()),
        ref other => bail!("CameraInfo cannot hold {other:?}"),
    };
    let ([fx, fy], [cx, cy]) = (camera.lens.focal(), camera.lens.centre());
    let left = rig.pairs().iter().find(|pair| pair.right == index).map(|pair| &rig.cameras()[pair.left]);
    let tx = left.map_or(0.0, |left| -fx * crate::rig::baseline_m(left, camera));
    Ok(CameraInfo {
        header: header(stamp_ns, &camera.name),
        height: camera.height as u32,
        width: camera.width as u32,
        distortion_model: model.into(),
        d,
        k: [fx, 0.0, cx, 0.0, fy, cy, 0.0, 0.0, 1.0],
        r: [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0],
        p: [fx, 0.0, cx, tx, 0.0, fy, cy, 0.0, 0.0, 0.0, 1.0, 0.0],
        ..CameraInfo::default()
    })
}

/// Reliable, and latched for static transforms.
fn qos(topic: &str) -> String {
    let durability = if topic == "/tf_static" { 1 } else { 2 };
    let never = "{sec: 9223372036, nsec: 854775807}";
    format!(
        "[{{history: 1, depth: 10, reliability: 1, durability: {durability}, deadline: {never}, lifespan: {never}, \
         liveliness: 1, liveliness_lease_duration: {never}, avoid_ros_namespace_conventions: false}}]"
    )
}

/// A type's fields, then those of each type that it uses, in MCAP's `ros2msg` form.
fn definition(kind: &str) -> String {
    let (mut text, mut kinds, mut done) = (String::new(), vec![kind], 0);
    while let Some((kind, fields)) = kinds.get(done).and_then(|kind| DEFINITIONS.iter().find(|known| known.0 == *kind))
    {
        if done > 0 {
            text += &format!("{}\nMSG: {kind}\n", "=".repeat(80));
        }
        text += &(fields.replace(',', "\n") + "\n");
        for used in fields.split([',', ' ', '[']).filter(|word| word.contains('/')) {
            if !kinds.contains(&used) {
                kinds.push(used);
            }
        }
        done += 1;
    }
    text
}
