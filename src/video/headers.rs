//! What the headers of either codec say, in the same terms.

use super::Loss;

/// The largest picture, which bounds a decoder's memory. It is NVDEC's largest in H.264.
const MAX_SIDE: u32 = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    H264,
    H265,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Format {
    pub codec: Codec,
    /// Of the part that is shown.
    pub size: [usize; 2],
}

/// Names a parameter set: of the video, of the sequence, or of pictures. They sort in the order that a decoder needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SetId {
    Video(u8),
    Sequence(u8),
    Picture(u8),
}

/// One NAL unit.
pub enum Nal {
    ParameterSet(SetId),
    /// With the parameter sets that it needs, and its picture if it is the first of one.
    Slice(Vec<SetId>, Option<Picture>),
    /// Nothing that changes a pixel.
    Other,
}

pub struct Picture {
    pub format: Format,
    pub is_keyframe: bool,
    /// Whether the pictures that it refers to have come, going by their numbers.
    pub has_references: bool,
    /// Those numbers start again after this many pictures.
    pub number_cycle: u32,
}

/// Reads a stream's NAL units in their order.
pub trait Headers: Send {
    fn read(&mut self, nal: &[u8]) -> Result<Nal, Loss>;
}

/// What a sequence parameter set says of the samples.
pub struct Samples {
    pub coded_size: [u32; 2],
    pub chroma_format_idc: u32,
    pub bits: u8,
    pub is_interlaced: bool,
}

impl Codec {
    /// The codec of which this NAL unit is a video or sequence parameter set. In the other, no camera's stream has that header.
    pub fn of_parameter_set(nal: &[u8]) -> Option<Self> {
        match nal {
            [0x27 | 0x47 | 0x67, ..] => Some(Self::H264),
            [0x40 | 0x42, 0x01, ..] => Some(Self::H265),
            _ => None,
        }
    }

    /// Refuses what NVDEC or the CPU's decoder cannot do, so that a stream works on both or on neither.
    pub fn check(
        self,
        Samples { coded_size: [width, height], chroma_format_idc, bits, is_interlaced }: Samples,
    ) -> Result<(), Loss> {
        const FIX: &str = "have the encoder send yuv420p or NV12";
        match chroma_format_idc {
            0 => Err(self.refusal("is grey (4:0:0)", FIX)),
            2 => Err(self.refusal("is 4:2:2", FIX)),
            3.. => Err(self.refusal("is 4:4:4", FIX)),
            _ if bits != 8 => Err(self.refusal(&format!("has {bits} bits a sample"), FIX)),
            _ if is_interlaced => Err(self.refusal("is interlaced", "have the encoder send whole frames")),
            _ if width.max(height) > MAX_SIDE => {
                Err(self.refusal(&format!("is {width}x{height}"), &format!("keep each side within {MAX_SIDE}")))
            }
            _ => Ok(()),
        }
    }

    /// Pictures that come out of the order of their exposure would hold up each pose.
    pub fn refusal_of_b_frames(self) -> Loss {
        self.refusal("has B-frames", "turn them off in the encoder, as with max_b_frames: 0")
    }

    pub fn refusal(self, fault: &str, fix: &str) -> Loss {
        let name = if self == Self::H264 { "H.264" } else { "H.265" };
        Loss::Refused(format!("its {name} video {fault}, which is not decoded: {fix}"))
    }
}

/// For `map_err`.
pub fn damaged<E>(_: E) -> Loss {
    Loss::Damaged
}
