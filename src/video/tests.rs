use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::samples::{INTERVAL_NS, LEFT_H264, RIGHT_H265, SIZE, packets};
use super::{Decoded, Decoder, Loss};
use crate::cuda::{Context, SurfacePool};

/// 51 pictures of 48x32. A keyframe every 17 is one more than `frame_num` counts to, and in H.265 it is no IDR.
const GROUPS_H264: &[u8] = include_bytes!("samples/groups.h264");
const GROUPS_H265: &[u8] = include_bytes!("samples/groups.h265");

type Luma = Vec<u8>;

fn on_cpu() -> Decoder {
    Decoder::new(None, |warning| panic!("{warning}"))
}

fn decode(decoder: &mut Decoder, frame: usize, packet: &[u8]) -> Result<Luma, Loss> {
    Ok(match decoder.decode(frame as i64 * INTERVAL_NS, packet).unwrap_or(Err(Loss::Repeated))? {
        Decoded::Host(image) => image.data,
        Decoded::Device(surface) => {
            let (rows, pitch) = surface.download().unwrap();
            rows.chunks(pitch).flat_map(|row| &row[..surface.size()[0]]).copied().collect()
        }
    })
}

fn decode_all(decoder: &mut Decoder, first_frame: usize, sample: &[u8]) -> Vec<Luma> {
    packets(sample).iter().zip(first_frame..).map(|(packet, frame)| decode(decoder, frame, packet).unwrap()).collect()
}

/// Each with a start code.
fn nals(packet: &[u8]) -> Vec<Vec<u8>> {
    rusty_h265::nal::split_annex_b(packet).into_iter().map(|nal| [&[0, 0, 1], nal].concat()).collect()
}

/// As `scripts/make-video-samples` prints it.
fn checksum(pictures: &[Luma]) -> u32 {
    pictures.concat().iter().fold(0, |sum: u32, &value| sum.wrapping_mul(31).wrapping_add(value.into()))
}

fn gives_the_luma_of_ffmpeg_through_changes_of_size_and_codec(mut decoder: Decoder) {
    let samples = [
        (LEFT_H264, 1_763_032_587),
        (GROUPS_H264, 3_134_458_306),
        (GROUPS_H265, 1_459_196_785),
        (RIGHT_H265, 3_986_048_055),
    ];
    for (index, (sample, expected)) in samples.into_iter().cycle().take(5).enumerate() {
        assert_eq!(checksum(&decode_all(&mut decoder, 100 * index, sample)), expected, "sample {index}");
    }
}

#[test]
fn the_luma_is_that_of_ffmpeg_through_changes_of_size_and_codec() {
    gives_the_luma_of_ffmpeg_through_changes_of_size_and_codec(on_cpu());
}

/// A real packet of Isaac ROS: Main profile, CABAC, cropped on both axes, with no VUI.
fn decodes_isaacs_packet(mut decoder: Decoder) {
    let Some(folder) = crate::testing::shared("files/video") else { return };
    let luma = decode(&mut decoder, 0, &std::fs::read(folder.join("isaac_compressed.h264")).unwrap()).unwrap();
    assert_eq!((luma.len(), checksum(&[luma])), (460 * 460, 647_115_009));
}

#[test]
fn a_packet_of_isaac_ros_gives_the_luma_of_ffmpeg() {
    decodes_isaacs_packet(on_cpu());
}

fn drops_up_to_a_keyframe(
    new_decoder: impl Fn() -> Decoder,
    sample: &[u8],
    group: usize,
    lengths: std::ops::RangeInclusive<usize>,
) {
    let (packets, clean) = (packets(sample), decode_all(&mut on_cpu(), 0, sample));
    for lost in (0..packets.len()).flat_map(|from| lengths.clone().map(move |length| from..from + length)) {
        // What the numbers hide goes unseen before the rate has shown, or if it is short and the groups' length has not.
        if ((1..=3).contains(&lost.start) && lost.len() >= group.min(16)) || (sample == GROUPS_H264 && lost == (17..18))
        {
            continue;
        }
        let mut decoder = new_decoder();
        for frame in (0..packets.len()).filter(|frame| !lost.contains(frame)) {
            let expected = match (lost.end..lost.end.next_multiple_of(group)).contains(&frame) {
                true => Err(if lost.start == 0 { Loss::Start } else { Loss::Missing }),
                false => Ok(clean[frame].clone()),
            };
            let decoded = decode(&mut decoder, frame, packets[frame]);
            let decoded = decoded.map_err(|loss| if loss == Loss::Gap { Loss::Missing } else { loss });
            assert!(decoded == expected, "frame {frame} without {lost:?}");
        }
    }
}

#[test]
fn after_a_loss_of_any_length_at_any_place_no_picture_comes_until_a_keyframe() {
    drops_up_to_a_keyframe(on_cpu, GROUPS_H264, 17, 1..=35);
    drops_up_to_a_keyframe(on_cpu, GROUPS_H265, 17, 1..=35);
    drops_up_to_a_keyframe(on_cpu, LEFT_H264, 8, 8..=8);
    drops_up_to_a_keyframe(on_cpu, RIGHT_H265, 8, 8..=8);
}

#[test]
fn a_lost_keyframe_does_not_hide_the_next_loss() {
    let (packets, mut decoder) = (packets(LEFT_H264), on_cpu());
    let frames = (0..48).filter(|frame| *frame != 16 && !(26..34).contains(frame));
    let dropped = Vec::from_iter(frames.filter(|&frame| decode(&mut decoder, frame, packets[frame % 24]).is_err()));
    assert_eq!(dropped, Vec::from_iter((17..24).chain(34..40)));
}

#[test]
fn frames_that_the_encoder_skipped_and_a_packet_sent_twice_cost_nothing() {
    for (sample, count) in [(LEFT_H264, 18), (RIGHT_H265, 18), (GROUPS_H264, 20), (GROUPS_H265, 51)] {
        let (packets, clean) = (packets(sample), decode_all(&mut on_cpu(), 0, sample));
        for (from, skipped) in (1..count).flat_map(|from| [(from, 1), (from, 2)]) {
            let mut decoder = on_cpu();
            for (index, packet) in packets[..count].iter().enumerate() {
                let frame = if index < from { index } else { index + skipped };
                assert!(decode(&mut decoder, frame, packet).as_ref() == Ok(&clean[index]), "{index} after {from}");
                assert!(decode(&mut decoder, frame, packet) == Err(Loss::Repeated));
            }
        }
    }
}

#[test]
fn stamps_that_start_close_together_are_no_gap() {
    let mut decoder = on_cpu();
    for (packet, frame) in packets(LEFT_H264).into_iter().zip(0..) {
        let stamp_ns = if frame == 0 { INTERVAL_NS - 1000 } else { frame * INTERVAL_NS };
        assert!(matches!(decoder.decode(stamp_ns, packet), Some(Ok(_))), "frame {frame}");
    }
}

#[test]
fn parameter_sets_may_each_come_in_a_message_of_their_own_before_the_part_that_is_played() {
    for sample in [LEFT_H264, RIGHT_H265] {
        let (packets, clean, mut decoder) = (packets(sample), decode_all(&mut on_cpu(), 0, sample), on_cpu());
        nals(packets[0]).iter().for_each(|nal| decoder.overhear(0, nal));
        assert!(decode(&mut decoder, 1, packets[1]) == Err(Loss::Start));
        assert!(decode(&mut decoder, 8, nals(packets[8]).last().unwrap()).as_ref() == Ok(&clean[8]));
    }
}

#[test]
fn a_bag_that_loops_between_keyframes_waits_for_one() {
    let (packets, mut decoder) = (packets(LEFT_H264), on_cpu());
    (0..12).for_each(|frame| _ = decode(&mut decoder, frame, packets[frame]).unwrap());
    let is_decoded = Vec::from_iter((4..10).map(|frame| decode(&mut decoder, frame, packets[frame]).is_ok()));
    assert_eq!(is_decoded, [false, false, false, false, true, true]);
}

#[test]
fn shedding_ends_at_a_keyframe_though_the_only_parameter_sets_were_in_a_skipped_packet() {
    let (packets, clean, mut decoder) = (packets(LEFT_H264), decode_all(&mut on_cpu(), 0, LEFT_H264), on_cpu());
    assert_eq!(decoder.skip(0, packets[0]), Some(Loss::Shed));
    for frame in 1..10 {
        let bare = nals(packets[frame]).pop().unwrap();
        let expected = if frame < 8 { Err(Loss::Shed) } else { Ok(clean[frame].clone()) };
        assert!(decode(&mut decoder, frame, &bare) == expected, "frame {frame}");
    }
}

#[test]
fn what_is_not_decoded_is_refused_by_name() {
    let two_pictures = packets(GROUPS_H264)[..2].concat();
    let slice_by_slice = nals(packets(GROUPS_H264)[0]);
    let cases: [(Vec<&[u8]>, &str); 9] = [
        (packets(include_bytes!("samples/b_frames.h264")), "H.264 video has B-frames"),
        (packets(include_bytes!("samples/b_frames.h265")), "H.265 video has B-frames"),
        (packets(include_bytes!("samples/grey.h264")), "is grey (4:0:0)"),
        (packets(include_bytes!("samples/full_chroma.h265")), "is 4:4:4"),
        (packets(include_bytes!("samples/ten_bits.h265")), "has 10 bits"),
        (packets(include_bytes!("samples/interlaced.h264")), "is interlaced"),
        (packets(include_bytes!("samples/too_wide.h264")), "is 4112x16"),
        (vec![&two_pictures], "several pictures"),
        (slice_by_slice.iter().map(Vec::as_slice).collect(), "a picture in several messages"),
    ];
    for (packets, name) in cases {
        let mut decoder = on_cpu();
        let last = packets
            .iter()
            .enumerate()
            .map(|(frame, packet)| decode(&mut decoder, frame, packet).err())
            .collect::<Vec<_>>()
            .pop();
        assert!(matches!(&last, Some(Some(Loss::Refused(problem))) if problem.contains(name)), "{name}: {last:?}");
    }
}

#[derive(Debug, Clone)]
enum Mutation {
    /// In the headers, which are a packet's first bytes, or anywhere.
    Flip(prop::sample::Index, bool, u8),
    Cut(prop::sample::Index),
    Insert(prop::sample::Index, Vec<u8>),
}

impl Mutation {
    fn any() -> impl Strategy<Value = Self> {
        let bytes = prop::collection::vec(prop_oneof![Just(0), Just(1), Just(0xFF), any::<u8>()], 1..12);
        prop_oneof![
            4 => (any::<prop::sample::Index>(), any::<bool>(), 1..=255u8).prop_map(|(at, early, bits)| Self::Flip(at, early, bits)),
            1 => any::<prop::sample::Index>().prop_map(Self::Cut),
            1 => (any::<prop::sample::Index>(), bytes).prop_map(|(at, bytes)| Self::Insert(at, bytes)),
        ]
    }

    fn apply(&self, packet: &mut Vec<u8>) {
        let length = packet.len();
        match self {
            Self::Flip(at, is_early, bits) => {
                packet[at.index(if *is_early { length.min(100) } else { length })] ^= bits
            }
            Self::Cut(at) => packet.truncate(1 + at.index(length)),
            Self::Insert(at, bytes) => _ = packet.splice(at.index(length)..at.index(length), bytes.iter().copied()),
        }
    }
}

/// The first group is damaged. No picture may exceed the limit, and the next group must be whole.
fn survives_mutations(new_decoder: impl Fn() -> Decoder, sample: &[u8], group: usize, cases: u32) {
    let (packets, clean) = (packets(sample), decode_all(&mut on_cpu(), 0, sample));
    let mutations = prop::collection::vec((prop_oneof![Just(0), 0..group], Mutation::any()), 1..4);
    let mut runner =
        TestRunner::new(Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() });
    let outcome = runner.run(&mutations, |mutations| {
        let mut decoder = new_decoder();
        for (frame, packet) in packets[..group + 2].iter().enumerate() {
            let mut packet = packet.to_vec();
            mutations.iter().filter(|(at, _)| *at == frame).for_each(|(_, mutation)| mutation.apply(&mut packet));
            let luma = decode(&mut decoder, frame, &packet);
            prop_assert!(luma.iter().all(|luma| luma.len() <= 4096 * 4096));
            prop_assert!(frame < group || luma.as_ref() == Ok(&clean[frame]), "frame {frame}: {:?}", luma.err());
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn mutated_packets_cause_no_panic_and_leave_no_trace_after_a_keyframe() {
    survives_mutations(on_cpu, GROUPS_H264, 17, 3000);
    survives_mutations(on_cpu, GROUPS_H265, 17, 3000);
    survives_mutations(on_cpu, LEFT_H264, 8, 300);
    survives_mutations(on_cpu, RIGHT_H265, 8, 300);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn nvdec_does_all_that_the_cpu_does() {
    let context = Context::current_or_primary().unwrap();
    let on_gpu = || Decoder::new(Some(SurfacePool::new(&context)), drop);
    let first = on_gpu().decode(0, packets(LEFT_H264)[0]);
    assert!(matches!(first, Some(Ok(Decoded::Device(surface))) if surface.size() == SIZE));
    // The small H.265 sample is below NVDEC's least size, and goes to the CPU.
    gives_the_luma_of_ffmpeg_through_changes_of_size_and_codec(on_gpu());
    decodes_isaacs_packet(on_gpu());
    for sample in [LEFT_H264, RIGHT_H265] {
        drops_up_to_a_keyframe(on_gpu, sample, 8, 1..=1);
        survives_mutations(on_gpu, sample, 8, 60);
    }
}
