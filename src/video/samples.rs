//! A short video of one simulated pair, which `scripts/make-video-samples` has coded. Each eighth picture is a keyframe.

pub const LEFT_H264: &[u8] = include_bytes!("samples/left.h264");
pub const RIGHT_H265: &[u8] = include_bytes!("samples/right.h265");
pub const SIZE: [usize; 2] = [324, 204];
pub const INTERVAL_NS: i64 = 66_666_667;

/// A sample's packets. Each begins with the access unit delimiter that the first does.
pub fn packets(sample: &[u8]) -> Vec<&[u8]> {
    let starts: Vec<_> = (0..sample.len()).filter(|&at| sample[at..].starts_with(&sample[..5])).collect();
    let ends = starts.iter().copied().skip(1).chain([sample.len()]);
    starts.iter().zip(ends).map(|(&start, end)| &sample[start..end]).collect()
}
