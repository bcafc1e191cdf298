// From each query to its match, one warp each. One more warp takes the image's fingerprint.
#pragma once
#include "blur.cuh"
#include "epipolar.cuh"
#include "fingerprint.cuh"
#include "refine.cuh"

// A bank that the rig lacks is null.
struct Banks {
  const u8 *bank0, *bank1, *bank2, *bank3;
  u32 slots;

  // Null if there is none.
  __device__ const u8* patch(const Capture& id) const {
    const u8* bank = id.bank == 0 ? bank0 : id.bank == 1 ? bank1 : id.bank == 2 ? bank2 : id.bank == 3 ? bank3 : nullptr;
    return bank && id.slot < slots ? bank + id.slot * PATCH_BYTES : nullptr;
  }
};

// Queries and matches are in host memory, so the warp takes each across the bus in one piece.
template <typename T>
__device__ __forceinline__ void copy_words(T& to, const T& from) {
  __syncwarp();
  if (threadIdx.x < sizeof(T) / 4) reinterpret_cast<u32*>(&to)[threadIdx.x] = reinterpret_cast<const u32*>(&from)[threadIdx.x];
  __syncwarp();
}

__device__ __forceinline__ void answer(Match& to, const Match& found) {
  __shared__ Match match;
  if (threadIdx.x == 0) match = found;
  copy_words(to, match);
}

__device__ __forceinline__ float2 to_level(float2 pixel, int level) { return make_float2(to_level(pixel.x, level), to_level(pixel.y, level)); }

__device__ __forceinline__ int finest_level(const Query& query) { return query.level_shift < 0; }

__device__ __forceinline__ bool is_sane(const Query& query) {
  constexpr float MAX_COORDINATE = 65536;
  return fabsf(query.pixel[0]) < MAX_COORDINATE && fabsf(query.pixel[1]) < MAX_COORDINATE && query.level_shift >= -1 && query.level_shift <= 1;
}

__device__ __forceinline__ float2 align_coarse(const Plane& plane, int level, const u8* patch, const Query& query, float2 pixel) {
  constexpr float MIN_COARSE_SCORE = .6f;
  const Fit fit = coarse(plane, Template(patch, query, level), to_level(pixel, level));
  return fit.score > MIN_COARSE_SCORE ? make_float2(from_level(fit.position[0], level), from_level(fit.position[1], level)) : pixel;
}

__device__ __forceinline__ Fit align_fine(const Plane& plane, const u8* patch, const Query& query, float2 pixel) {
  const int finest = finest_level(query);
  const Template wanted(patch, query, finest);
  const bool is_blurred = query.patch_streak.x || query.patch_streak.y || query.image_streak.x || query.image_streak.y;
  return is_blurred ? blurred_fine(plane, finest, wanted, query, to_level(pixel, finest))
                    : fine(plane, wanted, make_float2(query.parallax[0], query.parallax[1]), to_level(pixel, finest));
}

__device__ __forceinline__ Match to_match(const Fit& fit, int finest, float2 origin) {
  constexpr float MIN_SCORE = .75f;
  if (!(fit.score >= MIN_SCORE)) return {};
  const float area = power_of_two(2 * finest);
  return {{from_level(fit.position[0], finest) + origin.x, from_level(fit.position[1], finest) + origin.y},
          {fit.covariance[0] * area, fit.covariance[1] * area, fit.covariance[2] * area},
          {fit.shear[0], fit.shear[1]},
          fit.score};
}

__device__ __forceinline__ Match find(const u8* pyramid, const Layout& layout, const u8* patch, const Query& query) {
  constexpr float CONVINCING_SCORE = .93f;
  if (!is_sane(query)) return {};
  const auto plane = [&](int level) { return Plane(pyramid, layout.levels[level]); };
  const int finest = finest_level(query), near = finest + 1;
  float2 start = make_float2(query.pixel[0], query.pixel[1]);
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
    for (int level = attempt == 0 ? near : LEVELS - 1; level >= near; level--) pixel = align_coarse(plane(level), level, patch, query, pixel);
    const Fit fit = align_fine(plane(finest), patch, query, pixel);
    if (fit.score > best.score) best = fit;
    if (best.score > CONVINCING_SCORE || query.epipolar_steps > 0) break;
  }
  Match found = to_match(best, finest, {});
  if (found.score > 0 && !is_unique) found.score = -found.score;
  return found;
}

// The grid has one block more than there are queries.
extern "C" __global__ void __launch_bounds__(LANES)
    align(Match* matches, u32* fingerprint, const Query* queries, const u8* pyramid, const __grid_constant__ Layout layout,
          const u8* bank0, const u8* bank1, const u8* bank2, const u8* bank3, u32 slots) {
  if (blockIdx.x == gridDim.x - 1) {
    const u32 sum = fingerprint_of(Plane(pyramid, layout.levels[0]));
    if (threadIdx.x == 0) *fingerprint = sum;
    return;
  }
  __shared__ Query query;
  copy_words(query, queries[blockIdx.x]);
  const u8* patch = Banks{bank0, bank1, bank2, bank3, slots}.patch(query.reference);
  answer(matches[blockIdx.x], patch ? find(pyramid, layout, patch, query) : Match{});
}
