// The best Shi-Tomasi corner of each tile of level 1. A block takes eight tiles side by side.
#pragma once
#include "work.cuh"

constexpr int CORNER_SPAN = 8 * TILE_SIDE, CORNER_THREADS = CORNER_SPAN * TILE_SIDE;

__device__ __forceinline__ int binomial(int a, int b, int c, int d, int e) { return a + e + 4 * (b + d) + 6 * c; }

extern "C" __global__ void __launch_bounds__(CORNER_THREADS) corners(u32* corners, const u8* pyramid, Level level) {
  constexpr int HALO = 3, WIDE = CORNER_SPAN + 2 * HALO, TALL = TILE_SIDE + 2 * HALO, SUMMED = CORNER_SPAN + 4;
  __shared__ u8 pixels[TALL][WIDE];
  __shared__ int columns[3][TILE_SIDE][SUMMED];
  __shared__ u32 best[CORNER_SPAN / TILE_SIDE];
  const Plane plane(pyramid, level);
  const int left = int(blockIdx.x) * CORNER_SPAN - HALO, top = int(blockIdx.y) * TILE_SIDE - HALO;
  for (int at = threadIdx.x; at < WIDE * TALL; at += CORNER_THREADS) {
    pixels[at / WIDE][at % WIDE] = plane.nearest(left + at % WIDE, top + at / WIDE);
  }
  if (threadIdx.x < CORNER_SPAN / TILE_SIDE) best[threadIdx.x] = 0;
  __syncthreads();

  for (int at = threadIdx.x; at < SUMMED * TILE_SIDE; at += CORNER_THREADS) {
    const int x = at % SUMMED, y = at / SUMMED;
    int xx = 0, xy = 0, yy = 0;
#pragma unroll
    for (int row = 0; row < 5; row++) {
      const int weight = binomial(row == 0, row == 1, row == 2, row == 3, row == 4);
      const int across = pixels[y + row + 1][x + 2] - pixels[y + row + 1][x];
      const int down = pixels[y + row + 2][x + 1] - pixels[y + row][x + 1];
      xx += weight * across * across, xy += weight * across * down, yy += weight * down * down;
    }
    columns[0][y][x] = xx, columns[1][y][x] = xy, columns[2][y][x] = yy;
  }
  __syncthreads();

  const int x = threadIdx.x % CORNER_SPAN, y = threadIdx.x / CORNER_SPAN;
  const auto smooth = [&](int product) {
    const int* row = &columns[product][y][x];
    return binomial(row[0], row[1], row[2], row[3], row[4]);
  };
  const int xx = smooth(0), xy = smooth(1), yy = smooth(2);
  const float sum = xx + yy, gap = xx - yy, cross = 2 * xy;
  const float strength = (sum - sqrtf(gap * gap + cross * cross)) * (1.f / 512);
  atomicMax(&best[x / TILE_SIDE], (__float_as_uint(strength > 0 ? strength : 0.f) & ~63u) | (y * TILE_SIDE + x % TILE_SIDE));
  __syncthreads();

  const int tile_columns = (level.width + TILE_SIDE - 1) / TILE_SIDE;
  const int tile = blockIdx.x * (CORNER_SPAN / TILE_SIDE) + threadIdx.x;
  if (threadIdx.x < CORNER_SPAN / TILE_SIDE && tile < tile_columns) corners[blockIdx.y * tile_columns + tile] = best[threadIdx.x];
}
