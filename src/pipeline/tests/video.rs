//! What is said of video that gives no pictures.

use super::*;
use crate::Severity;
use crate::messages::CompressedImage;
use crate::video::samples::{INTERVAL_NS, LEFT_H264, RIGHT_H265, SIZE, packets};

/// The findings of a pair that begins to send a minute after the start. `is_skipped` goes by the packet's place.
fn findings_of(pictures: impl Iterator<Item = usize>, is_skipped: impl Fn(usize) -> bool) -> Vec<Finding> {
    let rig = standard_rig(1, SIZE, LensKind::Pinhole).unwrap();
    let mut pipeline = Pipeline::with_rig(&rig, Parameters::new().set("backend", "cpu").unwrap()).unwrap();
    let mut cameras =
        [(0, LEFT_H264), (1, RIGHT_H265)].map(|(camera, sample)| (pipeline.intake(camera), packets(sample)));
    for (place, picture) in pictures.enumerate() {
        let stamp_ns = place as i64 * INTERVAL_NS;
        for (intake, packets) in &mut cameras {
            let packet = CompressedImage {
                header: Header::new(stamp_ns, ""),
                format: String::new(),
                data: packets[picture].into(),
            };
            let input = if is_skipped(place) { intake.skip(packet) } else { intake.compressed(Ok(packet)) };
            let at = Duration::from_secs(60) + Duration::from_nanos(stamp_ns as u64);
            pipeline.push(input.unwrap().arrived_at(at), |_| {}).unwrap();
        }
    }
    // The second camera's first packet ends these.
    pipeline.findings().into_iter().filter(|finding| finding.last_s > 60.0).collect()
}

fn cameras_with(findings: &[Finding], code: &str) -> Vec<usize> {
    findings.iter().filter(|finding| finding.code == code).flat_map(|finding| finding.cameras.clone()).collect()
}

#[test]
fn a_wait_for_the_first_keyframe_is_named_only_once_it_is_long() {
    let after = |waited| findings_of((1..8).cycle().take(waited).chain(8..16), |_| false);
    for waited in [1, 15, 29] {
        assert_eq!(after(waited), [], "after {waited} packets");
    }
    assert_eq!(cameras_with(&after(35), "no_keyframe"), [0, 1]);
}

#[test]
fn packets_that_were_given_up_are_named_and_not_taken_for_lost() {
    let findings = findings_of(0..24, |place| place == 12);
    assert_eq!(cameras_with(&findings, "slow_decoding"), [0, 1]);
    assert!(
        findings.iter().all(|finding| finding.code != "video_interrupted" && finding.severity < Severity::Error),
        "{findings:?}"
    );
}
