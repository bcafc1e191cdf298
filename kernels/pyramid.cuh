// All coarser levels in one launch: a block takes a tile of level 0 with a halo, and halves it in shared memory.
#pragma once
#include "work.cuh"

constexpr int PYRAMID_THREADS = 512;
constexpr int TILE_WIDTH = 128, TILE_HEIGHT = 64;

// The part of a level that a tile needs. Level 0 needs a halo of 15, and takes 16 to keep its rows aligned.
template <int LEVEL>
struct Region {
  static constexpr int HALO = LEVEL == 0 ? 16 : (16 >> LEVEL) - 1;
  static constexpr int WIDTH = (TILE_WIDTH >> LEVEL) + 2 * HALO, HEIGHT = (TILE_HEIGHT >> LEVEL) + 2 * HALO;

  u8 pixels[HEIGHT][WIDTH];

  __device__ static int2 origin(int2 tile) {
    return make_int2(tile.x * (TILE_WIDTH >> LEVEL) - HALO, tile.y * (TILE_HEIGHT >> LEVEL) - HALO);
  }
};

__device__ __forceinline__ int2 nth_tile(const Layout& layout, int index) {
  const int columns = (layout.levels[0].width + TILE_WIDTH - 1) / TILE_WIDTH;
  return make_int2(index % columns, index / columns);
}

// Builds the tile's part of LEVEL and of all coarser ones. No pixel outside the image is read or written.
template <int LEVEL>
__device__ __forceinline__ void halve(const Region<LEVEL - 1>& fine, u8* pyramid, const Layout& layout, int2 tile) {
  typedef Region<LEVEL> Coarse;
  __shared__ Coarse coarse;
  const Level from = layout.levels[LEVEL - 1], to = layout.levels[LEVEL];
  const int2 fine_origin = Region<LEVEL - 1>::origin(tile), origin = Coarse::origin(tile);
  for (int index = threadIdx.x; index < Coarse::WIDTH * Coarse::HEIGHT; index += PYRAMID_THREADS) {
    const int column = index % Coarse::WIDTH, row = index / Coarse::WIDTH, x = origin.x + column, y = origin.y + row;
    if (x < 0 || y < 0 || x >= to.width || y >= to.height) continue;
    int sum = 32;
#pragma unroll
    for (int down = -1; down <= 2; down++) {
      const u8* line = fine.pixels[clamp(2 * y + down, 0, from.height - 1) - fine_origin.y];
      const auto at = [&](int across) { return line[clamp(2 * x + across, 0, from.width - 1) - fine_origin.x]; };
      sum += (down == 0 || down == 1 ? 3 : 1) * (at(-1) + at(2) + 3 * (at(0) + at(1)));
    }
    coarse.pixels[row][column] = sum >> 6;
    const bool is_own = min(column, row) >= Coarse::HALO && column < Coarse::WIDTH - Coarse::HALO &&
                        row < Coarse::HEIGHT - Coarse::HALO;
    if (is_own) pyramid[to.offset + y * to.pitch + x] = sum >> 6;
  }
  if constexpr (LEVEL + 1 < LEVELS) {
    __syncthreads();
    halve<LEVEL + 1>(coarse, pyramid, layout, tile);
  }
}
