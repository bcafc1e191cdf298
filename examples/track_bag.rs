//! Tracks a ROS 2 bag, or an EuRoC or KITTI folder, and prints each position and all that was wrong.
//!
//! `cargo run --release --example track_bag -- MY_BAG [PARAMS_FILE]`

use rigodom::{Estimate, Parameters, Player};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args_os().skip(1);
    let bag = arguments.next().ok_or("name a bag, and if you like a parameter file")?;
    let mut parameters = Parameters::new();
    if let Some(file) = arguments.next() {
        parameters.read_file(file)?;
    }

    let player = Player::open(bag, &parameters)?;
    let mut pipeline = player.pipeline()?;
    for input in player.play()? {
        pipeline.push(input?, print)?;
    }
    pipeline.flush(print)?;

    for finding in pipeline.findings() {
        eprintln!("{:.1} to {:.1} s: {} [{}]", finding.first_s, finding.last_s, finding.message, finding.code);
    }
    Ok(())
}

fn print(estimate: &Estimate) {
    if let Some(motion) = &estimate.motion {
        let position = motion.odom_from_base.translation;
        println!(
            "{} {} {:.4} {:.4} {:.4}",
            estimate.stamp_ns,
            estimate.state.name(),
            position.x,
            position.y,
            position.z
        );
    }
}
