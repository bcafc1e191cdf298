# One stereo pair and an IMU, as PX4's external vision through MAVROS. See docs/px4.md. It has not been flown.
/**:
  ros__parameters:
    num_cameras: 2
    rectified_images: true
    # For a RealSense, as some versions of its driver name the left frame in both CameraInfo messages:
    # camera_optical_frames: [camera_infra1_optical_frame, camera_infra2_optical_frame]

    # PX4 takes odom's z for the vertical.
    tracking_mode: 1
    align_odom_to_gravity: true

    # MAVROS has the transforms to PX4's axes, odom_ned and base_link_frd, under these names.
    # TF must link base_link to the cameras and the IMU.
    odom_frame: odom
    base_frame: base_link
    publish_map_to_odom_tf: false

    # PX4 takes every pose as measured. So bridge a short loss, and leave a longer one to its failsafe.
    max_inertial_coast_s: 1.0
    max_coast_s: 0.1

    # A longer gap between frame sets is logged. This suits 30 Hz and faster.
    image_jitter_threshold_ms: 50.0
