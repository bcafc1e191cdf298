//! The commands on bags of video.

#[path = "../../src/video/samples.rs"]
pub mod samples;

use byteorder::LittleEndian;
use samples::{INTERVAL_NS, LEFT_H264, RIGHT_H265, SIZE, packets};
use serde_bytes::Bytes;

use crate::containers::{Message, mcap, messages};
use crate::support::Scratch;

const FRAMES: usize = 24;

#[derive(Clone, Copy)]
pub enum Sender {
    /// With Nova Carter's names.
    Isaac,
    Ffmpeg,
    Foxglove,
}

/// The recording that the samples were coded from, with these packets in place of its images.
pub fn video(scratch: &Scratch, sender: Sender, samples: [&[u8]; 2]) -> Vec<Message> {
    let ([width, height], rate) = (SIZE, (1e9 / INTERVAL_NS as f64).round());
    std::fs::remove_dir_all(scratch.path("bag")).ok();
    scratch
        .rigodom(&format!("simulate bag --bag --pairs 1 --size {width}x{height} --rate {rate} --frames {FRAMES}"))
        .ok();
    let mut packets = samples.map(|sample| packets(sample).into_iter());
    let convert = |mut message: Message| {
        let Some(camera) = ["_0", "_1"].iter().position(|ending| message.topic.ends_with(ending)) else {
            return Some(message);
        };
        let namespace = format!("/front_stereo_camera/{}", ["left", "right"][camera]);
        if !message.is_image() {
            return Some(Message { topic: format!("{namespace}/camera_info"), ..message });
        }
        let (header, _) = cdr_encoding::from_bytes::<(i32, u32, String), LittleEndian>(&message.data[4..]).unwrap();
        let data = Bytes::new(packets[camera].next()?);
        let (topic, kind, fields) = match sender {
            Sender::Isaac => ("image_compressed", "sensor_msgs/msg/CompressedImage", encode(&(header, "h264", data))),
            Sender::Ffmpeg => {
                let fields = encode(&(header, [0; 2], "libx264", u64::MAX, 0u8, false, data));
                ("image_raw/ffmpeg", "ffmpeg_image_transport_msgs/msg/FFMPEGPacket", fields)
            }
            Sender::Foxglove => {
                ("image_raw/foxglove", "foxglove_msgs/msg/CompressedVideo", encode(&(header, data, "h264")))
            }
        };
        (message.topic, message.kind, message.data) = (format!("{namespace}/{topic}"), kind.into(), fields);
        Some(message)
    };
    messages(scratch).into_iter().filter_map(convert).collect()
}

fn encode(fields: &impl serde::Serialize) -> Vec<u8> {
    [vec![0, 1, 0, 0], cdr_encoding::to_vec::<_, LittleEndian>(fields).unwrap()].concat()
}

/// Leaves out some of the left camera's packets, by their numbers.
fn without_left(all: &[Message], is_lost: impl Fn(usize) -> bool) -> Vec<u8> {
    let mut numbers = 0..;
    let is_kept = |message: &&Message| !message.topic.contains("left/image") || !is_lost(numbers.next().unwrap());
    mcap(&Vec::from_iter(all.iter().filter(is_kept).cloned()))
}

fn codes(scratch: &Scratch) -> Vec<String> {
    scratch.summary()["findings"].as_array().unwrap().iter().map(|it| it["code"].as_str().unwrap().into()).collect()
}

#[test]
fn each_senders_video_needs_no_flag_and_gives_one_trajectory() {
    let scratch = Scratch::new();
    let trajectories = [Sender::Isaac, Sender::Ffmpeg, Sender::Foxglove].map(|sender| {
        scratch.write("video.mcap", mcap(&video(&scratch, sender, [LEFT_H264, RIGHT_H265])));
        let trajectory = scratch.track("video.mcap");
        scratch.assert_accurate();
        assert_eq!((trajectory.lines().count(), codes(&scratch)), (FRAMES, vec![]));
        trajectory
    });
    assert!(trajectories.iter().all(|trajectory| *trajectory == trajectories[0]));
    assert!(scratch.read("out/report.html").contains("data:image/jpeg"));
}

#[test]
fn check_sweep_and_bench_take_video() {
    let scratch = Scratch::new();
    scratch.write("video.mcap", mcap(&video(&scratch, Sender::Isaac, [LEFT_H264, RIGHT_H265])));
    assert!(scratch.rigodom("check video.mcap").ok().stdout.contains("324x204"));
    scratch.rigodom("sweep video.mcap --set max_features=200,300 --backend cpu --out swept").ok();
    assert!(!scratch.list("swept").is_empty());
    scratch.rigodom("bench video.mcap --backend cpu --out out").ok();
    assert_eq!(scratch.read("out/trajectory.tum").lines().count(), FRAMES);
}

#[test]
fn a_lost_packet_is_named_and_its_pictures_are_counted() {
    let scratch = Scratch::new();
    let all = video(&scratch, Sender::Isaac, [LEFT_H264, RIGHT_H265]);
    scratch.write("lost.mcap", without_left(&all, |packet| packet == 11));
    scratch
        .run("lost.mcap")
        .ok()
        .said("left/image_compressed lost a packet of video")
        .said("among its 23: 4 undecoded");
    assert_eq!(scratch.summary()["frames"], FRAMES - 5);
    assert!(!codes(&scratch).iter().any(|code| ["camera_silent", "bad_image"].contains(&code.as_str())));

    scratch.write("whole.mcap", mcap(&all));
    scratch.run("whole.mcap --start 0.2").ok();
    assert_eq!((scratch.summary()["frames"].clone(), codes(&scratch)), ((FRAMES - 8).into(), vec![]));

    // The right camera has pictures from the start, and the left one from its second keyframe.
    scratch.write("late.mcap", without_left(&all, |packet| packet < 3));
    scratch.run("late.mcap").ok();
    assert_eq!(
        (scratch.summary()["frames"].clone(), codes(&scratch)),
        ((FRAMES - 8).into(), vec!["unused_images".into()])
    );
}

#[test]
fn video_that_cannot_be_tracked_is_refused_by_name() {
    let scratch = Scratch::new();
    let all = video(&scratch, Sender::Ffmpeg, [LEFT_H264, RIGHT_H265]);
    scratch.write("no_keyframe.mcap", without_left(&all, |packet| packet % 8 == 0));
    scratch.run("no_keyframe.mcap").refused(&["left/image_raw/ffmpeg", "21 packets", "keyframe"]);

    let b_frames = include_bytes!("../../src/video/samples/b_frames.h264");
    scratch.write("b_frames.mcap", mcap(&video(&scratch, Sender::Ffmpeg, [b_frames, b_frames])));
    scratch.run("b_frames.mcap").refused(&["has B-frames", "max_b_frames"]);

    let mut vp9 = video(&scratch, Sender::Foxglove, [LEFT_H264, RIGHT_H265]);
    for message in vp9.iter_mut().filter(|message| message.kind.ends_with("Video")) {
        message.data = encode(&((0, 0, "camera"), Bytes::new(&[0x82, 0x49, 0x83, 0x42]), "vp9"));
    }
    scratch.write("vp9.mcap", mcap(&vp9));
    scratch.run("vp9.mcap").refused(&["(vp9)", "H.264 or H.265"]);
}
