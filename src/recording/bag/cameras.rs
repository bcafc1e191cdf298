//! Which topics of a bag are the cameras, and in what order.

use anyhow::{Context, Result, ensure};
use tracing::info;

use super::companions::{Candidates, CompanionWishes, is_mask};
use super::depth_cameras::depth_cameras;
use super::scan::{INFO_KIND, Scan};
use super::{Bag, Topic};
use crate::MAX_CAMERAS;
use crate::calibration::{Topics, is_rectified};
use crate::messages::{COMPRESSED_DEPTH, Transport};
use crate::text::names::camera_order;
use crate::warning::{Code, Warning};

/// What decides between a bag's topics.
pub struct Wishes<'a> {
    /// The user's own choice, each as `IMAGE_TOPIC[,INFO_TOPIC]`.
    pub named: &'a [String],
    /// Whether to take rectified topics where a camera has both kinds.
    pub rectified: bool,
    /// Whether a camera must have `CameraInfo`, because no file gives its lens.
    pub needs_info: bool,
    pub companions: &'a CompanionWishes,
}

/// The cameras of a bag, in the order of their indices. One with no `CameraInfo` has an empty `info`.
pub fn find(bag: &Bag, wishes: &Wishes, warn: &mut dyn FnMut(Warning)) -> Result<(Vec<Topics>, Scan)> {
    let in_bag = || bag.path.display().to_string();
    let named =
        wishes.named.iter().map(|text| named_topics(bag, text)).collect::<Result<Vec<_>>>().with_context(in_bag)?;
    let image_kinds = Transport::ALL.map(Transport::message_type);
    let images: Vec<_> = match &named[..] {
        [] => bag.topics_of_kind(&image_kinds).collect(),
        named => named.iter().map(|&(image, _)| image).collect(),
    };
    if images.is_empty() {
        let has_cdr = bag.topics.iter().any(Topic::is_cdr);
        let mut needed =
            bag.topics.iter().filter(|topic| !has_cdr || Transport::of_message_type(&topic.kind).is_some());
        needed.try_for_each(Topic::require_cdr).with_context(in_bag)?;
    }
    ensure!(
        !images.is_empty(),
        "{}: it has no image topics: record the cameras' images and their CameraInfo",
        in_bag()
    );
    let scan = Scan::of(bag, &images, warn)?;

    let (mut cameras, mut unreadable, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
    for (index, image) in images.iter().enumerate() {
        let info =
            named.get(index).and_then(|&(_, info)| Some(info?.name.clone())).or_else(|| info_topic(&image.name, &scan));
        let mut leave_out = |reason: String| left_out.push((image.name.clone(), reason));
        match (scan.images.get(&image.name), info) {
            (None, _) => leave_out(" has no whole message".into()),
            (Some(Err(problem)), info) => {
                leave_out(format!(": {problem}"));
                unreadable.extend(info.map(|info| Topics { info, ..Topics::without_info(&image.name) }));
            }
            _ if named.is_empty() && image.name.ends_with(COMPRESSED_DEPTH) => leave_out(" is a depth image".into()),
            (_, None) if wishes.needs_info => leave_out(
                " has no CameraInfo: give a calibration with --rig, or the topic with --camera IMAGE_TOPIC,INFO_TOPIC"
                    .into(),
            ),
            (_, info) => cameras.push(Topics { info: info.unwrap_or_default(), ..Topics::without_info(&image.name) }),
        }
    }
    let CompanionWishes { masks, mask_topics, .. } = wishes.companions;
    let may_have_companions = wishes.companions.needs_depth() || named.len() == 1 || masks + mask_topics.len() > 0;
    let of_all = (may_have_companions && !named.is_empty())
        .then(|| Scan::of(bag, &Vec::from_iter(bag.topics_of_kind(&image_kinds)), &mut drop))
        .transpose()?;
    let candidates = Candidates { bag, scan: of_all.as_ref().unwrap_or(&scan), wishes: wishes.companions };
    if named.is_empty() {
        let is_named_mask = |topic: &str| mask_topics.iter().any(|it| bag.topic(it).is_some_and(|it| it.name == topic));
        pass_over(&mut cameras, (&|topic| is_mask(topic) || is_named_mask(topic), "is a mask"), 1, &mut left_out);
    }
    let mut cameras = match depth_cameras(&cameras, wishes, &candidates, &mut left_out).with_context(in_bag)? {
        Some(cameras) if cameras.len() >= named.len() => cameras,
        _ => stereo_cameras(cameras, wishes, &scan, &mut left_out).with_context(in_bag)?,
    };
    candidates.add_masks(&mut cameras).with_context(in_bag)?;
    let count = cameras.len();
    ensure!(count <= MAX_CAMERAS, "{}: it has {count} cameras: choose at most {MAX_CAMERAS} with --camera", in_bag());
    let companions = || cameras.iter().flat_map(|camera| [&camera.depth, &camera.mask]);
    left_out.retain(|(topic, _)| companions().all(|used| used != topic));
    let missed = missed_cameras(&cameras, unreadable, wishes.rectified);
    for (topic, reason) in left_out {
        match missed.contains(&topic) {
            true => warn(Warning::new(Code::BadImage, format!("a camera is left out: {topic}{reason}"))),
            false => info!("left out: {topic}{reason}"),
        }
    }
    Ok((cameras, scan))
}

/// The image topics that would have been chosen beside some stereo cameras, if they could be read.
fn missed_cameras(used: &[Topics], mut unreadable: Vec<Topics>, rectified: bool) -> Vec<String> {
    unreadable.retain(|other| used.iter().all(|camera| camera.depth.is_empty() && camera.info != other.info));
    let chosen = choose([used, &unreadable].concat(), rectified, &mut Vec::new());
    chosen.into_iter().filter(|camera| unreadable.contains(camera)).map(|camera| camera.image).collect()
}

/// Each topic that is not used, and the words that follow its name to say why.
pub(super) type LeftOut = Vec<(String, String)>;
/// Which topics to leave out, and why.
pub(super) type Rule<'a> = (&'a dyn Fn(&str) -> bool, &'a str);

fn stereo_cameras(
    mut cameras: Vec<Topics>,
    wishes: &Wishes,
    scan: &Scan,
    left_out: &mut LeftOut,
) -> Result<Vec<Topics>> {
    if wishes.named.is_empty() {
        let measures = |topic: &str| scan.images[topic].as_ref().is_ok_and(|it| it.may_be_measurements);
        pass_over(&mut cameras, (&measures, "has signed numbers, as depth does"), 1, left_out);
        cameras = choose(cameras, wishes.rectified, left_out);
    }
    ensure!(
        cameras.len() >= wishes.named.len().max(2),
        "it lacks the cameras of a stereo pair, or one with depth: {}",
        verdicts(&cameras, left_out)
    );
    Ok(cameras)
}

pub(super) fn verdicts(usable: &[Topics], left_out: &LeftOut) -> String {
    let usable = usable.iter().map(|camera| format!("{} is usable", camera.image));
    Vec::from_iter(usable.chain(left_out.iter().map(|(topic, reason)| format!("{topic}{reason}")))).join("; ")
}

/// Applies a rule, if at least so many cameras are left by it.
pub(super) fn pass_over(cameras: &mut Vec<Topics>, (applies, reason): Rule, least: usize, left_out: &mut LeftOut) {
    if cameras.iter().filter(|camera| !applies(&camera.image)).count() >= least {
        let passed_over = cameras.extract_if(.., |camera| applies(&camera.image));
        left_out.extend(passed_over.map(|camera| (camera.image, format!(" {reason}"))));
    }
}

pub(super) fn rectification_reason(rectified: bool) -> &'static str {
    if rectified { "is not rectified" } else { "is rectified" }
}

fn named_topics<'a>(bag: &'a Bag, text: &str) -> Result<(&'a Topic, Option<&'a Topic>)> {
    let find = |name: &str, kinds: &[&str]| {
        bag.topic(name.trim()).map_or(Ok(()), Topic::require_cdr)?;
        bag.topic(name.trim()).filter(|topic| topic.messages > 0 && kinds.contains(&topic.kind.as_str())).with_context(
            || {
                let known: Vec<_> = bag.topics_of_kind(kinds).map(|topic| topic.name.as_str()).collect();
                format!("it has no {} on {name}: choose from [{}]", kinds[0], known.join(", "))
            },
        )
    };
    let (image, info) = text.split_once(',').map_or((text, None), |(image, info)| (image, Some(info)));
    Ok((
        find(image, &Transport::ALL.map(Transport::message_type))?,
        info.map(|info| find(info, &[INFO_KIND])).transpose()?,
    ))
}

/// `camera_info_3` for `image_3`, else the `camera_info` beside the topic, else the only one that names its frame.
fn info_topic(image: &str, scan: &Scan) -> Option<String> {
    let base = Transport::raw_topic(image);
    let (namespace, name) = base.split_at(base.rfind('/').map_or(0, |slash| slash + 1));
    let by_name =
        [name.replacen("image", "camera_info", 1), "camera_info".into()].map(|info| format!("{namespace}{info}"));
    by_name.into_iter().find(|info| scan.infos.contains_key(info)).or_else(|| {
        let frame = &scan.images.get(image)?.as_ref().ok()?.frame;
        let mut same_frame = scan.infos.iter().filter(|(_, info)| !frame.is_empty() && info.header.frame_id == *frame);
        same_frame.next().filter(|_| same_frame.next().is_none()).map(|(topic, _)| topic.clone())
    })
}

/// One topic for each camera that may be half of a stereo pair.
fn choose(mut cameras: Vec<Topics>, rectified: bool, left_out: &mut LeftOut) -> Vec<Topics> {
    let has_part = |topic: &str, parts: &[&str]| topic.split('/').any(|part| parts.contains(&part));
    let passed_over: [Rule; 3] = [
        (
            &|topic| topic.contains("depth") && !topic.contains("depthai") && !has_part(topic, &["left", "right"]),
            "is a depth image",
        ),
        (
            &|topic| has_part(topic, &["color", "rgb"]) && !has_part(topic, &["left", "right"]),
            "is a colour camera beside a pair",
        ),
        (&|topic| is_rectified(topic) != rectified, rectification_reason(rectified)),
    ];
    passed_over.into_iter().for_each(|rule| pass_over(&mut cameras, rule, 2, left_out));
    one_topic_each(cameras, left_out)
}

/// Leaves out the further topics of each camera, and puts the cameras in their order.
pub(super) fn one_topic_each(mut cameras: Vec<Topics>, left_out: &mut LeftOut) -> Vec<Topics> {
    let is_encoded = |topic: &str| topic.ends_with("_compressed") || Transport::raw_topic(topic) != topic;
    // Of one camera's topics, the one that is cheapest to read comes first.
    cameras.sort_by_key(|camera| (is_encoded(&camera.image), camera.image.contains("color"), camera.image.clone()));
    let mut chosen: Vec<Topics> = Vec::new();
    for camera in cameras {
        let is_same = |other: &&Topics| {
            (!camera.info.is_empty() && other.info == camera.info)
                || (!camera.depth.is_empty() && other.depth == camera.depth)
                || Transport::raw_topic(&camera.image) == Transport::raw_topic(&other.image)
        };
        match chosen.iter().find(is_same) {
            Some(other) => left_out.push((camera.image, format!(" shows the same camera as {}", other.image))),
            None => chosen.push(camera),
        }
    }
    chosen.sort_by_cached_key(|camera| camera_order(&camera.image));
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(images: &[&str], rectified: bool) -> Vec<String> {
        let topics = |image: &&str| {
            let namespace = image.trim_end_matches("/compressed").rsplit_once('/').unwrap().0;
            Topics { info: format!("{namespace}/camera_info"), ..Topics::without_info(image) }
        };
        choose(images.iter().map(topics).collect(), rectified, &mut Vec::new())
            .into_iter()
            .map(|camera| camera.image)
            .collect()
    }

    #[test]
    fn a_realsense_gives_its_infrared_pair() {
        let infrared = ["/camera/infra1/image_rect_raw", "/camera/infra2/image_rect_raw"];
        let all = ["/camera/color/image_raw", "/camera/depth/image_rect_raw", infrared[1], infrared[0]];
        assert_eq!(chosen(&all, true), infrared);
        assert_eq!(chosen(&all, false), infrared);
    }

    #[test]
    fn an_unreadable_topic_is_missed_only_if_it_would_be_a_camera_of_its_own() {
        let topics = |name: &str| {
            let info = format!("/{}/camera_info", name.rsplit_once('/').unwrap().0);
            Topics { info, ..Topics::without_info(&format!("/{name}")) }
        };
        let used = ["front/left/image_raw", "front/right/image_raw"].map(topics);
        let unreadable =
            ["front/left/image_h264", "front/color/image_raw", "front/depth/image", "rear/left/image_h264"];
        assert_eq!(missed_cameras(&used, unreadable.map(topics).into(), false), ["/rear/left/image_h264"]);
    }

    #[test]
    fn a_camera_with_several_topics_is_used_once() {
        let all = ["right", "left"].map(|side| {
            ["compressed", "raw", "raw/compressed", "raw/ffmpeg", "rect", "rect_color"]
                .map(|kind| format!("/{side}/image_{kind}"))
        });
        let all: Vec<_> = all.as_flattened().iter().map(String::as_str).collect();
        assert_eq!(chosen(&all, true), ["/left/image_rect", "/right/image_rect"]);
        assert_eq!(chosen(&all, false), ["/left/image_raw", "/right/image_raw"]);
    }
}
