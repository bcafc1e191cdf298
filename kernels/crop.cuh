// Answers the queries of all pairs in one launch, each within a crop of its left image: src/frontend/crop.rs.
#pragma once
#include "align.cuh"
#include "luma.cuh"

constexpr int CROP_SIDE = 24, MAX_PAIRS = 4;

// Where the crops of each pair come from. One with no pixels has had them cut by the host.
struct Sources {
  Source of_pair[MAX_PAIRS];
};

struct CropQuery {
  Query query;
  // The offset is that of the crop that the host has cut, in units of 16 bytes.
  u32 pair, offset;
};

static_assert(sizeof(CropQuery) == 72, "as in crops.rs");

__device__ __forceinline__ int crop_start(float coordinate, int image_side, int coarse) {
  constexpr int COARSE_SIDE = CROP_SIDE / 2;
  const float wanted = (coordinate + .5f) * power_of_two(-coarse) - (COARSE_SIDE - 1) / 2.f;
  return min(__float2uint_rz(wanted), u32((image_side >> coarse) - COARSE_SIDE)) << coarse;
}

// `staged` is null unless the host has cut it.
template <int SIDE>
__device__ __forceinline__ void load_crop(u8* crop, const uint4* staged, const Source& source, int2 origin) {
  if (staged) {
    // All loads come before the first store, so that the bus is waited for once.
    constexpr int VECTORS = SIDE * SIDE / 16, ROUNDS = (VECTORS + LANES - 1) / LANES;
    uint4 vectors[ROUNDS];
#pragma unroll
    for (int round = 0; round < ROUNDS; round++) vectors[round] = staged[min(round * LANES + int(threadIdx.x), VECTORS - 1)];
#pragma unroll
    for (int round = 0; round < ROUNDS; round++) {
      if (round * LANES + threadIdx.x < VECTORS) reinterpret_cast<uint4*>(crop)[round * LANES + threadIdx.x] = vectors[round];
    }
  } else {
    constexpr int ROUNDS = CROP_SIDE * CROP_SIDE / LANES;
#pragma unroll 1
    for (int first = threadIdx.x; first < SIDE * SIDE; first += ROUNDS * LANES) {
      u8 pixels[ROUNDS];
#pragma unroll
      for (int round = 0; round < ROUNDS; round++) {
        const int at = first + round * LANES;
        pixels[round] = source.at(origin.x + at % SIDE, origin.y + at / SIDE);
      }
#pragma unroll
      for (int round = 0; round < ROUNDS; round++) crop[first + round * LANES] = pixels[round];
    }
  }
  __syncwarp();
}

// The filter of pyramid.cuh, from a square of twice the side.
template <int SIDE>
__device__ __forceinline__ void halve_square(u8* coarse, const u8* fine) {
  const Plane plane(fine, 2 * SIDE);
#pragma unroll 3
  for (int at = threadIdx.x; at < SIDE * SIDE; at += LANES) {
    const int x = 2 * (at % SIDE), y = 2 * (at / SIDE);
    const auto row = [&](int y) { return plane.nearest(x - 1, y) + plane.nearest(x + 2, y) + 3 * (plane.nearest(x, y) + plane.nearest(x + 1, y)); };
    coarse[at] = (row(y - 1) + row(y + 2) + 3 * (row(y) + row(y + 1)) + 32) >> 6;
  }
  __syncwarp();
}

__device__ __forceinline__ Match find_in_crop(const Source& source, const uint4* staged, const u8* patch, const Query& query) {
  __shared__ __align__(16) u8 full[4 * CROP_SIDE * CROP_SIDE], fine[CROP_SIDE * CROP_SIDE], coarse[CROP_SIDE * CROP_SIDE / 4];
  if (!is_sane(query)) return {};
  const int finest = finest_level(query);
  const int2 origin = {crop_start(query.pixel[0], source.width, finest + 1), crop_start(query.pixel[1], source.height, finest + 1)};
  if (finest == 0) {
    load_crop<CROP_SIDE>(fine, staged, source, origin);
  } else {
    load_crop<2 * CROP_SIDE>(full, staged, source, origin);
    halve_square<CROP_SIDE>(fine, full);
  }
  halve_square<CROP_SIDE / 2>(coarse, fine);

  const float2 start = make_float2(query.pixel[0] - origin.x, query.pixel[1] - origin.y);
  const float2 pixel = align_coarse(Plane(coarse, CROP_SIDE / 2), finest + 1, patch, query, start);
  return to_match(align_fine(Plane(fine, CROP_SIDE), patch, query, pixel), finest, make_float2(origin.x, origin.y));
}

// After the queries' blocks come those of the fingerprints, one for each pair. A crop may start at `last_offset` at most.
extern "C" __global__ void __launch_bounds__(LANES)
    align_in_crops(Match* matches, u32* fingerprints, const CropQuery* queries, const uint4* crops, u32 last_offset,
                   const __grid_constant__ Sources sources, const u8* bank0, const u8* bank1, const u8* bank2, const u8* bank3, u32 slots) {
  if (const int pair = int(blockIdx.x + MAX_PAIRS) - int(gridDim.x); pair >= 0) {
    if (!sources.of_pair[pair].pixels) return;
    const u32 sum = fingerprint_of(sources.of_pair[pair]);
    if (threadIdx.x == 0) fingerprints[pair] = sum;
    return;
  }
  __shared__ CropQuery asked;
  copy_words(asked, queries[blockIdx.x]);
  const Source source = sources.of_pair[asked.pair % MAX_PAIRS];
  const uint4* staged = source.pixels ? nullptr : crops + min(asked.offset, last_offset);
  const u8* patch = Banks{bank0, bank1, bank2, bank3, slots}.patch(asked.query.reference);
  answer(matches[blockIdx.x], patch ? find_in_crop(source, staged, patch, asked.query) : Match{});
}
