//! One camera's decoder: NVDEC while that serves, and else the CPU.

use super::cpu::CpuDecoder;
use super::headers::{Codec, Format};
use super::stream::AccessUnit;
use super::{Loss, Stream};
use crate::cuda::{Fault, Nvdec, NvdecError, Surface, SurfacePool, VideoCodec};
use crate::image::OwnedImage;
use crate::warning::{Code, Warning};

/// A picture's luma, where it was decoded.
pub enum Decoded {
    Host(OwnedImage),
    Device(Surface),
}

pub struct Decoder {
    stream: Stream,
    /// `None` once the GPU is given up.
    nvdec: Option<Nvdec>,
    /// A format for which NVDEC could not be set up.
    unsupported: Option<Format>,
    /// While it is the one that has the stream's pictures.
    cpu: Option<CpuDecoder>,
    warn: Box<dyn Fn(Warning) + Send>,
}

impl Decoder {
    /// Decodes into the surfaces of `pool`, or on the CPU if there is none. `warn` hears why NVDEC is not used.
    pub fn new(pool: Option<Result<SurfacePool, Fault>>, warn: impl Fn(Warning) + Send + 'static) -> Self {
        let nvdec = pool.and_then(|pool| pool.and_then(Nvdec::new).inspect_err(|fault| warn(on_cpu(fault))).ok());
        Self { stream: Stream::default(), nvdec, unsupported: None, cpu: None, warn: Box::new(warn) }
    }

    /// Takes a camera's next packet, and blocks until it is decoded. `None` is for one with no picture in it.
    pub fn decode(&mut self, stamp_ns: i64, packet: &[u8]) -> Option<Result<Decoded, Loss>> {
        if self.nvdec.take_if(|nvdec| nvdec.pool().is_refused()).is_some() && self.cpu.is_none() {
            self.stream.interrupt(Loss::GpuFault);
        }
        let unit = self.stream.push(stamp_ns, packet).transpose()?;
        Some(unit.and_then(|unit| self.decode_unit(&unit).map_err(|loss| self.stream.interrupt(loss))))
    }

    /// Gives a packet up, and with it those up to the next keyframe. Its parameter sets are kept.
    pub fn skip(&mut self, stamp_ns: i64, packet: &[u8]) -> Option<Loss> {
        Some(
            self.stream
                .push(stamp_ns, packet)
                .transpose()?
                .map_or_else(|loss| loss, |_| self.stream.interrupt(Loss::Shed)),
        )
    }

    /// Keeps the parameter sets of a packet that comes before the part which is played.
    pub fn overhear(&mut self, stamp_ns: i64, packet: &[u8]) {
        _ = self.stream.push(stamp_ns, packet);
        self.stream.start_again();
    }

    fn decode_unit(&mut self, unit: &AccessUnit) -> Result<Decoded, Loss> {
        if unit.is_start {
            self.cpu = None;
        }
        if let Some(nvdec) = self.nvdec.as_mut().filter(|_| self.cpu.is_none() && self.unsupported != Some(unit.format))
        {
            match decode_on_gpu(nvdec, unit) {
                Ok(surface) if surface.size() == unit.format.size => return Ok(Decoded::Device(surface)),
                Ok(_) | Err(NvdecError::Damaged) => return Err(Loss::Damaged),
                Err(NvdecError::Unsupported(fault)) => {
                    let [width, height] = unit.format.size;
                    self.unsupported = Some(unit.format);
                    (self.warn)(on_cpu(&fault.during(format_args!("at {width}x{height}"))));
                }
                Err(NvdecError::Fault(fault)) => {
                    self.nvdec = None;
                    (self.warn)(on_cpu(&fault));
                }
            }
        }
        if unit.is_start {
            self.cpu = Some(CpuDecoder::new(unit.format.codec));
        }
        self.cpu.as_mut().ok_or(Loss::GpuFault)?.decode(unit).map(Decoded::Host)
    }
}

fn decode_on_gpu(nvdec: &mut Nvdec, unit: &AccessUnit) -> Result<Surface, NvdecError> {
    if unit.is_start {
        let codec = match unit.format.codec {
            Codec::H264 => VideoCodec::cudaVideoCodec_H264,
            Codec::H265 => VideoCodec::cudaVideoCodec_HEVC,
        };
        nvdec.restart(codec).map_err(NvdecError::Unsupported)?;
    }
    nvdec.decode(&unit.bytes)
}

fn on_cpu(fault: &Fault) -> Warning {
    Warning::new(Code::NoNvdec, format!("video is decoded on the CPU, as NVDEC cannot be used: {fault}"))
}
