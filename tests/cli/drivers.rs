//! NVIDIA drivers that cannot serve, as small libraries that answer the first calls.

use std::process::Command;

use crate::support::Scratch;

fn install(scratch: &Scratch, name: &str, source: &str) {
    scratch.write("driver.c", source);
    let arguments = ["-shared", "-fPIC", "driver.c", "-o", name];
    assert!(Command::new("cc").args(arguments).current_dir(scratch.path("")).status().unwrap().success());
}

fn failing_with(status: u32) -> String {
    format!("int cuInit(unsigned flags) {{ return {status}; }}")
}

/// Tracks with the libraries in `scratch`, and returns why the GPU was not used.
fn reason_for_the_cpu(scratch: &Scratch) -> String {
    let output = scratch.command("run folder --out out").env("LD_LIBRARY_PATH", scratch.path("")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let summary = scratch.summary();
    assert_eq!((summary["backend"].as_str(), summary["findings"][0]["code"].as_str()), (Some("cpu"), Some("no_gpu")));
    summary["findings"][0]["message"].as_str().unwrap().into()
}

#[test]
fn whatever_a_driver_answers_is_named_and_the_cpu_tracks() {
    let scratch = Scratch::simulated("");
    let version =
        |version: u32| format!("{} int cuDriverGetVersion(int *v) {{ *v = {version}; return 0; }}", failing_with(0));
    let named = r#"int cuGetErrorName(int status, const char **name) { *name = "CUDA_ERROR_NEW"; return 0; }"#;
    for (source, words) in [
        (failing_with(100), "CUDA_VISIBLE_DEVICES"),
        (failing_with(34), "the CUDA toolkit's stub"),
        (failing_with(226), "cuInit failed with CUDA error 226"),
        (failing_with(123_456) + named, "cuInit failed with CUDA_ERROR_NEW, CUDA error 123456"),
        (version(11_040), "the driver serves CUDA 11.4; install driver 535"),
        (version(12_020), "cuCtxGetCurrent failed with CUDA error 500"),
    ] {
        install(&scratch, "libcuda.so.1", &source);
        let reason = reason_for_the_cpu(&scratch);
        assert!(reason.contains(words), "{reason}");
    }
}

#[test]
fn the_toolkits_stub_does_not_hide_the_driver() {
    let scratch = Scratch::simulated("");
    install(&scratch, "libcuda.so", &failing_with(34));
    install(&scratch, "libcuda.so.1", &failing_with(100));
    assert!(reason_for_the_cpu(&scratch).contains("CUDA error 100"));
}
