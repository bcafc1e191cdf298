//! Which of a camera's packets can be decoded.
//!
//! After a lost packet a decoder shows wrong pictures and reports nothing. So loss is found here, from the headers and
//! the stamps, and nothing more is let through until a keyframe.

use std::collections::{BTreeMap, BTreeSet};

use rusty_h265::nal::split_annex_b;

use super::cadence::Cadence;
use super::h264::H264;
use super::h265::H265;
use super::headers::{Codec, Format, Headers, Nal, Picture, SetId};
use super::{Loss, unless_it_panics};

const START_CODE: [u8; 4] = [0, 0, 0, 1];
/// Real ones have under a kilobyte. This bounds what is kept of a stream.
const MAX_PARAMETER_SET_BYTES: usize = 1 << 14;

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
    /// Labels lie, so the codec is that of the last parameter sets.
    headers: Option<(Codec, Box<dyn Headers>)>,
    /// An encoder may send them only once.
    sets: BTreeMap<SetId, Vec<u8>>,
    /// That of the pictures that are let through, or why a keyframe is awaited.
    format: Result<Format, Loss>,
    cadence: Cadence,
    /// The stamp and the length of the last packet with a picture.
    last: Option<(i64, usize)>,
}

impl Default for Stream {
    fn default() -> Self {
        Self { headers: None, sets: BTreeMap::new(), format: Err(Loss::Start), cadence: Cadence::default(), last: None }
    }
}

impl Stream {
    /// `Ok(None)` is for a packet with no picture in it.
    pub fn push(&mut self, stamp_ns: i64, packet: &[u8]) -> Result<Option<AccessUnit>, Loss> {
        if self.last == Some((stamp_ns, packet.len())) {
            return Err(Loss::Repeated);
        }
        let (picture, bytes) = match unless_it_panics(|| self.read(packet)) {
            Ok(Some(read)) => read,
            Ok(None) => return Ok(None),
            Err(loss) => return Err(self.interrupt(loss)),
        };
        let step_ns = self.last.replace((stamp_ns, packet.len())).map(|(last_ns, _)| stamp_ns.saturating_sub(last_ns));
        if step_ns.is_some_and(|step_ns| step_ns < 0) {
            self.start_again();
        }
        let may_hide_a_loss = self.cadence.advance(step_ns, &picture);
        let Picture { format, is_keyframe, has_references, .. } = picture;
        let is_start = self.format != Ok(format);
        match self.format.clone() {
            _ if is_keyframe => self.format = Ok(format),
            Err(loss) => return Err(loss),
            Ok(_) if is_start => return Err(self.interrupt(Loss::Damaged)),
            Ok(_) if !has_references => return Err(self.interrupt(Loss::Missing)),
            Ok(_) if may_hide_a_loss => return Err(self.interrupt(Loss::Gap)),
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

    /// Waits for a keyframe as at the start, but keeps the parameter sets.
    pub fn start_again(&mut self) {
        self.format = Err(Loss::Start);
    }

    fn read(&mut self, packet: &[u8]) -> Result<Option<(Picture, Vec<u8>)>, Loss> {
        let mut nals = split_annex_b(packet);
        nals.retain(|nal| !nal.is_empty());
        if let Some(codec) = nals.iter().find_map(|nal| Codec::of_parameter_set(nal)) {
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
                Nal::Slice(_, None) if picture.is_none() => {
                    return Err(codec.refusal("has a picture in several messages", "send all its slices in one"));
                }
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
