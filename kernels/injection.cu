// The kernels of fault injection. Tracking never loads them.
#include "work.cuh"

// Makes whatever follows it on its stream late.
extern "C" __global__ void delay(u64 duration_ns) {
  const auto now_ns = [] {
    u64 time_ns;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time_ns));
    return time_ns;
  };
  for (const u64 start_ns = now_ns(); now_ns() - start_ns < duration_ns;) __nanosleep(1000);
}

// Adds a sum of the words, each weighted by its place, to `sum`.
extern "C" __global__ void checksum(u32* sum, const u32* words, u32 count) {
  u32 partial = 0;
  for (u32 at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x) partial += words[at] * (2 * at + 1);
  partial = warp_sum(partial);
  if (threadIdx.x % LANES == 0) atomicAdd(sum, partial);
}
