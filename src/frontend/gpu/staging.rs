//! From a host image to luma in pinned memory, which is the largest part of a frame's latency.

#![allow(unsafe_code)]

use crate::Image;
use crate::image::Luma;
use crate::worker_pool::WorkerPool;

/// About how much of an image a thread stages at a time.
const PIECE_BYTES: usize = 32 * 1024;

/// Writes an image as luma, in rows `pitch` apart. The caller does `meanwhile` before it joins the workers.
pub fn stage(workers: &mut WorkerPool, image: &Image, staging: &mut [u8], pitch: usize, meanwhile: impl FnOnce()) {
    let (luma, rows) = (Luma::new(*image), PIECE_BYTES.div_ceil(pitch));
    let pieces = staging.chunks_mut(rows * pitch).zip((0..).step_by(rows));
    workers.for_each_after(meanwhile, pieces, |(piece, first_row)| stage_rows(image, &luma, first_row, piece, pitch));
}

/// The same on the calling thread.
#[cfg(feature = "recording")]
pub fn stage_alone(image: &Image, staging: &mut [u8], pitch: usize) {
    stage_rows(image, &Luma::new(*image), 0, staging, pitch);
}

fn stage_rows(image: &Image, luma: &Luma, first_row: usize, rows: &mut [u8], pitch: usize) {
    if let Some(packed) = image.packed_luma(first_row, rows.len(), pitch) {
        return copy_past_caches(packed, rows);
    }
    rows.chunks_mut(pitch).zip(first_row..).for_each(|(row, y)| luma.write_row(y, &mut row[..image.width()]));
}

/// Only the GPU reads the copy. Streaming stores neither fetch its old content nor leave it in a cache for the upload
/// to dig out.
fn copy_past_caches(from: &[u8], to: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") {
        // SAFETY: the processor has AVX.
        return unsafe { stream(from, to) };
    }
    to.copy_from_slice(from);
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
fn stream(from: &[u8], to: &mut [u8]) {
    use std::arch::x86_64::{__m256i, _MM_HINT_T1, _mm_prefetch, _mm_sfence, _mm256_stream_si256};

    /// The image is in no cache, and the hardware's prefetcher stops at each page. So parts are read side by side.
    const PARTS: usize = 8;
    const PREFETCH_BYTES: usize = 512;

    #[repr(C, align(64))]
    #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
    struct CacheLine([__m256i; 2]);

    let (head, lines, _) = bytemuck::pod_align_to_mut::<u8, CacheLine>(to);
    let (start, part) = (head.len(), lines.len() / PARTS);
    let (sources, _) = from[start..].as_chunks::<64>();
    for offset in 0..part {
        for line in (0..PARTS).map(|index| index * part + offset) {
            _mm_prefetch::<_MM_HINT_T1>(sources[line].as_ptr().wrapping_add(PREFETCH_BYTES).cast());
            let CacheLine(vectors) = bytemuck::cast(sources[line]);
            for (to, vector) in lines[line].0.iter_mut().zip(vectors) {
                // SAFETY: the reference is aligned, and the fence below comes before any other access to it.
                unsafe { _mm256_stream_si256(to, vector) };
            }
        }
    }
    _mm_sfence();
    let end = start + PARTS * part * size_of::<CacheLine>();
    to[..start].copy_from_slice(&from[..start]);
    to[end..].copy_from_slice(&from[end..]);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Encoding;

    #[test]
    fn a_copy_of_any_length_and_alignment_is_whole_and_stays_in_its_place() {
        let source: Vec<u8> = (0..2000u32).map(|index| (index % 251) as u8 + 1).collect();
        for (skew, length) in (0..70).flat_map(|skew| [0, 1, 63, 64, 511, 512, 577, 1500].map(|length| (skew, length)))
        {
            let (mut copy, mut expected) = (vec![0; 2000], vec![0; 2000]);
            copy_past_caches(&source[3..][..length], &mut copy[skew..][..length]);
            expected[skew..][..length].copy_from_slice(&source[3..][..length]);
            assert_eq!(copy, expected, "{length} bytes at {skew}");
        }
    }

    #[test]
    fn packed_and_padded_images_are_staged_row_for_row() {
        let pixels: Vec<u8> = (0..400 * 300u32).map(|index| (index % 251) as u8).collect();
        for (width, stride) in [(400, 400), (393, 400), (384, 400)] {
            let (image, pitch) =
                (Image::new(&pixels, width, 300, stride, Encoding::Mono8).unwrap(), width.next_multiple_of(16));
            let (mut staging, mut calls) = (vec![0; pitch * 300], 0);
            stage(&mut WorkerPool::new("rigodom-images", 3, 3), &image, &mut staging, pitch, || calls += 1);
            assert_eq!(calls, 1);
            assert!(staging.chunks(pitch).zip(pixels.chunks(stride)).all(|(a, b)| a[..width] == b[..width]));
        }
    }
}
