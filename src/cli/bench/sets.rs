//! The frame sets of a recording, decoded and held in memory.

use anyhow::{Context, Result};

use crate::cli::terminal;
use crate::image::{OwnedImage, Shot};
use crate::pipeline::Findings;
use crate::pipeline::sync::{Stamped, Synchronizer};
use crate::player::video::{DecodedAhead, Played, pools_in};
use crate::recording::Event;
use crate::selftest::storage::{ImageStore, MemoryKind, StoredImage};
use crate::video::{Decoded, Loss};
use crate::warning::{Code, Warning};
use crate::{Error, FrameSet, ImuSample, Player};

pub struct Loaded {
    pub sets: Vec<Vec<Shot<StoredImage>>>,
    /// Empty unless the IMU is fused.
    pub samples: Vec<ImuSample>,
}

/// Decodes the first `count` frame sets into `memory`.
pub fn load(
    Player { recording, params, start: (_, inputs), .. }: &Player,
    count: usize,
    memory: MemoryKind,
    findings: &mut Findings,
) -> Result<Loaded> {
    let mut store = ImageStore::new(memory)?;
    let (mut synchronizer, mut sets) = (Synchronizer::new(inputs.len(), params.sync_limits()), Vec::new());
    let bar = terminal::progress("decoding", recording.expected_sets().min(count));
    let (mut events, mut samples) =
        (DecodedAhead::new(recording.play(params.num_cameras)?, pools_in(None)), Vec::new());
    while sets.len() < count {
        let (input, stamped) = match events.next().transpose()? {
            Some(Played::Event(Event::Image { camera, image, .. })) => {
                (camera, image.and_then(|message| Ok((message.header.stamp.ns(), message.into_image()?))))
            }
            Some(Played::Picture { camera, header, decoded: Ok(Decoded::Host(image)), .. }) => {
                (camera, Ok((header.stamp.ns(), image.erased())))
            }
            Some(Played::Picture { camera, decoded: Err(Loss::Refused(problem)), .. }) => {
                (camera, Err(Error::Image(problem)))
            }
            Some(Played::Picture { camera, decoded: Err(Loss::Missing | Loss::Gap | Loss::Damaged), .. }) => {
                let image = &recording.cameras[camera].image;
                let message =
                    format!("the video of {image} is interrupted, and pictures are left out: `rigodom run` says why");
                findings.add(Warning::new(Code::VideoInterrupted, message).of_cameras([camera]));
                continue;
            }
            Some(Played::Event(Event::Warning(warning))) => {
                findings.add(warning);
                continue;
            }
            Some(Played::Event(Event::Imu(batch, _))) => {
                samples.extend(batch);
                continue;
            }
            Some(_) => continue,
            None => break,
        };
        let Some(camera) = inputs.iter().position(|&known| known == input) else { continue };
        let (stamp_ns, image) = stamped.with_context(|| recording.cameras[input].image.clone())?;
        synchronizer.push(camera, stamp_ns, store.insert(OwnedImage::copy_of(image.view()?))?);
        synchronizer.warnings.drain(..).for_each(|warning| findings.add(warning));
        sets.extend(std::iter::from_fn(|| synchronizer.pop()));
        bar.set_position(sets.len() as u64);
    }
    synchronizer.flush();
    let shot = |(camera, slot): (usize, Option<Stamped<StoredImage>>)| {
        slot.map(|it| Shot { camera, stamp_ns: it.stamp_ns, content: it.image })
    };
    let sets = sets.into_iter().chain(std::iter::from_fn(|| synchronizer.pop())).take(count);
    let sets = sets.map(|set| set.images.into_iter().enumerate().filter_map(shot).collect()).collect();
    Ok(Loaded { sets, samples })
}

pub fn newest(shots: &[Shot<StoredImage>]) -> i64 {
    shots.iter().map(|shot| shot.stamp_ns).max().unwrap_or_default()
}

/// Two or more frame sets, forwards then backwards without end, under stamps that keep rising.
pub fn back_and_forth(sets: &[Vec<Shot<StoredImage>>]) -> impl Iterator<Item = crate::Result<FrameSet<'_>>> {
    let mut recorded_ns = newest(&sets[0]);
    let mut played_ns = recorded_ns;
    sets.iter().chain(sets[1..sets.len() - 1].iter().rev()).cycle().map(move |shots| {
        played_ns += (newest(shots) - recorded_ns).abs();
        recorded_ns = newest(shots);
        let mut set = FrameSet::new();
        for shot in shots {
            shot.content.insert_into(&mut set, shot.camera, shot.stamp_ns - recorded_ns + played_ns)?;
        }
        Ok(set)
    })
}
