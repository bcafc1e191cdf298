// Gives a patch and an image each other's motion blur before the fine alignment, by one warp.
#pragma once
#include "refine.cuh"

constexpr int TAP_PAIRS = 4;
constexpr int BLURRED_WINDOW_SIDE = FINE_SIDE + 2;

__device__ __forceinline__ int tap(int length_px, int pair, int level) {
  const int unit = 4 * TAP_PAIRS, distance = (abs(length_px) * (2 * pair + 1) + (unit << level) / 2) / unit >> level;
  return length_px < 0 ? -distance : distance;
}

// `out` is shared, and the warp may still be reading its last contents.
template <int SIDE>
__device__ __forceinline__ void blur_square(u8* out, const Plane& plane, int left, int top, Streak streak, int level) {
  int2 taps[TAP_PAIRS];
#pragma unroll
  for (int pair = 0; pair < TAP_PAIRS; pair++) taps[pair] = make_int2(tap(streak.x, pair, level), tap(streak.y, pair, level));
  __syncwarp();
#pragma unroll 4
  for (int at = threadIdx.x; at < SIDE * SIDE; at += LANES) {
    const int x = left + at % SIDE, y = top + at / SIDE;
    int sum = TAP_PAIRS;
#pragma unroll
    for (const int2 offset : taps) sum += plane.nearest(x - offset.x, y - offset.y) + plane.nearest(x + offset.x, y + offset.y);
    out[at] = sum / (2 * TAP_PAIRS);
  }
  __syncwarp();
}

__device__ __forceinline__ Fit blurred_fine(const Plane& plane, int level, Template wanted, const Query& query, float2 start) {
  constexpr int SIDE = BLURRED_WINDOW_SIDE;
  __shared__ u8 patch[PATCH_LEVEL_BYTES], window[SIDE * SIDE];
  const int left = int(floorf(start.x)) - (SIDE / 2 - 1), top = int(floorf(start.y)) - (SIDE / 2 - 1);
  if (left < 0 || top < 0 || left > plane.width - SIDE || top > plane.height - SIDE) return {};
  blur_square<PATCH_SIDE>(patch, Plane(wanted.pixels, PATCH_SIDE), 0, 0, query.patch_streak, wanted.level);
  blur_square<SIDE>(window, plane, left, top, query.image_streak, level);
  wanted.pixels = patch;
  Fit fit = fine(Plane(window, SIDE), wanted, make_float2(query.parallax[0], query.parallax[1]), make_float2(start.x - left, start.y - top));
  fit.position[0] += left, fit.position[1] += top;
  return fit;
}
