// The PTX instructions that every kernel may use, on compute capability 8.0 and later. NVRTC
// compiles these files where there is no CUDA toolkit, so they include none of its headers.
#pragma once

#include "kernels/arguments.hpp"

namespace shapelane::kernels {

constexpr int warp_size = 32;
constexpr unsigned whole_warp = 0xffffffff;
constexpr float log2_e = 1.44269504F;

__device__ inline float not_a_number() { return __int_as_float(0x7fffffff); }
__device__ inline float lowest_float() { return __int_as_float(0xff7fffff); }
__device__ inline float minus_infinity() { return __int_as_float(0xff800000); }

__device__ inline int lane_index() { return threadIdx.x % warp_size; }
/// The shuffle tells the compiler that the result is the same for the whole warp.
__device__ inline int warp_index() { return __shfl_sync(whole_warp, threadIdx.x / warp_size, 0); }

/// Programmatic dependent launch. A kernel may start while the kernel before it still runs, so it
/// must call this before it touches any memory but weights.
__device__ inline void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ inline float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// Rounds two values that are known to fit to float16.
__device__ inline unsigned round_pair(float first, float second) {
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  return pair;
}

/// Rounds two values to float16. Adding `0 x` turns an infinity into NaN, and changes nothing else.
__device__ inline unsigned narrow_pair(float first, float second) {
  unsigned pair = round_pair(first, second);
  asm("fma.rn.f16x2 %0, %0, %1, %0;" : "+r"(pair) : "r"(0));
  return pair;
}

__device__ inline float widen(Half value) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value));
  return result;
}

/// Eight neighbouring values of one row, which is what a thread reads or writes at a time.
using Octet = float[8];

/// Loads an octet if `is_inside`, and otherwise gives zeros.
__device__ inline void load(Octet& values, const float* from, bool is_inside = true) {
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    reinterpret_cast<float4*>(values)[i] =
        is_inside ? reinterpret_cast<const float4*>(from)[i] : float4{};
  }
}

__device__ inline void load(Octet& values, const Half* from, bool is_inside = true) {
  const uint4 bits = is_inside ? *reinterpret_cast<const uint4*>(from) : uint4{};
  const unsigned pairs[] = {bits.x, bits.y, bits.z, bits.w};
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    values[i] = widen(static_cast<Half>(pairs[i / 2] >> (i % 2 * 16)));
  }
}

template <class Element>
__device__ void add_from(Octet& values, const Element* from, bool is_inside = true) {
  Octet addends;
  load(addends, from, is_inside);
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    values[i] += addends[i];
  }
}

/// Writes to global memory if `is_inside`. An `if` would take the arithmetic before the store into
/// its branch, where it could not overlap that of the next store.
__device__ inline void store_bits(void* to, uint4 bits, bool is_inside) {
  asm volatile(
      "{ .reg .pred inside; setp.ne.b32 inside, %5, 0;"
      "@inside st.global.v4.b32 [%0], {%1, %2, %3, %4}; }" ::"l"(to),
      "r"(bits.x), "r"(bits.y), "r"(bits.z), "r"(bits.w), "r"(int{is_inside}));
}

__device__ inline void store_bits(void* to, uint2 bits, bool is_inside) {
  asm volatile(
      "{ .reg .pred inside; setp.ne.b32 inside, %3, 0; @inside st.global.v2.b32 [%0], {%1, %2}; "
      "}" ::"l"(to),
      "r"(bits.x), "r"(bits.y), "r"(int{is_inside}));
}

__device__ inline void store(float* to, const Octet& x, bool is_inside = true) {
#pragma unroll
  for (int i = 0; i < 8; i += 4) {
    store_bits(to + i,
               uint4{__float_as_uint(x[i]), __float_as_uint(x[i + 1]), __float_as_uint(x[i + 2]),
                     __float_as_uint(x[i + 3])},
               is_inside);
  }
}

__device__ inline void store(Half* to, const Octet& x, bool is_inside = true) {
  store_bits(to,
             uint4{narrow_pair(x[0], x[1]), narrow_pair(x[2], x[3]), narrow_pair(x[4], x[5]),
                   narrow_pair(x[6], x[7])},
             is_inside);
}

/// The index of an element of a row-major matrix, which may have over 2^31 elements.
__device__ inline long long offset_of(int row, int columns, int column) {
  return static_cast<long long>(row) * columns + column;
}

/// The entry of a table that `index` selects, or -1 if the index is outside the table.
__device__ inline int entry_at(long long index, int entries) {
  index += index < 0 ? entries : 0;
  return index >= 0 && index < entries ? static_cast<int>(index) : -1;
}

/// Sums over each group of `lanes` neighbouring lanes.
template <int lanes>
__device__ float sum_over_lanes(float x) {
#pragma unroll
  for (int distance = 1; distance < lanes; distance *= 2) {
    x += __shfl_xor_sync(whole_warp, x, distance);
  }
  return x;
}

__device__ inline unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

/// Starts a copy from global to shared memory. It writes zeros unless `is_inside`.
template <int bytes = 16>
__device__ void copy_async(void* to, const void* from, bool is_inside) {
  const int read = is_inside ? bytes : 0;
  if constexpr (bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(from), "r"(read));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(to)),
                 "l"(from), "n"(bytes), "r"(read));
  }
}

__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits until at most `pending` of this thread's groups of copies are unfinished.
template <int pending>
__device__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
}

/// Loads four 8x8 matrices. Each group of eight lanes gives the addresses of one matrix's rows.
__device__ inline void load_matrices(unsigned (&to)[4], const Half* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(shared_address(row))
               : "memory");
}

__device__ inline void load_transposed_matrices(unsigned (&to)[4], const Half* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(shared_address(row))
               : "memory");
}

/// Adds the product of a 16x16 and a 16x8 matrix to `sums`. A lane holds columns `2 (lane % 4)` and
/// the next, of row `lane / 4` in `sums[0]` and `sums[1]`, and of the row 8 below in the others.
__device__ inline void multiply_16x8(float* sums, const unsigned (&a)[4], unsigned b0,
                                     unsigned b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

}  // namespace shapelane::kernels
