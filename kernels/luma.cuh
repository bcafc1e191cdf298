// Copies a leased image into level 0 of a pyramid, as luma. Each thread writes 16 pixels.
#pragma once
#include "work.cuh"

extern "C" __global__ void luma(u8* pyramid, Level base, const u8* source, u64 pitch, u32 pixel_bytes, uint3 weights) {
  const int first = 16 * (blockIdx.x * blockDim.x + threadIdx.x), y = blockIdx.y * blockDim.y + threadIdx.y;
  if (first >= base.width || y >= base.height) return;
  const u8* in = source + y * pitch + first * pixel_bytes;
  uint4* out = reinterpret_cast<uint4*>(pyramid + y * base.pitch + first);
  if (pixel_bytes == 1 && first + 16 <= base.width && reinterpret_cast<u64>(in) % 16 == 0) {
    *out = *reinterpret_cast<const uint4*>(in);
    return;
  }
  u32 words[4] = {};
#pragma unroll
  for (int x = 0; x < 16; x++, in += pixel_bytes) {
    if (first + x >= base.width) break;
    // A byte with no weight may lie beyond the image.
    const u32 sum = weights.x * in[0] + (weights.y ? weights.y * in[1] : 0) + (weights.z ? weights.z * in[2] : 0);
    words[x / 4] |= (sum + 128) >> 8 << 8 * (x % 4);
  }
  *out = make_uint4(words[0], words[1], words[2], words[3]);
}
