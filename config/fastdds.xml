<?xml version="1.0" encoding="UTF-8"?>
<!--
  Fast DDS profile for large images between processes on one host.

      export FASTRTPS_DEFAULT_PROFILES_FILE=$(ros2 pkg prefix rigodom)/share/rigodom/config/fastdds.xml

  Set it for the PUBLISHER (camera driver, bag player): a message is written into the publisher's
  shared-memory segment. The default segment, 512 KiB, is smaller than one image, so an image's
  fragments overwrite each other before the subscriber has read them. The node needs it only to publish
  debug_image, or in place of another profile.

  segment_size must hold a few frame sets of one process. These 128 MiB hold 24 sets of six
  1280x720 mono8 images, or 3 sets of six 1920x1200 rgb8 images. Every participant with this profile
  takes that much of /dev/shm. Docker gives a container only 64 MB unless its shm-size is raised
  or it shares the host's IPC. maxMessageSize must not exceed segment_size.

  UDP is left to the built-in transports, which ROS replaces to honour ROS_LOCALHOST_ONLY. It would
  keep a UDP transport that was listed here, open on every interface. docs/middleware.md has more.
-->
<dds xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>rigodom_large_shm</transport_id>
        <type>SHM</type>
        <maxMessageSize>4194304</maxMessageSize>
        <segment_size>134217728</segment_size>
        <port_queue_capacity>4096</port_queue_capacity>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="rigodom_large_images" is_default_profile="true">
      <rtps>
        <userTransports>
          <transport_id>rigodom_large_shm</transport_id>
        </userTransports>
        <useBuiltinTransports>true</useBuiltinTransports>
      </rtps>
    </participant>
  </profiles>
</dds>
