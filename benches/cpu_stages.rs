//! The stages of the CPU front end, on one thread, for one 1280x720 pair.
//!
//! `cargo bench --features internals --bench cpu_stages`

use criterion::Criterion;
use rigodom::internals::CpuStages;

fn main() -> anyhow::Result<()> {
    let (mut criterion, mut stages) = (Criterion::default().configure_from_args(), CpuStages::new([1280, 720])?);
    criterion.bench_function("pyramid", |bencher| bencher.iter(|| stages.pyramid(0).unwrap()));
    criterion.bench_function("corners", |bencher| bencher.iter(|| stages.corners().unwrap()));
    criterion.bench_function("stereo", |bencher| bencher.iter(|| stages.stereo().unwrap()));
    stages.pyramid(1)?;
    criterion.bench_function("track", |bencher| bencher.iter(|| stages.track().unwrap()));
    criterion.final_summary();
    Ok(())
}
