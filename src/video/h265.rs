//! The headers of H.265. A lost picture shows in the next one's reference picture set, which names it by its order count.

use std::collections::BTreeMap;

use rusty_h265::bits::BitReader;
use rusty_h265::nal::{NalHeader, NalType, unescape};
use rusty_h265::ps::{Pps, Sps, parse_pps, parse_sps, parse_vps};
use rusty_h265::slice::{SliceHeader, parse_slice_header};

use super::Loss;
use super::headers::{Codec, Format, Headers, Nal, Picture, Samples, SetId, damaged};

const NAL_HEADER_BYTES: usize = 2;

#[derive(Default)]
pub struct H265 {
    sequences: BTreeMap<u8, Sps>,
    pictures: BTreeMap<u8, Pps>,
    /// The low bits of the order counts of the pictures that a decoder holds.
    held: Vec<u32>,
}

impl Headers for H265 {
    fn read(&mut self, nal: &[u8]) -> Result<Nal, Loss> {
        let header = NalHeader::parse(nal).ok_or(Loss::Damaged)?;
        let payload = || unescape(&nal[NAL_HEADER_BYTES..]).data;
        match header.nal_type {
            _ if header.layer_id != 0 => Ok(Nal::Other),
            NalType::Vps => Ok(Nal::ParameterSet(SetId::Video(parse_vps(&payload()).map_err(damaged)?.id))),
            NalType::Sps => {
                let sps = parse_sps(&payload()).map_err(damaged)?;
                let id = sps.id;
                self.sequences.insert(id, sps);
                Ok(Nal::ParameterSet(SetId::Sequence(id)))
            }
            NalType::Pps => {
                let pps = parse_pps(&payload()).map_err(damaged)?;
                let id = pps.id;
                self.pictures.insert(id, pps);
                Ok(Nal::ParameterSet(SetId::Picture(id)))
            }
            kind if kind.is_vcl() => self.read_slice(&header, &payload()),
            _ => Ok(Nal::Other),
        }
    }
}

impl H265 {
    fn sets(&self, pps_id: u8) -> Option<(&Sps, &Pps)> {
        let pps = self.pictures.get(&pps_id)?;
        Some((self.sequences.get(&pps.sps_id)?, pps))
    }

    fn read_slice(&mut self, header: &NalHeader, payload: &[u8]) -> Result<Nal, Loss> {
        let mut bits = BitReader::new(payload);
        // The first slice speaks for its picture.
        if bits.peek_bits(1) == 0 {
            return Ok(Nal::Slice(Vec::new(), None));
        }
        let slice = parse_slice_header(&mut bits, header, &|id| self.sets(id), None).map_err(damaged)?;
        let (sps, pps) = self.sets(slice.pps_id).ok_or(Loss::Damaged)?;
        let format = format_of(sps)?;
        // A B slice that refers only to the past, as some hardware encoders write, is as good as a P slice.
        if !slice.st_rps.pos.is_empty() || header.nal_type.is_rasl() || header.nal_type.is_radl() {
            return Err(Codec::H265.refusal_of_b_frames());
        }
        let sets = vec![SetId::Video(sps.vps_id), SetId::Sequence(sps.id), SetId::Picture(pps.id)];
        let number_cycle = 1 << sps.log2_max_poc_lsb;
        let has_references = self.hold(&slice, number_cycle);
        Ok(Nal::Slice(
            sets,
            Some(Picture { format, is_keyframe: header.nal_type.is_irap(), has_references, number_cycle }),
        ))
    }

    /// Keeps this picture and those of its reference picture set. Returns whether all that it uses were there.
    fn hold(&mut self, slice: &SliceHeader, cycle: u32) -> bool {
        let short_term =
            slice.st_rps.neg.iter().map(|&(step, is_used)| (slice.poc_lsb.wrapping_add_signed(step) % cycle, is_used));
        let references: Vec<_> =
            short_term.chain(slice.long_term.iter().map(|it| (it.poc_lsb, it.used_by_curr_pic))).collect();
        let has_references = references.iter().all(|(count, is_used)| !is_used || self.held.contains(count));
        self.held.retain(|held| *held != slice.poc_lsb && references.iter().any(|(count, _)| count == held));
        self.held.push(slice.poc_lsb);
        has_references
    }
}

fn format_of(sps: &Sps) -> Result<Format, Loss> {
    Codec::H265.check(Samples {
        coded_size: [sps.width, sps.height],
        chroma_format_idc: sps.chroma_format_idc.into(),
        bits: sps.bit_depth_luma.max(sps.bit_depth_chroma),
        is_interlaced: false,
    })?;
    let (width, height) = sps.output_size();
    Ok(Format { codec: Codec::H265, size: [width as usize, height as usize] })
}
