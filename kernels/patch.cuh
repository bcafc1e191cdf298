// Reference patches: taking them, and sampling them through a warp.
#pragma once
#include "work.cuh"

constexpr int PATCH_CENTRE = PATCH_SIDE / 2 - 1;
constexpr int CAPTURE_THREADS = PATCH_LEVEL_BYTES / 4;

__device__ __forceinline__ float power_of_two(int exponent) { return __int_as_float((127 + exponent) << 23); }

__device__ __forceinline__ float to_level(float coordinate, int level) { return (coordinate + .5f) * power_of_two(-level) - .5f; }

__device__ __forceinline__ float from_level(float coordinate, int level) { return to_level(coordinate, -level); }

// One block a patch.
extern "C" __global__ void __launch_bounds__(CAPTURE_THREADS)
    capture(u8* bank, u32 slots, const Capture* captures, const u8* pyramid, const __grid_constant__ Layout layout) {
  // The list is in host memory, so it is read once.
  __shared__ __align__(8) Capture capture;
  if (threadIdx.x == 0) *reinterpret_cast<uint2*>(&capture) = reinterpret_cast<const uint2*>(captures)[blockIdx.x];
  __syncthreads();
  if (capture.slot >= slots) return;
  u32* patch = reinterpret_cast<u32*>(bank + capture.slot * PATCH_BYTES);
#pragma unroll
  for (int level = 0; level < LEVELS; level++) {
    const Plane plane(pyramid, layout.levels[level]);
    const int x = int(floorf(to_level(capture.pixel[0], level))) - PATCH_CENTRE + 4 * threadIdx.x % PATCH_SIDE;
    const int y = int(floorf(to_level(capture.pixel[1], level))) - PATCH_CENTRE + 4 * threadIdx.x / PATCH_SIDE;
    u32 word = 0;
#pragma unroll
    for (int byte = 0; byte < 4; byte++) word |= u32(plane.nearest(x + byte, y)) << 8 * byte;
    patch[level * CAPTURE_THREADS + threadIdx.x] = word;
  }
}

// The level of a patch that suits one level of the searched image.
struct Template {
  static constexpr u32 FRACTION_BITS = 10, ONE = 1 << FRACTION_BITS;

  const u8* pixels;
  int level;
  float centre[2], warp[4];

  __device__ Template(const u8* patch, const Query& query, int searched_level) {
    level = clamp(searched_level + query.level_shift, 0, LEVELS - 1);
    pixels = patch + level * PATCH_LEVEL_BYTES;
#pragma unroll
    for (int axis = 0; axis < 2; axis++) {
      const float on_level = to_level(query.reference.pixel[axis], level);
      centre[axis] = on_level - floorf(on_level) + PATCH_CENTRE;
    }
#pragma unroll
    for (int entry = 0; entry < 4; entry++) warp[entry] = query.warp[entry] * power_of_two(searched_level - level);
  }

  // Clamping also turns a NaN into zero, so no warp can lead outside the patch.
  __device__ static u32 to_grid(float coordinate) {
    return __float_as_uint(fminf(fmaxf(coordinate * ONE, 0.f), (PATCH_SIDE - 1) * ONE - 1) + 8388608.f) & 0x7fff;
  }

  __device__ float sample(float u, float v) const {
    const u32 x = to_grid(centre[0] + (warp[0] * u + warp[1] * v)), y = to_grid(centre[1] + (warp[2] * u + warp[3] * v));
    const u8* block = pixels + (y >> FRACTION_BITS) * PATCH_SIDE + (x >> FRACTION_BITS);
    const float across = (x % ONE) * (1.f / ONE), down = (y % ONE) * (1.f / ONE);
    const float a = block[0], b = block[1], c = block[PATCH_SIDE], d = block[PATCH_SIDE + 1];
    const float above = a + across * (b - a), below = c + across * (d - c);
    return above + down * (below - above);
  }
};
