//! The r2r layer. One thread waits for messages, tracks and publishes, so an image crosses no thread of ours.

mod convert;
mod inbox;
mod inputs;
mod logging;
mod memory;
mod outputs;
mod parameters;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use inputs::{Inputs, Request};
use outputs::Outputs;
use parameters::ParameterServices;
use tokio::signal::unix::{SignalKind, signal};
use tracing::info;

use super::arguments::Arguments;
use super::diagnostics::{self, Timing};
use super::frames::Frames;
use super::middleware;
use super::pacing::Pacing;
use super::rising_stamps::RisingStamps;
use crate::pipeline::live::{Level, TICK};
use crate::pipeline::params::{Loaded, NODE_NAME, Params};
use crate::warning::{Code, Warning};
use crate::{ImuStatus, Pipeline};

const DIAGNOSTICS_PERIOD: Duration = Duration::from_secs(1);

/// Runs the node until SIGINT or SIGTERM.
pub(super) fn run(arguments: &Arguments, loaded: Loaded) -> Result<()> {
    memory::keep_image_buffers();
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let mut ros = r2r::Node::create(create_context()?, NODE_NAME, "").context("cannot create the ROS node")?;
        logging::start(&mut ros, loaded.params.verbosity, arguments.logs_to_rosout)?;
        let mut node = Node::new(ros, arguments, loaded)?;
        tokio::select! {
            failure = node.serve() => return failure,
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        info!("stopping");
        Ok(())
    })
}

/// r2r panics on arguments that rcl refuses, such as a parameter file with a mixed list in another node's section.
fn create_context() -> Result<r2r::Context> {
    let hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(|_| {}));
    let created = std::panic::catch_unwind(r2r::Context::create);
    std::panic::set_hook(hook);
    let refusal = |panic: Box<dyn std::any::Any + Send>| {
        anyhow!("ROS cannot start: {}", panic.downcast_ref::<String>().map_or("check the arguments", String::as_str))
    };
    created.map_err(refusal)?.context("ROS cannot start")
}

struct Node {
    params: Params,
    pipeline: Pipeline,
    inputs: Inputs,
    outputs: Outputs,
    parameter_services: ParameterServices,
    frames: Frames,
    timing: Timing,
    /// As of the last frame set.
    imu: Option<ImuStatus>,
    imu_odometry_pacing: Pacing,
    imu_odometry_stamps: RisingStamps,
    /// How often the pose has restarted at the identity.
    resets: u64,
    started: Instant,
    /// When the health was last checked.
    checked: Duration,
    /// When `/diagnostics` is next due, and its last level.
    reported: (Duration, Level),
    /// Last, since it must outlive the messages that it lent.
    ros: r2r::Node,
}

impl Node {
    fn new(mut ros: r2r::Node, arguments: &Arguments, loaded: Loaded) -> Result<Self> {
        let params = loaded.params.clone();
        let parameter_services = ParameterServices::new(&mut ros, &params)?;
        if params.use_sim_time {
            ros.get_time_source().enable_sim_time(&mut ros)?;
        }
        let pipeline = Pipeline::of_topics(inputs::topics(arguments, &params), loaded)?;
        let (outputs, inputs) =
            (Outputs::new(&mut ros, params.fuses_imu())?, Inputs::new(&mut ros, arguments, &params)?);
        info!(
            "rigodom {} tracks {} cameras on the {}. It gives odometry only: no map is built",
            env!("CARGO_PKG_VERSION"),
            params.num_cameras,
            diagnostics::backend_name(&pipeline).to_uppercase()
        );
        Ok(Self {
            params,
            pipeline,
            inputs,
            outputs,
            parameter_services,
            frames: Frames::default(),
            timing: Timing::default(),
            imu: None,
            imu_odometry_pacing: Pacing::default(),
            imu_odometry_stamps: RisingStamps::default(),
            resets: 0,
            started: Instant::now(),
            checked: Duration::ZERO,
            reported: (Duration::ZERO, Level::Warn),
            ros,
        })
    }

    /// The time since the start. The pipeline hears of each reading, and so notices when the node has stood still.
    fn now(&mut self) -> Duration {
        let now = self.started.elapsed();
        self.pipeline.keep_time(now);
        now
    }

    /// Returns only when the tracker or the middleware has failed.
    async fn serve(&mut self) -> Result<()> {
        loop {
            if !self.pipeline.has_work() {
                self.receive(self.pipeline.max_idle())?;
            }
            let begun = Instant::now();
            let stepped = self.step()?;
            self.report(stepped)?;
            if stepped {
                self.catch_up(begun.elapsed())?;
            }
            tokio::task::yield_now().await;
        }
    }

    /// Takes what came during a step, to see how far behind the tracker is.
    ///
    /// It stops after as long as the step took. Otherwise a slow decoder would spend all time on skipped images.
    fn catch_up(&mut self, step_time: Duration) -> Result<()> {
        let begun = Instant::now();
        for _ in 0..inputs::depth(&self.params) {
            if !self.receive(Duration::ZERO)? || begun.elapsed() > step_time {
                break;
            }
        }
        Ok(())
    }

    /// Takes all samples of the IMU that have come, and at most one image of each camera. Returns whether there was one.
    fn receive(&mut self, timeout: Duration) -> Result<bool> {
        let mut sample_ns = self.spin(if self.inputs.holds_images() { Duration::ZERO } else { timeout })?;
        // The bound lets the images through a flood of samples.
        let mut samples_left = inputs::imu_depth(&self.params);
        while let Some(stamp_ns) = sample_ns {
            self.publish_imu_odometry(stamp_ns)?;
            samples_left -= 1;
            sample_ns = if samples_left > 0 { self.spin(Duration::ZERO)? } else { None };
        }
        Ok(self.inputs.feed_images(&mut self.pipeline)?)
    }

    /// Fetches at most one message of each topic. Returns the stamp of the IMU's sample, if one was among them.
    fn spin(&mut self, timeout: Duration) -> Result<Option<i64>> {
        self.ros.spin_once(timeout);
        let now = self.now();
        let sample_ns = self.inputs.feed(&mut self.pipeline, now)?;
        self.parameter_services.answer();
        while let Some(request) = self.inputs.next_request() {
            match request {
                Request::Reset(request) => {
                    self.pipeline.reset();
                    (self.frames, self.resets) = (Frames::default(), self.resets + 1);
                    let message = "tracking restarts at the identity".to_owned();
                    info!("reset: {message}");
                    if let Err(error) =
                        request.respond(r2r::std_srvs::srv::Trigger::Response { success: true, message })
                    {
                        self.warn(Code::ResetUnanswered, format!("the caller of reset could not be answered: {error}"));
                    }
                }
                Request::SetPose { frame, pose } => {
                    if let Err(problem) = self.frames.place_base(&self.params, &frame, &pose) {
                        self.warn(Code::PoseIgnored, format!("a pose on set_slam_pose is ignored: {problem}"));
                    }
                }
            }
        }
        Ok(sample_ns)
    }

    /// Carries the pose forward to the sample that was just taken.
    fn publish_imu_odometry(&mut self, sample_ns: i64) -> Result<()> {
        let Self { params, pipeline, outputs, imu_odometry_pacing, imu_odometry_stamps, .. } = self;
        if !outputs.is_imu_odometry_wanted()? || !imu_odometry_pacing.is_due(sample_ns) {
            return Ok(());
        }
        let begun = Instant::now();
        if let Some(ahead) = pipeline.imu_motion(sample_ns).filter(|it| imu_odometry_stamps.admit(it.stamp_ns)) {
            let stamp_ns = if params.override_publishing_stamp { outputs.clock_ns()? } else { ahead.stamp_ns };
            outputs.publish_imu_odometry(stamp_ns, [&params.odom_frame, pipeline.base_frame()], &ahead.motion)?;
        }
        imu_odometry_pacing.add(sample_ns, begun.elapsed());
        Ok(())
    }

    fn warn(&mut self, code: Code, message: String) {
        self.pipeline.findings_mut().add_event(Warning::new(code, message), self.started.elapsed());
    }

    /// Tracks and publishes one frame set. Returns whether there was one.
    fn step(&mut self) -> Result<bool> {
        let now = self.now();
        let Self { params, pipeline, outputs, frames, timing, imu, resets, started, .. } = self;
        pipeline.calibrate()?;
        pipeline.shed_load();
        let base_frame = pipeline.base_frame().to_owned();
        let (begun, mut published) = (Instant::now(), Ok((0, now)));
        let step = pipeline.step(|estimate| {
            timing.add(begun.elapsed());
            published = (|| {
                let stamp_ns = if params.override_publishing_stamp { outputs.clock_ns()? } else { estimate.stamp_ns };
                if let Some(motion) = &estimate.motion {
                    let links = frames.links(params, &base_frame, motion.odom_from_base);
                    outputs.publish_motion(stamp_ns, [&params.odom_frame, &base_frame], motion, &links)?;
                }
                anyhow::Ok((stamp_ns, started.elapsed()))
            })();
        })?;
        let (Some(step), (stamp_ns, published)) = (step, published?) else { return Ok(false) };

        let entries = diagnostics::of_set(&step.estimate, published.saturating_sub(step.arrived()), timing, *resets);
        outputs.publish_status(stamp_ns, &pipeline.health(now), entries)?;
        if let Some(motion) = &step.estimate.motion {
            frames.record(params, pipeline.epoch(), stamp_ns, motion.odom_from_base);
            outputs.publish_path(stamp_ns, &params.odom_frame, frames)?;
        }
        imu.clone_from(&step.estimate.imu);
        imu.iter().try_for_each(|imu| outputs.publish_gravity(stamp_ns, &base_frame, imu))?;
        if let Some(odometry) = pipeline.odometry() {
            outputs.publish_observations(stamp_ns, &params.odom_frame, odometry)?;
            outputs.publish_debug_image(stamp_ns, &base_frame, || crate::vis::debug_image(&step, odometry))?;
        }
        Ok(true)
    }

    /// Publishes `/diagnostics` once a second, and at once when the level changes.
    fn report(&mut self, stepped: bool) -> Result<()> {
        let (now, (due, level)) = (self.now(), self.reported);
        if !stepped && now < due.min(self.checked + TICK) {
            return Ok(());
        }
        self.checked = now;
        if now >= due {
            self.inputs.query_graph(&self.ros, &self.params, &mut self.pipeline)?;
            self.pipeline.on_middleware(middleware::advice_on_loss(self.params.image_transport));
        }
        let health = self.pipeline.health(now);
        if now >= due || health.level() != level {
            let next = if now >= due { (due + DIAGNOSTICS_PERIOD).max(now + TICK) } else { due };
            self.reported = (next, health.level());
            let mut entries = diagnostics::of_node(&self.pipeline, &health, &self.timing);
            if self.params.fuses_imu() {
                entries.extend(diagnostics::of_imu(self.imu.as_ref()));
            }
            self.outputs.publish_diagnostics(&health, entries)?;
        }
        Ok(())
    }
}
