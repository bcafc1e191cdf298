// The pyramid with its tiles loaded through a tensor map (TMA), for Hopper and later.
#include "pyramid.cuh"

struct __align__(128) TensorMap {
  u64 opaque[16];
};

// Orders this thread's ordinary accesses to shared memory before later bulk copies.
__device__ __forceinline__ void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Each block takes every gridDim.x-th of the tiles, through one buffer.
extern "C" __global__ void __launch_bounds__(PYRAMID_THREADS)
    pyramid(u8* pyramid, const __grid_constant__ Layout layout, const __grid_constant__ TensorMap map, int tiles) {
  typedef Region<0> Base;
  __shared__ __align__(128) Base base;
  __shared__ __align__(8) u64 barrier;
  const u32 base_address = __cvta_generic_to_shared(&base), barrier_address = __cvta_generic_to_shared(&barrier);
  if (threadIdx.x == 0) asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier_address) : "memory");

  u32 phase = 0;
  for (int index = blockIdx.x; index < tiles; index += gridDim.x, phase ^= 1) {
    // The copy may start only after the barrier's initialisation, and after every read of the previous tile.
    fence_async_proxy();
    __syncthreads();
    const int2 tile = nth_tile(layout, index), origin = Base::origin(tile);
    if (threadIdx.x == 0) {
      // The whole box counts, also where it lies outside the image.
      asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier_address), "r"(u32(sizeof(Base)))
                   : "memory");
      asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                   ::"r"(base_address), "l"(&map), "r"(origin.x), "r"(origin.y), "r"(barrier_address)
                   : "memory");
    }
    // The wait acquires, which makes the copied bytes visible.
    for (u32 has_arrived = 0; !has_arrived;) {
      asm volatile("{ .reg .pred done; mbarrier.try_wait.parity.shared::cta.b64 done, [%1], %2; selp.u32 %0, 1, 0, done; }"
                   : "=r"(has_arrived)
                   : "r"(barrier_address), "r"(phase)
                   : "memory");
    }
    halve<1>(base, pyramid, layout, tile);
  }
}
