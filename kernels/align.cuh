// From each query to its match, one warp each. One more warp takes the image's fingerprint.
#pragma once
#include "blur.cuh"
#include "epipolar.cuh"
#include "refine.cuh"

__device__ __forceinline__ float2 to_level(float2 pixel, int level) { return make_float2(to_level(pixel.x, level), to_level(pixel.y, level)); }

__device__ __forceinline__ Match find(const u8* pyramid, const Layout& layout, const u8* patch, const Query& query) {
  constexpr float MIN_COARSE_SCORE = .6f, CONVINCING_SCORE = .93f, MIN_SCORE = .75f, MAX_COORDINATE = 65536;
  float2 start = make_float2(query.pixel[0], query.pixel[1]);
  if (!(fabsf(start.x) < MAX_COORDINATE && fabsf(start.y) < MAX_COORDINATE) || query.level_shift < -1 || query.level_shift > 1) return {};
  const auto plane = [&](int level) { return Plane(pyramid, layout.levels[level]); };
  const int finest = max(-query.level_shift, 0), near = finest + 1;
  const bool is_blurred = query.patch_streak.x || query.patch_streak.y || query.image_streak.x || query.image_streak.y;
  bool is_unique = true;
  if (query.epipolar_steps > 0) {
    if (!epipolar_search(plane(near), Template(patch, query, near), query, near, start, is_unique)) return {};
    start = to_level(start, -near);
  }
  Fit best = {};
#pragma unroll 1
  for (int attempt = 0; attempt < 2; attempt++) {
    float2 pixel = start;
#pragma unroll 1
    for (int level = attempt == 0 ? near : LEVELS - 1; level >= near; level--) {
      const Fit fit = coarse(plane(level), Template(patch, query, level), to_level(pixel, level));
      if (fit.score > MIN_COARSE_SCORE) pixel = make_float2(from_level(fit.position[0], level), from_level(fit.position[1], level));
    }
    const float2 parallax = make_float2(query.parallax[0], query.parallax[1]);
    const Template wanted(patch, query, finest);
    const Fit fit = is_blurred ? blurred_fine(plane(finest), finest, wanted, query, to_level(pixel, finest))
                               : fine(plane(finest), wanted, parallax, to_level(pixel, finest));
    if (fit.score > best.score) best = fit;
    if (best.score > CONVINCING_SCORE || query.epipolar_steps > 0) break;
  }
  if (best.score < MIN_SCORE) return {};
  const float area = power_of_two(2 * finest);
  return {{from_level(best.position[0], finest), from_level(best.position[1], finest)},
          {best.covariance[0] * area, best.covariance[1] * area, best.covariance[2] * area},
          {best.shear[0], best.shear[1]},
          is_unique ? best.score : -best.score};
}

__device__ __forceinline__ u32 fingerprint_of(const Plane& base) {
  constexpr u32 SAMPLES = 256;
  u32 sum = 0;
#pragma unroll
  for (u32 first = 0; first < SAMPLES; first += LANES) {
    const u32 hash = (first + threadIdx.x + 1) * 0x9e3779b1;
    sum += base.at((hash >> 16) % base.width, (hash & 0xffff) % base.height) * ((hash ^ hash >> 15) | 1);
  }
  return warp_sum(sum);
}

// The grid has one block more than there are queries. A bank that the rig lacks is null.
extern "C" __global__ void __launch_bounds__(LANES)
    align(Match* matches, u32* fingerprint, const Query* queries, const u8* pyramid, const __grid_constant__ Layout layout,
          const u8* bank0, const u8* bank1, const u8* bank2, const u8* bank3, u32 slots) {
  if (blockIdx.x == gridDim.x - 1) {
    const u32 sum = fingerprint_of(Plane(pyramid, layout.levels[0]));
    if (threadIdx.x == 0) *fingerprint = sum;
    return;
  }
  // Queries and matches are in host memory, so each crosses the bus in one piece.
  __shared__ Query query;
  __shared__ Match match;
  if (threadIdx.x < sizeof(Query) / 4) {
    reinterpret_cast<u32*>(&query)[threadIdx.x] = reinterpret_cast<const u32*>(queries + blockIdx.x)[threadIdx.x];
  }
  __syncwarp();
  const u16 number = query.reference.bank;
  const u8* bank = number == 0 ? bank0 : number == 1 ? bank1 : number == 2 ? bank2 : number == 3 ? bank3 : nullptr;
  const Match found = bank && query.reference.slot < slots ? find(pyramid, layout, bank + query.reference.slot * PATCH_BYTES, query) : Match{};
  if (threadIdx.x == 0) match = found;
  __syncwarp();
  if (threadIdx.x < sizeof(Match) / 4) {
    reinterpret_cast<u32*>(matches + blockIdx.x)[threadIdx.x] = reinterpret_cast<const u32*>(&match)[threadIdx.x];
  }
}
