# The two infrared cameras and the IMU of a RealSense D435i or D455. docs/ros.md lists every parameter.
#
# The driver publishes `imu` only with both sensors on and a unite_imu_method. 2 interpolates the accelerometer.
# Turn the projector off: its dots move with the camera, and look like standing still.
#   ros2 launch realsense2_camera rs_launch.py enable_infra1:=true enable_infra2:=true \
#     enable_gyro:=true enable_accel:=true gyro_fps:=200 unite_imu_method:=2
#   ros2 param set /camera/camera depth_module.emitter_enabled 0
#   ros2 launch rigodom realsense_imu.launch.py
/**:
  ros__parameters:
    num_cameras: 2
    rectified_images: true

    # Some versions of the driver name the left frame in both CameraInfo messages.
    camera_optical_frames: [camera_infra1_optical_frame, camera_infra2_optical_frame]

    # The samples name camera_imu_optical_frame, which the driver's TF places. Their noise and time offset are learnt.
    tracking_mode: 1
    # The driver offers them as best effort, which a reliable subscription would not match.
    imu_qos: SENSOR_DATA

    # The driver's own root frame. On a robot whose TF holds the camera, make it base_link.
    base_frame: camera_link
    odom_frame: odom
    # odom's z points up, however the camera is held at the start. The first pose waits about a second for that.
    align_odom_to_gravity: true

    # map -> odom belongs to AMCL or a SLAM node.
    publish_map_to_odom_tf: false

    # A longer gap between frame sets is logged. This suits 30 Hz and faster.
    image_jitter_threshold_ms: 50.0
