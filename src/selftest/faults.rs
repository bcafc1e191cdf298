//! Tests of what follows a fault: with a front end that fails on cue, and with real faults on a GPU.

use std::time::Duration;

use super::Course;
use crate::cuda::{Context, Sabotage, Trial};
use crate::frontend::work::{Batch, Layout, Shape};
use crate::frontend::{CpuFrontEnd, FrontEnd, GpuFrontEnd, Images, Opener, PairSet, Side};
use crate::image::ImageRef;
use crate::selftest::placed::{Memory, Shelf};
use crate::{Backend, Error, Estimate, FrameSet, Odometry, OnGpuFault, Release, Result, Settings, State};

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

    fn accepts(&self, _: &ImageRef) -> Result<()> {
        Ok(())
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

    fn release(&mut self) -> Result<Release> {
        self.next()?.release()
    }
}

fn doomed(course: &Course, on_gpu_fault: OnGpuFault, calls: usize) -> Odometry {
    let (settings, mut only_once) = (Settings { on_gpu_fault, ..Settings::default() }, Some(calls));
    let opener = Opener::of_gpu(&settings, move |shape, _| {
        let calls = only_once.take().ok_or_else(|| Error::Gpu("doom".into()))?;
        Ok(Box::new(Doomed(CpuFrontEnd::new(shape, 1), calls)))
    });
    Odometry::with_opener(course.rig.clone(), &settings, opener).unwrap()
}

fn run(course: &Course, odometry: &mut Odometry) -> Result<Vec<Estimate>> {
    let step = |frame| {
        odometry.submit(0, Course::stamp_ns(frame), course.shots(frame)[0].content.view()?)?;
        odometry.step(&course.set(frame).unwrap())
    };
    (0..FRAMES).map(step).collect()
}

/// Every frame has a pose, at most one is predicted, and none is more than 5 mm off that of a run without the fault.
#[track_caller]
fn assert_survives(course: &Course, mut odometry: Odometry, clean: &[Estimate]) {
    let estimates = run(course, &mut odometry).unwrap();
    assert_eq!(odometry.backend(), Backend::Cpu);
    assert!(estimates.iter().filter(|estimate| estimate.state != State::Tracking).count() <= 1);
    for (estimate, clean) in estimates.iter().zip(clean) {
        let [position, expected] =
            [estimate, clean].map(|estimate| estimate.motion.as_ref().unwrap().odom_from_base.translation.vector);
        assert!((position - expected).norm() < 0.005, "{position} against {expected}");
    }
}

fn clean_run() -> (Course, Vec<Estimate>) {
    let course = Course::new(1, [320, 240], FRAMES).unwrap();
    let estimates = run(&course, &mut doomed(&course, OnGpuFault::Exit, usize::MAX)).unwrap();
    (course, estimates)
}

#[test]
fn tracking_goes_on_after_a_fault_in_any_call() {
    let (course, clean) = clean_run();
    // A fault in the second frame has no twist to coast on, so that frame's calls are left out.
    for calls in (0..4).chain(7..3 * FRAMES) {
        assert_survives(&course, doomed(&course, OnGpuFault::Cpu, calls), &clean);
    }
}

#[test]
fn with_exit_the_fault_is_returned_from_then_on() {
    let course = Course::new(1, [320, 240], FRAMES).unwrap();
    let mut odometry = doomed(&course, OnGpuFault::Exit, 9);
    assert_eq!(run(&course, &mut odometry), Err(Error::Gpu("doom".into())));
    assert_eq!(odometry.step(&course.set(99).unwrap()), Err(Error::Gpu("doom".into())));
}

#[test]
fn a_new_rig_goes_to_the_cpu_if_the_gpu_has_no_room_for_it() {
    let (course, clean) = clean_run();
    let mut odometry = doomed(&course, OnGpuFault::Cpu, usize::MAX);
    odometry.set_rig(course.rig.clone()).unwrap();
    assert_survives(&course, odometry, &clean);
}

fn sabotaged(course: &Course, on_gpu_fault: OnGpuFault, sabotage: Sabotage) -> Odometry {
    let (context, settings) =
        (Context::current_or_primary().unwrap(), Settings { on_gpu_fault, ..Settings::default() });
    let trial = Trial { sabotage: Some((20, sabotage)), ..Trial::default() };
    let opener = Opener::of_gpu(&settings, move |shape, settings| {
        Ok(Box::new(GpuFrontEnd::new(&context, shape, settings)?.on_trial(trial.clone())?))
    });
    Odometry::with_opener(course.rig.clone(), &settings, opener).unwrap()
}

/// Runs the calling test again in a process of its own, as what it does would break CUDA for the other tests.
fn in_own_process(test: impl FnOnce()) {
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
        let (course, clean) = clean_run();
        assert_survives(&course, sabotaged(&course, OnGpuFault::Cpu, Sabotage::IllegalAddress), &clean);
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn device_images_are_lost_with_the_gpu_and_the_error_names_the_stage() {
    in_own_process(|| {
        let (course, mut shelf) = (Course::new(1, [320, 240], FRAMES).unwrap(), Shelf::new(Memory::Device).unwrap());
        let placed: Vec<Vec<_>> = course
            .sets
            .iter()
            .map(|set| set.iter().map(|shot| shelf.place(shot.content.clone()).unwrap()).collect())
            .collect();
        let mut odometry = sabotaged(&course, OnGpuFault::Cpu, Sabotage::IllegalAddress);
        let error = placed.iter().enumerate().find_map(|(frame, images)| {
            let mut set = FrameSet::new();
            images
                .iter()
                .enumerate()
                .for_each(|(camera, image)| image.insert_into(&mut set, camera, Course::stamp_ns(frame)).unwrap());
            odometry.step(&set).err()
        });
        let message = error.unwrap().to_string();
        assert!(
            ["CUDA_ERROR_ILLEGAL_ADDRESS", "at stage \"", "device images are lost"]
                .iter()
                .all(|part| message.contains(part)),
            "{message}"
        );
        let states = [FRAMES, FRAMES + 1].map(|frame| odometry.step(&course.set(frame).unwrap()).unwrap().state);
        assert_eq!(states, [State::Coasting, State::Tracking]);
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_gpu_that_never_answers_is_a_fault() {
    in_own_process(|| {
        let (course, clean) = clean_run();
        let hang = Sabotage::Hang(Duration::from_secs(8));
        let (context, survivor) = (Context::current_or_primary().unwrap(), sabotaged(&course, OnGpuFault::Cpu, hang));
        let mut quitter = sabotaged(&course, OnGpuFault::Exit, hang);
        assert_survives(&course, survivor, &clean);
        assert!(run(&course, &mut quitter).unwrap_err().to_string().contains("the GPU did not answer within 2s"));
        // Freeing would wait for the kernel. So after a deadline nothing is freed.
        let used = context.used_bytes().unwrap();
        drop(quitter);
        assert!(context.used_bytes().unwrap() >= used);
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_failed_launch_and_a_failed_allocation_are_named() {
    let (course, clean) = clean_run();
    assert_survives(&course, sabotaged(&course, OnGpuFault::Cpu, Sabotage::FailedLaunch), &clean);
    let message =
        run(&course, &mut sabotaged(&course, OnGpuFault::Exit, Sabotage::FailedLaunch)).unwrap_err().to_string();
    assert!(
        message.contains("at stage \"") && message.contains("cuLaunchKernel failed with CUDA_ERROR_INVALID_VALUE"),
        "{message}"
    );

    let shape = Shape { pairs: vec![[Layout::new(320, 240); 2]], bank_slots: 1 << 30, batch_size: 8 };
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
    let (context, course) = (Context::current_or_primary().unwrap(), Course::new(1, [320, 240], 2).unwrap());
    let mut odometry = course.on_trial(&context, Trial::default()).unwrap();
    let (pageable, small) = (vec![0u8; 320 * 240], crate::cuda::Memory::device(&context, 320 * 200).unwrap());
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
