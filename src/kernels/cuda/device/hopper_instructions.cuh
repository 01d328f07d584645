// The PTX instructions that only Hopper has: `wgmma`, the copy engine (TMA) and clusters.
#pragma once

#include "kernels/cuda/device/instructions.cuh"
#include "kernels/cuda/tiles.hpp"

namespace shapelane::kernels {

constexpr int warpgroup_size = 128;

/// An `mbarrier` in shared memory. A phase ends when all its arrivals and expected bytes have come.
struct Barrier {
  __device__ void initialize(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)),
                 "r"(arrivals));
  }

  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }

  __device__ void arrive_expecting(int bytes) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
        "r"(bytes)
        : "memory");
  }

  /// Waits for the end of a phase, counted from 0. Phase -1 has already ended. The barrier knows
  /// only whether its phase is odd, so it must be in that phase or the next.
  __device__ void wait(int phase) {
    for (unsigned has_ended = 0; has_ended == 0;) {
      asm volatile(
          "{ .reg .pred ended; mbarrier.try_wait.parity.shared::cta.b64 ended, [%1], %2;"
          "selp.b32 %0, 1, 0, ended; }"
          : "=r"(has_ended)
          : "r"(shared_address(this)), "r"(phase & 1)
          : "memory");
    }
  }

  unsigned long long state;
};

/// Waits for every thread of the cluster that has not exited, and then sees what they have written.
__device__ inline void synchronize_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

/// The two halves of that wait. They order no writes, and so need not wait for any.
__device__ inline void arrive_in_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}
__device__ inline void wait_for_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

/// Makes new barriers visible to the block and to the copy engine.
__device__ inline void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  __syncthreads();
}

/// Reads what one block of the cluster has at this address in its shared memory.
__device__ inline float2 load_from_block(const float2* address, int block) {
  float2 value;
  asm volatile(
      "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %2, %3;"
      "ld.shared::cluster.v2.f32 {%0, %1}, [remote]; }"
      : "=f"(value.x), "=f"(value.y)
      : "r"(shared_address(address)), "r"(block)
      : "memory");
  return value;
}

/// Starts to copy the box of a matrix that begins at column `k` of `row`.
__device__ inline void copy_box(unsigned to, const TensorMap& map, int k, int row,
                                Barrier& arrival) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3}], [%4];" ::"r"(to),
      "l"(&map), "r"(k), "r"(row), "r"(shared_address(&arrival))
      : "memory");
}

/// The same for a box of the weight. The map's middle axes put each group of 32 rows in the order
/// of `weight_row`.
__device__ inline void copy_weight_box(unsigned to, const TensorMap& map, int k, int row,
                                       Barrier& arrival) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, 0, 0, 0, %3}], [%4];" ::"r"(to),
      "l"(&map), "r"(k), "r"(row / 32), "r"(shared_address(&arrival))
      : "memory");
}

/// The block's dynamic shared memory, from the first multiple of 1,024 bytes, as a swizzle
/// requires.
__device__ inline char* swizzled_memory() {
  extern __shared__ uint4 memory[];
  return reinterpret_cast<char*>(memory) + -shared_address(memory) % 1024;
}

/// The warpgroup that only starts copies gives its registers to the two that multiply.
__device__ inline void give_registers() { asm volatile("setmaxnreg.dec.sync.aligned.u32 24;"); }
__device__ inline void take_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 240;"); }

/// Describes to `wgmma` a matrix in shared memory whose rows have 128 swizzled bytes.
__device__ inline unsigned long long describe_matrix(unsigned address) {
  constexpr unsigned long long swizzle_128_bytes = 1ULL << 62;
  constexpr unsigned long long eight_rows_apart = (1024ULL >> 4) << 32;
  return swizzle_128_bytes | eight_rows_apart | (1ULL << 16) | ((address & 0x3ffff) >> 4);
}

__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__device__ inline void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits until at most `pending` groups of products are unfinished.
template <int pending>
__device__ void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
}

/// Keeps the compiler from moving a use of `sums` across this point, as it does not know when
/// `wgmma` writes them.
template <int count>
__device__ void pin_registers(float* sums) {
  // NVRTC 13.0 may not unroll a long range-based loop, and then keeps the sums in memory.
#pragma unroll
  for (int i = 0; i < count; ++i) {
    asm volatile("" : "+f"(sums[i])::"memory");
  }
}

#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)

/// Starts to add the product of 64x16 of x and 192x16 of the weight to a warpgroup's `sums`. Each
/// warp holds 16 of the rows, as `multiply_16x8` lays them out.
__device__ inline void multiply_64x192(float* sums, unsigned long long x,
                                       unsigned long long weight) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n192k16.f32.f16.f16 {"
      "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, "
      "%20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, "
      "%38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, "
      "%56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, "
      "%74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, "
      "%92, %93, %94, %95}, "
      "%96, %97, 1, 1, 1, 0, 0;"
      : SUMS_16(0), SUMS_16(16), SUMS_16(32), SUMS_16(48), SUMS_16(64), SUMS_16(80)
      : "l"(x), "l"(weight));
}

/// The same for 64x16 in the layout of `multiply_16x8`, and 64x16 in shared memory. If
/// `is_transposed`, that memory holds 16x64. Unless `adds`, the product replaces the sums.
template <bool is_transposed>
__device__ void multiply_64x64(float* sums, const unsigned (&a)[4], unsigned long long b,
                               bool adds = true) {
  asm volatile(
      "{ .reg .pred adds; setp.ne.b32 adds, %37, 0;"
      "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {"
      "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, "
      "%20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
      "{%32, %33, %34, %35}, %36, adds, 1, 1, %38; }"
      : SUMS_16(0), SUMS_16(16)
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{adds}),
        "n"(int{is_transposed}));
}

#undef SUMS_16
#undef SUMS_4

}  // namespace shapelane::kernels
