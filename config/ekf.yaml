# robot_localization: fuses wheel odometry with rigodom's twist, and publishes odom -> base_link.
#   ros2 run robot_localization ekf_node --ros-args --params-file ekf.yaml
# Give rigodom publish_odom_to_base_tf: false, so that the transform has one publisher.
ekf_filter_node:
  ros__parameters:
    frequency: 30.0
    two_d_mode: true
    publish_tf: true
    odom_frame: odom
    base_link_frame: base_link
    world_frame: odom

    # The rows are position, orientation, linear velocity, angular velocity and linear acceleration.

    # The wheels: forward speed, the zero sideways speed of a differential drive, and the turn rate.
    odom0: wheel/odometry
    odom0_config: [false, false, false,
                   false, false, false,
                   true,  true,  false,
                   false, false, true,
                   false, false, false]

    # rigodom's twist, whose covariance describes one frame. Do not fuse the pose with `differential`:
    # that sums two accumulated covariances, and trusts the camera less the further the robot goes.
    odom1: visual_slam/tracking/odometry
    odom1_config: [false, false, false,
                   false, false, false,
                   true,  true,  false,
                   false, false, true,
                   false, false, false]
    odom1_queue_size: 10
