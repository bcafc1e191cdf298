//! The headers of H.264. A lost picture shows in `frame_num`, which counts the pictures that others may refer to.

use h264_reader::Context;
use h264_reader::nal::pps::PicParameterSet;
use h264_reader::nal::slice::{DecRefPicMarking, MemoryManagementControlOperation, SliceFamily, SliceHeader};
use h264_reader::nal::sps::{FrameMbsFlags, SeqParameterSet};
use h264_reader::nal::{Nal as _, RefNal, UnitType};

use super::Loss;
use super::headers::{Codec, Format, Headers, Nal, Picture, Samples, SetId, damaged};

const MACROBLOCK_SIDE: u32 = 16;

#[derive(Default)]
pub struct H264 {
    sets: Context,
    /// `PrevRefFrameNum` of the standard's section 7.4.3.
    last_reference: u32,
}

impl Headers for H264 {
    fn read(&mut self, nal: &[u8]) -> Result<Nal, Loss> {
        let nal = RefNal::new(nal, &[], true);
        match nal.header().map_err(damaged)?.nal_unit_type() {
            UnitType::SeqParameterSet => {
                let sps = SeqParameterSet::from_bits(nal.rbsp_bits()).map_err(damaged)?;
                let id = SetId::Sequence(sps.id().id());
                self.sets.put_seq_param_set(sps);
                Ok(Nal::ParameterSet(id))
            }
            UnitType::PicParameterSet => {
                let pps = PicParameterSet::from_bits(&self.sets, nal.rbsp_bits()).map_err(damaged)?;
                let id = SetId::Picture(pps.pic_parameter_set_id.id());
                self.sets.put_pic_param_set(pps);
                Ok(Nal::ParameterSet(id))
            }
            UnitType::SliceLayerWithoutPartitioningIdr | UnitType::SliceLayerWithoutPartitioningNonIdr => {
                self.read_slice(&nal)
            }
            _ => Ok(Nal::Other),
        }
    }
}

impl H264 {
    fn read_slice(&mut self, nal: &RefNal) -> Result<Nal, Loss> {
        let header = nal.header().map_err(damaged)?;
        let (slice, sps, pps) =
            SliceHeader::from_bits(&self.sets, &mut nal.rbsp_bits(), header, None).map_err(damaged)?;
        let format = format_of(sps)?;
        if slice.slice_type.family == SliceFamily::B {
            return Err(Codec::H264.refusal_of_b_frames());
        }
        let sets = vec![SetId::Sequence(sps.id().id()), SetId::Picture(pps.pic_parameter_set_id.id())];
        if slice.first_mb_in_slice != 0 {
            return Ok(Nal::Slice(sets, None));
        }

        let (frame_num, number_cycle) = (u32::from(slice.frame_num), 1 << sps.log2_max_frame_num());
        let has_references = frame_num == (self.last_reference + 1) % number_cycle;
        let resets = |operation: &_| matches!(operation, MemoryManagementControlOperation::AllRefPicturesUnused);
        match &slice.dec_ref_pic_marking {
            Some(DecRefPicMarking::Adaptive(operations)) if operations.iter().any(resets) => self.last_reference = 0,
            Some(_) => self.last_reference = frame_num,
            None => {}
        }
        let is_keyframe = slice.idr_pic_id.is_some();
        Ok(Nal::Slice(sets, Some(Picture { format, is_keyframe, has_references, number_cycle })))
    }
}

fn format_of(sps: &SeqParameterSet) -> Result<Format, Loss> {
    let chroma = &sps.chroma_info;
    Codec::H264.check(Samples {
        coded_size: [sps.pic_width_in_mbs(), sps.pic_height_in_map_units()]
            .map(|side| side.saturating_mul(MACROBLOCK_SIDE)),
        chroma_format_idc: chroma.chroma_format.to_u32(),
        bits: 8 + chroma.bit_depth_luma_minus8.max(chroma.bit_depth_chroma_minus8),
        is_interlaced: sps.frame_mbs_flags != FrameMbsFlags::Frames,
    })?;
    if chroma.qpprime_y_zero_transform_bypass_flag {
        return Err(Codec::H264.refusal("is lossless", "give the encoder a QP above 0"));
    }
    let (width, height) = sps.pixel_dimensions().map_err(damaged)?;
    Ok(Format { codec: Codec::H264, size: [width as usize, height as usize] })
}
