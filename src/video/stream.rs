//! Which of a camera's packets can be decoded.
//!
//! After a lost packet a decoder shows wrong pictures and reports nothing. So loss is found here, from the headers and
//! the stamps, and nothing more is let through until a keyframe.

use std::collections::{BTreeMap, BTreeSet};

use rusty_h265::nal::split_annex_b;

use super::h264::H264;
use super::h265::H265;
use super::headers::{Codec, Format, Headers, Nal, Picture, SetId};
use super::{Loss, unless_it_panics};

const START_CODE: [u8; 4] = [0, 0, 0, 1];
/// Real ones have under a kilobyte. This bounds what is kept of a stream.
const MAX_PARAMETER_SET_BYTES: usize = 1 << 14;
/// How much of the usual step between stamps each new one makes up.
const STEP_SHARE: f64 = 0.1;

/// One picture that can be decoded.
pub struct AccessUnit {
    /// Its parameter sets and its slices in Annex B form, and nothing else.
    pub bytes: Vec<u8>,
    pub format: Format,
    /// Whether a decoder must start anew with it.
    pub is_start: bool,
}

/// One camera's packets, in their order.
pub struct Stream {
    /// Labels lie, so the codec is that of the last sequence parameter set.
    headers: Option<(Codec, Box<dyn Headers>)>,
    /// An encoder may send them only once.
    sets: BTreeMap<SetId, Vec<u8>>,
    /// That of the pictures that are let through, or why a keyframe is awaited.
    format: Result<Format, Loss>,
    cadence: Cadence,
}

impl Default for Stream {
    fn default() -> Self {
        Self { headers: None, sets: BTreeMap::new(), format: Err(Loss::Start), cadence: Cadence::default() }
    }
}

impl Stream {
    /// `Ok(None)` is for a packet with no picture in it.
    pub fn push(&mut self, stamp_ns: i64, packet: &[u8]) -> Result<Option<AccessUnit>, Loss> {
        if self.cadence.last_ns == Some(stamp_ns) {
            return Err(Loss::Repeated);
        }
        let (picture, bytes) = match unless_it_panics(|| self.read(packet)) {
            Ok(Some(read)) => read,
            Ok(None) => return Ok(None),
            Err(loss) => return Err(self.interrupt(loss)),
        };
        let may_hide_a_loss = self.cadence.advance(stamp_ns, &picture);
        let Picture { format, is_keyframe, has_references, .. } = picture;
        let is_start = self.format != Ok(format);
        match self.format.clone() {
            _ if is_keyframe => self.format = Ok(format),
            Err(loss) => return Err(loss),
            Ok(_) if is_start => return Err(self.interrupt(Loss::Damaged)),
            Ok(_) if may_hide_a_loss || !has_references => return Err(self.interrupt(Loss::Missing)),
            Ok(_) => {}
        }
        // An H.265 keyframe may go on from earlier pictures' numbers, so a decoder must not have missed any.
        let is_start = is_start || (is_keyframe && format.codec == Codec::H265);
        Ok(Some(AccessUnit { bytes, format, is_start }))
    }

    /// Lets nothing through until a keyframe. Returns why: the first cause stands, unless the stream is refused.
    pub fn interrupt(&mut self, loss: Loss) -> Loss {
        match &self.format {
            Err(first) if !matches!(loss, Loss::Refused(_)) => first.clone(),
            _ => {
                self.format = Err(loss.clone());
                loss
            }
        }
    }

    fn read(&mut self, packet: &[u8]) -> Result<Option<(Picture, Vec<u8>)>, Loss> {
        let mut nals = split_annex_b(packet);
        nals.retain(|nal| !nal.is_empty());
        if let Some(codec) = nals.iter().find_map(|nal| Codec::of_sequence(nal)) {
            self.switch_to(codec);
        }
        let (codec, headers) = self.headers.as_mut().ok_or(Loss::Start)?;
        let (mut picture, mut needed, mut slices) = (None, BTreeSet::new(), Vec::new());
        for nal in nals {
            match headers.read(nal)? {
                Nal::ParameterSet(_) if nal.len() > MAX_PARAMETER_SET_BYTES => return Err(Loss::Damaged),
                Nal::ParameterSet(id) => _ = self.sets.insert(id, nal.into()),
                Nal::Slice(_, Some(_)) if picture.is_some() => {
                    return Err(codec.refusal("has several pictures in a message", "send each with its own stamp"));
                }
                Nal::Slice(_, None) if picture.is_none() => return Err(Loss::Damaged),
                Nal::Slice(sets, starts) => {
                    picture = picture.or(starts);
                    needed.extend(sets);
                    slices.push(nal);
                }
                Nal::Other => {}
            }
        }
        let Some(picture) = picture else { return Ok(None) };
        let sets = needed.iter().map(|id| self.sets.get(id).map(Vec::as_slice)).collect::<Option<Vec<_>>>();
        let nals = sets.ok_or(Loss::Damaged)?.into_iter().chain(slices);
        Ok(Some((picture, nals.flat_map(|nal| [&START_CODE[..], nal]).collect::<Vec<_>>().concat())))
    }

    fn switch_to(&mut self, codec: Codec) {
        if self.headers.as_ref().is_none_or(|(known, _)| *known != codec) {
            let headers: Box<dyn Headers> = match codec {
                Codec::H264 => Box::new(H264::default()),
                Codec::H265 => Box::new(H265::default()),
            };
            self.headers = Some((codec, headers));
            self.sets.clear();
        }
    }
}

/// How often pictures and keyframes come.
#[derive(Default)]
struct Cadence {
    last_ns: Option<i64>,
    usual_step_ns: Option<f64>,
    /// How many pictures have come since the last keyframe, that one included.
    age: u32,
    /// How many the group before had, once there has been one.
    group: Option<u32>,
    has_had_keyframe: bool,
}

impl Cadence {
    /// Returns whether enough pictures may be missing before this one to give it the number that was due.
    ///
    /// Numbers start again at each keyframe and after each cycle. A shorter gap between stamps is no loss unless the
    /// numbers say so, as an encoder may skip a frame.
    fn advance(&mut self, stamp_ns: i64, &Picture { is_keyframe, number_cycle, .. }: &Picture) -> bool {
        let step_ns = self.last_ns.replace(stamp_ns).map(|last_ns| stamp_ns.saturating_sub(last_ns) as f64);
        let missing =
            step_ns.zip(self.usual_step_ns).map_or(0.0, |(step_ns, usual_ns)| (step_ns / usual_ns).round() - 1.0);
        if let Some(step_ns) = step_ns.filter(|&step_ns| step_ns > 0.0) {
            let usual_ns = self.usual_step_ns.get_or_insert(step_ns);
            *usual_ns += STEP_SHARE * (step_ns.min(2.0 * *usual_ns) - *usual_ns);
        }
        let age = self.age;
        self.age = age.saturating_add(1);
        if is_keyframe {
            self.group = std::mem::replace(&mut self.has_had_keyframe, true).then_some(age);
            self.age = 1;
            return false;
        }
        let to_next_keyframe = self.group.unwrap_or(2).saturating_sub(age);
        let from_there = age.saturating_sub(1) % number_cycle + 1;
        let went_back = step_ns.is_some_and(|step_ns| step_ns < 0.0);
        went_back || missing >= f64::from(to_next_keyframe.saturating_add(from_there).min(number_cycle))
    }
}
