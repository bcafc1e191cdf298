//! What the tracker says about its IMU.

use nalgebra::Vector3;

/// Whether the IMU helps the pose, or why it is left out. It joins again by itself once the cause is gone.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum ImuCondition {
    /// Its samples agree with the images, and are fused.
    Fused,
    /// It is being held against the images, which takes about half a second.
    Starting,
    /// The rig has no [`Imu`](crate::Imu).
    Unplaced,
    /// It has given no sample near this frame set's stamp.
    Silent,
    /// Its accelerometer does not read in m/s², or leaves gravity out.
    AccelerometerUnit {
        /// The usual length of its readings, which should be 9.8.
        magnitude: f64,
    },
    /// Its gyro does not read in rad/s.
    GyroUnit {
        /// Its readings over the rotation that the images show.
        factor: f64,
    },
    /// Its gyro's axes are turned against its stated mount.
    Turned {
        /// From the stated axes to the true ones, as a rotation vector in the former, in radians.
        rotation: Vector3<f64>,
    },
    /// Its gyro's axes are left-handed: two are exchanged, or one has the wrong sign.
    Mirrored,
    /// Its gyro does not follow the rotation that the images show, for none of these reasons.
    GyroDisagrees,
    /// Its gyro does, but its accelerometer does not follow the motion.
    AccelerometerDisagrees,
}

impl ImuCondition {
    /// As `summary.json` and `/diagnostics` have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fused => "fused",
            Self::Starting => "starting",
            Self::Unplaced => "unplaced",
            Self::Silent => "silent",
            Self::AccelerometerUnit { .. } => "accelerometer_unit",
            Self::GyroUnit { .. } => "gyro_unit",
            Self::Turned { .. } => "turned",
            Self::Mirrored => "mirrored",
            Self::GyroDisagrees => "gyro_disagrees",
            Self::AccelerometerDisagrees => "accelerometer_disagrees",
        }
    }
}

/// The IMU as of one frame set.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ImuStatus {
    /// Whether it helps the pose.
    pub condition: ImuCondition,
    /// Against gravity, as a unit vector in base axes. `None` unless it is fused and has agreed with the last frames.
    /// At speed it comes up to a second after the IMU is first fused, as the images must first show the acceleration.
    pub up: Option<Vector3<f64>>,
    /// Its stamp less the cameras' for the same instant, in seconds.
    pub time_offset_s: f64,
    /// What its gyro reads at rest, in rad/s and its own axes.
    pub gyro_bias: Vector3<f64>,
    /// What its accelerometer reads in free fall, in m/s² and its own axes.
    pub accel_bias: Vector3<f64>,
    /// How many times noisier than stated its gyro has proved.
    pub gyro_noise_factor: f64,
    /// The same for its accelerometer.
    pub accel_noise_factor: f64,
    /// What has been wrong with its samples since the tracker was made.
    pub counts: ImuCounts,
}

/// Counts of an IMU's samples.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ImuCounts {
    /// All that were pushed.
    pub received: u64,
    /// Those dropped, as they held a number that is not finite or that no sensor reads.
    pub bad: u64,
    /// Those dropped, as they had the stamp of another.
    pub repeated: u64,
    /// Those that came after a frame set that needed them, or far out of order.
    pub late: u64,
    /// Those in which the gyro stayed at the end of its range.
    pub gyro_clipped: u64,
    /// Those in which the accelerometer did.
    pub accel_clipped: u64,
    /// Times that samples were missing, and then went on.
    pub gaps: u64,
}
