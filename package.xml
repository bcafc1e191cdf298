<?xml version="1.0"?>
<package format="3">
  <name>rigodom</name>
  <version>0.1.0</version>
  <description>Multi-camera stereo visual odometry on the GPU or the CPU</description>
  <maintainer email="rigodom@example.org">The rigodom developers</maintainer>
  <license>Apache-2.0</license>

  <!-- Rust comes from rustup: the distributions' packages are too old. -->
  <buildtool_depend>ament_cmake</buildtool_depend>
  <build_depend>libclang-dev</build_depend>

  <depend>rcl</depend>
  <depend>rcl_action</depend>
  <depend>rmw_implementation</depend>

  <depend>diagnostic_msgs</depend>
  <depend>geometry_msgs</depend>
  <depend>nav_msgs</depend>
  <depend>rosgraph_msgs</depend>
  <depend>sensor_msgs</depend>
  <depend>std_msgs</depend>
  <depend>std_srvs</depend>
  <depend>tf2_msgs</depend>

  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2bag</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosbag2_storage_mcap</exec_depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
