//! Tests of what follows a fault: with a front end that fails on cue, and with real faults on a GPU.

use std::time::Duration;

use super::clip::START_S;
use super::decoder::{Decoder, Handshake};
use super::{Clip, leases};
use crate::cuda::injection::{Calls, Failure, Injection};
use crate::cuda::{Context, Memory};
use crate::frontend::work::{Batch, Layout, Shape};
use crate::frontend::{CpuFrontEnd, FrontEnd, GpuFrontEnd, Images, Meanwhile, Opener, PairSet, Side};
use crate::image::DeviceRows;
use crate::selftest::storage::{ImageStore, MemoryKind};
use crate::sim::{ImuSimulator, standard_path};
use crate::{
    Backend, Error, Estimate, FrameSet, Imu, ImuCondition, Odometry, OnGpuFault, Release, Result, Rig, Settings, State,
};

const FRAMES: usize = 14;

/// Works on the CPU until a number of calls have passed, and then fails.
struct Doomed(CpuFrontEnd, usize);

impl Doomed {
    fn next(&mut self) -> Result<&mut CpuFrontEnd> {
        self.1 = self.1.checked_sub(1).ok_or_else(|| Error::Gpu("doom".into()))?;
        Ok(&mut self.0)
    }
}

impl FrontEnd for Doomed {
    fn backend(&self) -> Backend {
        Backend::Gpu
    }

    fn accepts(&self, _: &DeviceRows) -> Result<()> {
        Ok(())
    }

    fn download(&mut self, rows: &DeviceRows, bytes: &mut Vec<u8>) -> Result<()> {
        self.next()?.download(rows, bytes)
    }

    fn load(&mut self, lefts: &Images) -> Result<()> {
        self.next()?.load(lefts)
    }

    fn detect(&mut self, pairs: PairSet, rights: &Images, batches: &mut [Batch]) -> Result<()> {
        self.next()?.detect(pairs, rights, batches)
    }

    fn align(&mut self, pairs: PairSet, side: Side, batches: &mut [Batch]) -> Result<()> {
        self.next()?.align(pairs, side, batches)
    }

    fn align_in_crops(&mut self, lefts: &Images, batches: &mut [Batch], meanwhile: Meanwhile) -> Result<()> {
        // As on a GPU, where a fault shows only in the wait.
        meanwhile();
        self.next()?.align_in_crops(lefts, batches, &mut || ())
    }

    fn describe(&mut self, pairs: PairSet, batches: &mut [Batch]) -> Result<()> {
        self.next()?.describe(pairs, batches)
    }

    fn release(&mut self) -> Result<Release> {
        self.next()?.release()
    }
}

fn doomed(clip: &Clip, on_gpu_fault: OnGpuFault, calls: usize) -> Odometry {
    doomed_with(clip.rig.clone(), &Settings { on_gpu_fault, ..Settings::default() }, calls)
}

fn doomed_with(rig: Rig, settings: &Settings, calls: usize) -> Odometry {
    let mut only_once = Some(calls);
    let opener = Opener::of_gpu(settings, move |shape, _| {
        let calls = only_once.take().ok_or_else(|| Error::Gpu("doom".into()))?;
        Ok(Box::new(Doomed(CpuFrontEnd::new(shape, 1), calls)))
    });
    Odometry::with_opener(rig, settings, opener).unwrap()
}

fn run(clip: &Clip, odometry: &mut Odometry) -> Result<Vec<Estimate>> {
    run_for(clip, odometry, FRAMES)
}

fn run_for(clip: &Clip, odometry: &mut Odometry, frames: usize) -> Result<Vec<Estimate>> {
    let step = |frame| {
        odometry.submit(0, Clip::stamp_ns(frame), clip.shots(frame)[0].content.view()?)?;
        odometry.step(&clip.set(frame).unwrap())
    };
    (0..frames).map(step).collect()
}

/// Every frame has a pose, at most one is predicted, and none is more than 5 mm off that of a run without the fault.
#[track_caller]
fn assert_survives(clip: &Clip, mut odometry: Odometry, clean: &[Estimate]) {
    let estimates = run(clip, &mut odometry).unwrap();
    assert_eq!(odometry.backend(), Backend::Cpu);
    assert!(estimates.iter().filter(|estimate| estimate.state != State::Tracking).count() <= 1);
    for (estimate, clean) in estimates.iter().zip(clean) {
        let [position, expected] =
            [estimate, clean].map(|estimate| estimate.motion.as_ref().unwrap().odom_from_base.translation.vector);
        assert!((position - expected).norm() < 0.005, "{position} against {expected}");
    }
}

fn clean_run() -> (Clip, Vec<Estimate>) {
    let clip = Clip::new(1, [320, 240], FRAMES).unwrap();
    let estimates = run(&clip, &mut doomed(&clip, OnGpuFault::Exit, usize::MAX)).unwrap();
    (clip, estimates)
}

#[test]
fn tracking_goes_on_after_a_fault_in_any_call() {
    let (clip, clean) = clean_run();
    // A fault in the second frame has no twist to coast on, so that frame's calls are left out.
    let calls_of = |frames| {
        let lasts = |&calls: &usize| run_for(&clip, &mut doomed(&clip, OnGpuFault::Exit, calls), frames).is_ok();
        (0..).find(lasts).unwrap()
    };
    for calls in (0..calls_of(1)).chain(calls_of(2)..calls_of(FRAMES)) {
        assert_survives(&clip, doomed(&clip, OnGpuFault::Cpu, calls), &clean);
    }
}

#[test]
fn the_imu_stays_fused_through_a_fault_in_any_call() {
    const FRAMES: usize = 40;
    let (clip, imu) = (Clip::new(1, [320, 240], FRAMES).unwrap(), Imu::new(Default::default()));
    let settings = Settings { fuse_imu: true, ..Settings::default() };
    let last_of = |calls| {
        let mut odometry = doomed_with(clip.rig.clone().with_imu(imu).unwrap(), &settings, calls);
        let samples = ImuSimulator::new(imu, -5_000_000, 5_000_000, 1)
            .samples_until(Clip::stamp_ns(FRAMES), |time_s| standard_path(START_S + time_s));
        samples.into_iter().for_each(|sample| odometry.push_imu(sample));
        let last = (0..FRAMES).map(|frame| odometry.step(&clip.set(frame).unwrap()).unwrap()).last().unwrap();
        assert_eq!(last.imu.unwrap().condition, ImuCondition::Fused);
        (odometry.backend(), last.motion.unwrap().odom_from_base.translation.vector)
    };
    let (_, expected) = last_of(usize::MAX);
    // The calls of some frames after the IMU has joined. Each frame makes one at least.
    for calls in FRAMES - 8..FRAMES {
        let (backend, position) = last_of(calls);
        assert!(backend == Backend::Cpu && (position - expected).norm() < 0.005, "{position} against {expected}");
    }
}

#[test]
fn with_exit_the_fault_is_returned_from_then_on() {
    let clip = Clip::new(1, [320, 240], FRAMES).unwrap();
    let mut odometry = doomed(&clip, OnGpuFault::Exit, 9);
    assert_eq!(run(&clip, &mut odometry), Err(Error::Gpu("doom".into())));
    assert_eq!(odometry.step(&clip.set(99).unwrap()), Err(Error::Gpu("doom".into())));
}

#[test]
fn a_new_rig_goes_to_the_cpu_if_the_gpu_has_no_room_for_it() {
    let (clip, clean) = clean_run();
    let mut odometry = doomed(&clip, OnGpuFault::Cpu, usize::MAX);
    // The same rig would need no new memory.
    let renamed = clip.rig.with_cameras(|index, camera| crate::Camera { name: index.to_string(), ..camera.clone() });
    odometry.set_rig(renamed).unwrap();
    assert_survives(&clip, odometry, &clean);
}

fn failing(clip: &Clip, on_gpu_fault: OnGpuFault, failure: Failure) -> Odometry {
    let (context, settings) =
        (Context::current_or_primary().unwrap(), Settings { on_gpu_fault, ..Settings::default() });
    let injection = Injection { failure: Some(failure), ..Injection::default() };
    let opener = Opener::with_injection(&context, &settings, injection);
    Odometry::with_opener(clip.rig.clone(), &settings, opener).unwrap()
}

/// Runs the calling test again in a process of its own, as what it does would break CUDA for the other tests.
pub fn in_own_process(test: impl FnOnce()) {
    const MARK: &str = "RIGODOM_TEST_IS_ALONE";
    if std::env::var_os(MARK).is_some() {
        return test();
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    let output =
        command.args(["--ignored", "--exact", std::thread::current().name().unwrap()]).env(MARK, "1").output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && printed.contains("1 passed"), "{printed}");
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn tracking_goes_on_after_a_real_illegal_address() {
    in_own_process(|| {
        let (clip, clean) = clean_run();
        assert_survives(&clip, failing(&clip, OnGpuFault::Cpu, Failure::IllegalAddress), &clean);
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn device_images_are_lost_with_the_gpu_and_the_error_names_the_stage() {
    in_own_process(|| {
        let (clip, mut store) =
            (Clip::new(1, [320, 240], FRAMES).unwrap(), ImageStore::new(MemoryKind::Device).unwrap());
        let stored: Vec<Vec<_>> = clip
            .sets
            .iter()
            .map(|set| set.iter().map(|shot| store.insert(shot.content.clone()).unwrap()).collect())
            .collect();
        let mut odometry = failing(&clip, OnGpuFault::Cpu, Failure::IllegalAddress);
        let error = stored.iter().enumerate().find_map(|(frame, images)| {
            let mut set = FrameSet::new();
            images
                .iter()
                .enumerate()
                .for_each(|(camera, image)| image.insert_into(&mut set, camera, Clip::stamp_ns(frame)).unwrap());
            odometry.step(&set).err()
        });
        let message = error.unwrap().to_string();
        assert!(
            ["CUDA_ERROR_ILLEGAL_ADDRESS", "at stage \"", "device images are lost"]
                .iter()
                .all(|part| message.contains(part)),
            "{message}"
        );
        let states = [FRAMES, FRAMES + 1].map(|frame| odometry.step(&clip.set(frame).unwrap()).unwrap().state);
        assert_eq!(states, [State::Coasting, State::Tracking]);
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_gpu_that_never_answers_is_a_fault() {
    in_own_process(|| {
        let (clip, clean) = clean_run();
        let hang = Failure::Hang(Duration::from_secs(8));
        let survivor = failing(&clip, OnGpuFault::Cpu, hang);
        let mut quitter = failing(&clip, OnGpuFault::Exit, hang);
        assert_survives(&clip, survivor, &clean);
        assert!(run(&clip, &mut quitter).unwrap_err().to_string().contains("the GPU did not answer within 2s"));
        assert_eq!(Calls::during(|| drop(quitter)).1.frees, 0, "freeing would wait for the kernel");
    });
}

/// A tracker that has given up on a frame, and the decoder that is still to write that frame.
fn stalled_by_a_late_event(context: &Context, clip: &Clip) -> (Odometry, Decoder) {
    let mut odometry = clip.gpu_tracker(context, Injection::default()).unwrap();
    let mut decoder = Decoder::new(context, clip, Duration::from_secs(6)).unwrap();
    odometry.step(&clip.set(0).unwrap()).unwrap();
    let error = leases::track(&mut odometry, &mut decoder, 1, Handshake::Full).unwrap_err();
    assert!(error.to_string().contains("the GPU did not answer"), "{error}");
    (odometry, decoder)
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_late_event_blocks_no_drop_and_leaks_nothing() {
    in_own_process(|| {
        let (context, clip) = (Context::current_or_primary().unwrap(), Clip::new(1, [320, 240], 2).unwrap());
        let ((bystander, (late, decoder)), before) = Calls::during(|| {
            (clip.gpu_tracker(&context, Injection::default()).unwrap(), stalled_by_a_late_event(&context, &clip))
        });
        let ((), during) = Calls::during(|| drop((bystander, late)));
        assert!(decoder.is_behind(), "a drop has waited for the event");
        assert_eq!((during.frees, during.host_waits), (0, 0));

        context.synchronize().unwrap();
        let ((), after) = Calls::during(|| drop(decoder));
        assert_eq!(before.frees + after.frees, before.allocations);
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_tracker_that_went_on_on_the_cpu_after_a_late_event_frees_all_when_it_is_dropped() {
    in_own_process(|| {
        let (context, clip) = (Context::current_or_primary().unwrap(), Clip::new(1, [320, 240], 2).unwrap());
        let (mut odometry, made) = Calls::during(|| Odometry::new(clip.rig.clone(), &Settings::default()).unwrap());
        let mut decoder = Decoder::new(&context, &clip, Duration::from_secs(6)).unwrap();
        odometry.step(&clip.set(0).unwrap()).unwrap();
        let (_, stalled) =
            Calls::during(|| leases::track(&mut odometry, &mut decoder, 1, Handshake::Full).unwrap_err());
        assert_eq!((odometry.backend(), stalled.frees), (Backend::Cpu, 0));

        context.synchronize().unwrap();
        let ((), dropped) = Calls::during(|| drop(odometry));
        assert_eq!(made.frees + dropped.frees, made.allocations);
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
#[allow(unsafe_code)]
fn a_late_event_holds_up_nothing_in_another_context() {
    in_own_process(|| {
        let (primary, clip) = (Context::current_or_primary().unwrap(), Clip::new(1, [320, 240], 2).unwrap());
        // SAFETY: it writes one handle, and the context is never destroyed.
        unsafe { cudarc::driver::sys::cuCtxCreate_v2(&mut std::ptr::null_mut(), 0, 0) }.result().unwrap();
        let private = Context::current_or_primary().unwrap();
        let (bystander, before) = Calls::during(|| clip.gpu_tracker(&private, Injection::default()).unwrap());
        let (_late, decoder) = stalled_by_a_late_event(&primary, &clip);
        let ((), during) = Calls::during(|| drop(bystander));
        assert!(decoder.is_behind(), "the drop has waited for the event");
        assert_eq!(before.frees + during.frees, before.allocations);
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_failed_launch_and_a_failed_allocation_are_named() {
    let (clip, clean) = clean_run();
    assert_survives(&clip, failing(&clip, OnGpuFault::Cpu, Failure::FailedLaunch), &clean);
    let message = run(&clip, &mut failing(&clip, OnGpuFault::Exit, Failure::FailedLaunch)).unwrap_err().to_string();
    assert!(
        message.contains("at stage \"") && message.contains("cuLaunchKernel failed with CUDA_ERROR_INVALID_VALUE"),
        "{message}"
    );

    let shape =
        Shape { pairs: vec![[Layout::new(320, 240); 2]], bank_slots: 1 << 30, batch_size: 8, download_bytes: 1 };
    let fault = GpuFrontEnd::new(&Context::current_or_primary().unwrap(), &shape, &Settings::default())
        .err()
        .unwrap()
        .to_string();
    assert!(fault.contains("\"patches 0\": cuMemAlloc_v2 failed with CUDA_ERROR_OUT_OF_MEMORY"), "{fault}");
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
#[allow(unsafe_code)]
fn a_device_image_that_the_gpu_cannot_read_is_refused() {
    let (context, clip) = (Context::current_or_primary().unwrap(), Clip::new(1, [320, 240], 2).unwrap());
    let mut odometry = clip.gpu_tracker(&context, Injection::default()).unwrap();
    let (pageable, small) = (vec![0u8; 320 * 240], Memory::device(&context, 320 * 200).unwrap());
    for (address, problem) in [(pageable.as_ptr() as u64, "neither device memory"), (small.address(), "past the end")] {
        let mut set = FrameSet::new();
        // SAFETY: the image is refused before it is read.
        set.insert_device(
            0,
            0,
            unsafe { crate::DeviceImage::new(address, 320, 240, 320, crate::Encoding::Mono8) }.unwrap(),
        );
        assert!(odometry.step(&set).unwrap_err().to_string().contains(problem));
    }
}
