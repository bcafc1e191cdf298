//! Puts a bag's images in the order of their stamps, so that a topic that was recorded late or in bursts loses none.
//!
//! Each camera's own order is kept. So is that of the recording wherever the stamps are not of one clock, which leaves
//! loops, strays and clock offsets to the pipeline, as in the node.

use std::collections::VecDeque;

/// The most that waits for a late topic: six seconds of six 720p cameras, or a minute of one VGA pair.
const MAX_HELD_BYTES: usize = 1 << 30;
/// The next images of two cameras are nearer than this, if they have one clock.
const SAME_CLOCK_NS: u64 = 1_000_000_000;

/// A message of a bag.
pub(super) struct Recorded {
    /// An index of the topics that are played.
    pub topic: usize,
    /// When it was recorded, from the first image.
    pub elapsed_ns: i64,
    pub data: Vec<u8>,
}

struct Held {
    /// Its place in the recording.
    number: u64,
    /// `None` for what is no image, or is broken.
    stamp_ns: Option<i64>,
    message: Recorded,
}

impl Held {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.message.data.len()
    }
}

/// One camera's images.
struct Lane {
    held: VecDeque<Held>,
    /// How many the bag has yet to give.
    to_come: u64,
    /// The stamp and the time of recording of the last one that has left.
    last: Option<(i64, i64)>,
}

impl Lane {
    /// The stamp of the next image, if it is later than the last one's and earlier than that of the one after it.
    fn next_ns(&self) -> Option<i64> {
        let stamp_ns = self.held.front()?.stamp_ns?;
        let is_stray = self.held.get(1).and_then(|after| after.stamp_ns).is_some_and(|after_ns| after_ns < stamp_ns);
        (!is_stray && self.last.is_none_or(|(last_ns, _)| stamp_ns > last_ns)).then_some(stamp_ns)
    }

    /// The stamps of the other cameras' images that belong before the next one.
    fn overtaken_by(&self) -> Option<std::ops::Range<i64>> {
        let (stamp_ns, elapsed_ns) = (self.next_ns()?, self.held.front()?.message.elapsed_ns);
        // A pause shows in the times of recording too, and a step of the camera's clock does not.
        let is_on_time = |&(last_ns, then_ns): &(i64, i64)| {
            stamp_ns - last_ns < elapsed_ns.saturating_sub(then_ns).saturating_add_unsigned(SAME_CLOCK_NS)
        };
        let since_ns = self.last.filter(is_on_time).map_or(stamp_ns, |(last_ns, _)| last_ns);
        Some(since_ns.saturating_sub_unsigned(SAME_CLOCK_NS)..stamp_ns)
    }
}

pub(super) struct StampOrder {
    lanes: Vec<Lane>,
    /// The messages that are no images. They keep their place among the images that were not late.
    others: VecDeque<Held>,
    count: u64,
    held_bytes: usize,
    /// The stamp of the last image that has left, and the time that it was given.
    last: Option<(i64, i64)>,
}

impl StampOrder {
    /// For cameras that have this many images each.
    pub fn new(images: impl IntoIterator<Item = u64>) -> Self {
        let lanes = images.into_iter().map(|to_come| Lane { held: VecDeque::new(), to_come, last: None }).collect();
        Self { lanes, others: VecDeque::new(), count: 0, held_bytes: 0, last: None }
    }

    /// Takes the bag's next message. An image comes with its camera, and its stamp if that can be read.
    pub fn push(&mut self, message: Recorded, image: Option<(usize, Option<i64>)>) {
        let held = Held { number: self.count, stamp_ns: image.and_then(|(_, stamp_ns)| stamp_ns), message };
        (self.count, self.held_bytes) = (self.count + 1, self.held_bytes + held.bytes());
        match image.map(|(camera, _)| &mut self.lanes[camera]) {
            Some(lane) => {
                lane.to_come = lane.to_come.saturating_sub(1);
                lane.held.push_back(held);
            }
            None => self.others.push_back(held),
        }
    }

    /// Waits for nothing more, at the end of the bag.
    pub fn end(&mut self) {
        self.lanes.iter_mut().for_each(|lane| lane.to_come = 0);
    }

    /// The next message to play, once it is known. A late image gets the time at which it was due.
    pub fn pop(&mut self) -> Option<Recorded> {
        let fronts =
            self.lanes.iter().enumerate().filter_map(|(camera, lane)| Some((lane.held.front()?.number, camera)));
        let earliest = fronts.min();
        let is_before_images = |other: &Held| earliest.is_none_or(|(number, _)| other.number < number);
        let held = match self.others.front().is_some_and(is_before_images) {
            true => self.others.pop_front()?,
            false => self.pop_image(earliest?.1)?,
        };
        self.held_bytes -= held.bytes();
        Some(held.message)
    }

    /// `earliest` is the camera whose next image was recorded first.
    fn pop_image(&mut self, earliest: usize) -> Option<Held> {
        if self.held_bytes <= MAX_HELD_BYTES && self.lanes.iter().any(|lane| lane.held.is_empty() && lane.to_come > 0) {
            return None;
        }
        let (before, due_ns) = (self.lanes[earliest].overtaken_by(), self.lanes[earliest].held[0].message.elapsed_ns);
        let next = self.lanes.iter().enumerate().filter_map(|(camera, lane)| Some((lane.next_ns()?, camera)));
        let overtaking = next.filter(|(stamp_ns, _)| before.as_ref().is_some_and(|before| before.contains(stamp_ns)));
        let camera = overtaking.min().map_or(earliest, |(_, camera)| camera);
        let lane = &mut self.lanes[camera];
        let (next_ns, mut held) = (lane.next_ns(), lane.held.pop_front()?);
        lane.last = held.stamp_ns.map(|stamp_ns| (stamp_ns, held.message.elapsed_ns)).or(lane.last);
        let of_same_instant = self.last.filter(|&(last_ns, _)| Some(last_ns) == next_ns);
        held.message.elapsed_ns = of_same_instant.map_or(due_ns, |(_, then_ns)| then_ns);
        self.last = held.stamp_ns.zip(Some(held.message.elapsed_ns));
        Some(held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: i64 = 1_000_000;

    /// The camera and the stamp of 100 frames of a pair, as recorded and as played. `timing` gives the stamp and the
    /// time of recording by the camera and the true time, all in milliseconds.
    fn orders(timing: impl Fn(usize, i64) -> [i64; 2]) -> [Vec<(usize, i64)>; 2] {
        let mut images: Vec<_> = (0..200).map(|at| (at % 2, timing(at % 2, 50 * (at / 2) as i64))).collect();
        images.sort_by_key(|&(_, [_, recorded_ms])| recorded_ms);
        let (mut order, mut played) = (StampOrder::new([100; 2]), Vec::new());
        for (topic, &(camera, [stamp_ms, recorded_ms])) in images.iter().enumerate() {
            let message = Recorded { topic, elapsed_ns: recorded_ms * MS, data: Vec::new() };
            order.push(message, Some((camera, Some(stamp_ms * MS))));
            played.extend(std::iter::from_fn(|| order.pop()));
        }
        assert!(played.is_sorted_by_key(|message| message.elapsed_ns) && order.held_bytes == 0);
        let image = |index: usize| (images[index].0, images[index].1[0]);
        [(0..200).map(image).collect(), played.iter().map(|message| image(message.topic)).collect()]
    }

    #[test]
    fn a_topic_that_is_late_or_comes_in_bursts_is_played_by_its_stamps_even_across_a_pause() {
        for delay_ms in [10, 120, 700, 3000, 60_000] {
            for recorded_ms in [|ms: i64, delay_ms: i64| ms + delay_ms, |ms, burst_ms| (ms / burst_ms + 1) * burst_ms] {
                let [_, played] = orders(|camera, ms| {
                    let ms = if ms < 2000 { ms } else { ms + 1500 };
                    [ms, if camera == 1 { recorded_ms(ms, delay_ms) } else { ms }]
                });
                assert!(played.is_sorted_by_key(|&(_, stamp_ms)| stamp_ms), "{delay_ms} ms: {played:?}");
            }
        }
    }

    #[test]
    fn loops_and_other_clocks_keep_the_order_of_the_recording() {
        let stamps: [fn(usize, i64) -> i64; 4] = [
            |_, ms| ms % 500,
            |_, ms| ms % 2000,
            |camera, ms| ms + 10_000 * camera as i64,
            |camera, ms| if camera == 0 && ms >= 1000 { ms + 3_600_000 } else { ms },
        ];
        for stamp_ms in stamps {
            let [recorded, played] = orders(|camera, ms| [stamp_ms(camera, ms), ms]);
            assert_eq!(played, recorded);
        }
    }

    #[test]
    fn a_stray_future_stamp_does_not_hold_its_camera_back() {
        let [_, played] = orders(|camera, ms| [if (camera, ms) == (0, 1000) { 1801 } else { ms }, ms]);
        assert!(
            played.iter().position(|&image| image == (0, 1801)) < played.iter().position(|&image| image == (1, 1100))
        );
    }
}
