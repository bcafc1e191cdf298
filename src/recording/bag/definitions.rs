//! The message definitions that an MCAP file carries, for viewers that have no ROS.

/// The fields of each type that is written.
const DEFINITIONS: &[(&str, &str)] = &[
    ("builtin_interfaces/Time", "int32 sec,uint32 nanosec"),
    ("std_msgs/Header", "builtin_interfaces/Time stamp,string frame_id"),
    (
        "sensor_msgs/Image",
        "std_msgs/Header header,uint32 height,uint32 width,string encoding,uint8 is_bigendian,uint32 step,uint8[] data",
    ),
    ("sensor_msgs/CompressedImage", "std_msgs/Header header,string format,uint8[] data"),
    ("sensor_msgs/PointField", "string name,uint32 offset,uint8 datatype,uint32 count"),
    (
        "sensor_msgs/PointCloud2",
        "std_msgs/Header header,uint32 height,uint32 width,sensor_msgs/PointField[] fields,bool is_bigendian,\
         uint32 point_step,uint32 row_step,uint8[] data,bool is_dense",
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
    (
        "sensor_msgs/Imu",
        "std_msgs/Header header,geometry_msgs/Quaternion orientation,float64[9] orientation_covariance,\
         geometry_msgs/Vector3 angular_velocity,float64[9] angular_velocity_covariance,\
         geometry_msgs/Vector3 linear_acceleration,float64[9] linear_acceleration_covariance",
    ),
    ("geometry_msgs/Transform", "geometry_msgs/Vector3 translation,geometry_msgs/Quaternion rotation"),
    (
        "geometry_msgs/TransformStamped",
        "std_msgs/Header header,string child_frame_id,geometry_msgs/Transform transform",
    ),
    ("tf2_msgs/TFMessage", "geometry_msgs/TransformStamped[] transforms"),
    ("geometry_msgs/Pose", "geometry_msgs/Point position,geometry_msgs/Quaternion orientation"),
    ("geometry_msgs/PoseStamped", "std_msgs/Header header,geometry_msgs/Pose pose"),
    ("nav_msgs/Path", "std_msgs/Header header,geometry_msgs/PoseStamped[] poses"),
    ("geometry_msgs/PoseWithCovariance", "geometry_msgs/Pose pose,float64[36] covariance"),
    ("geometry_msgs/Twist", "geometry_msgs/Vector3 linear,geometry_msgs/Vector3 angular"),
    ("geometry_msgs/TwistWithCovariance", "geometry_msgs/Twist twist,float64[36] covariance"),
    (
        "nav_msgs/Odometry",
        "std_msgs/Header header,string child_frame_id,geometry_msgs/PoseWithCovariance pose,\
         geometry_msgs/TwistWithCovariance twist",
    ),
];

/// A type's fields, then those of each type that it uses, in MCAP's `ros2msg` form.
pub fn definition(kind: &str) -> String {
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
