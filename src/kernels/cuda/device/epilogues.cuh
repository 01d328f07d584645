// What the matrix products do before and after they multiply. Every product kernel shares this.
#pragma once

#include "kernels/cuda/device/instructions.cuh"

namespace shapelane::kernels {

/// `max(x, 0)`, which unlike `fmaxf` keeps a NaN.
__device__ inline float relu(float x) {
  asm("max.NaN.f32 %0, %0, 0f00000000;" : "+f"(x));
  return x;
}

template <fused::Activation activation>
__device__ float activate(float x) {
  using fused::Activation;
  if constexpr (activation == Activation::gelu) {
    // GELU is `max(x, 0) - |x| tail(|x|)`, where `tail` is that of the normal distribution. The
    // polynomial is a minimax fit of its logarithm, which leaves the result within 1e-6.
    const float size = fabsf(x);
    float log2_tail = -4.73460780e-04F;
    log2_tail = log2_tail * size + 0.00708574839F;
    log2_tail = log2_tail * size - 0.0518307728F;
    log2_tail = log2_tail * size - 0.459988154F;
    log2_tail = log2_tail * size - 1.1507902F;
    log2_tail = log2_tail * size - 1.0000372F;
    return relu(x) - size * fast_exp2(log2_tail);
  } else if constexpr (activation == Activation::gelu_tanh) {
    return __fdividef(x, 1 + fast_exp2(x * (-2.30220819F - 0.10294324F * x * x)));
  } else if constexpr (activation == Activation::silu) {
    return __fdividef(x, 1 + fast_exp2(-log2_e * x));
  } else if constexpr (activation == Activation::relu) {
    return relu(x);
  } else {
    return x;
  }
}

/// The bias and, if `has_residual`, the residual, from which a product's sums start.
template <bool has_residual>
__device__ void start_sums(const Product& product, int row, int column, Octet& sums) {
  // Nothing is stored for a place outside the product, so it may start from any values.
  row = min(row, product.rows - 1);
  column = min(column, product.columns - 8);
#pragma unroll
  for (float& sum : sums) {
    sum = 0;
  }
  if (product.bias != nullptr) {
    load(sums, product.bias + column);
  }
  if (has_residual && product.half_residual != nullptr) {
    add_from(sums, product.half_residual + offset_of(row, product.columns, column));
  }
  if (has_residual && product.float_residual != nullptr) {
    add_from(sums, product.float_residual + offset_of(row, product.columns, column));
  }
}

/// The epilogue of `Linear`.
template <int activation, bool is_gated>
struct Activate {
  using Arguments = LinearArguments;
  static constexpr bool has_residual = false;

  __device__ static void finish(const Arguments& arguments, long long at, Octet& sums,
                                bool is_inside) {
#pragma unroll
    for (int i = 0; i < 8; i += is_gated ? 2 : 1) {
      sums[i] = activate<static_cast<fused::Activation>(activation)>(sums[i]);
    }
    if constexpr (is_gated) {
      store_bits(arguments.output + (at >> 1),
                 uint2{narrow_pair(sums[0] * sums[1], sums[2] * sums[3]),
                       narrow_pair(sums[4] * sums[5], sums[6] * sums[7])},
                 is_inside);
    } else {
      store(arguments.output + at, sums, is_inside);
    }
  }
};

/// The epilogue of `LinearSum`.
struct StoreSums {
  using Arguments = LinearSumArguments;
  static constexpr bool has_residual = true;

  __device__ static void finish(const Arguments& arguments, long long at, Octet& sums,
                                bool is_inside) {
    store(arguments.output + at, sums, is_inside);
  }
};

/// Where a lane's first octet is, given where its warp's sums start.
struct LanePlace {
  __device__ LanePlace(int first_row, int first_column)
      : upper_row(first_row + lane_index() / 4), column(first_column + lane_index() % 4 * 8) {}

  __device__ int row(int lower) const { return upper_row + lower * 8; }

  int upper_row;
  int column;
};

/// A warp's sums for 16 rows and `32 groups` columns, in the registers of the tensor cores.
///
/// The tensor cores give a lane two neighbouring columns out of every eight. The kernels load each
/// group of 32 weight rows in the order of `weight_row`, which makes a lane's eight columns of that
/// group neighbours. The lane then reads and writes 16 bytes at a time, with no shared memory.
template <int groups>
struct WarpSums {
  /// The sum for the lane's `i`th column in a group, in its upper or its lower row.
  __device__ float& at(int lower, int group, int i) {
    return values[group * 16 + i / 2 * 4 + lower * 2 + i % 2];
  }

  /// Calls `visit(lower, column, octet)` for each of the lane's octets, which it may change.
  /// `column` counts from the lane's first.
  template <class Visit>
  __device__ void for_each_octet(const Visit& visit) {
#pragma unroll
    for (int group = 0; group < groups; ++group) {
#pragma unroll
      for (int lower = 0; lower < 2; ++lower) {
        Octet octet;
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          octet[i] = at(lower, group, i);
        }
        visit(lower, group * 32, octet);
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          at(lower, group, i) = octet[i];
        }
      }
    }
  }

  /// The same as `start_sums` for each octet. With its branches outside the loops, the loads
  /// overlap. `is_whole` promises that all the columns are inside the product.
  template <bool has_residual, bool is_whole = false>
  __device__ void start(const Product& product, int first_row, int first_column) {
    const LanePlace lane(first_row, first_column);
    const auto take_matrix = [&](const auto* matrix, int stride, const auto& take) {
      for_each_octet([&](int lower, int column, Octet& sums) {
        const int row = min(lane.row(lower), product.rows - 1);
        take(sums, matrix + offset_of(row, stride, lane.column) + column,
             is_whole || column < product.columns - lane.column);
      });
    };
    const auto assign = [](auto&&... arguments) { load(arguments...); };
    const auto add = [](auto&&... arguments) { add_from(arguments...); };
    if (has_residual && product.half_residual != nullptr) {
      take_matrix(product.half_residual, product.columns, assign);
    } else if (has_residual && product.float_residual != nullptr) {
      take_matrix(product.float_residual, product.columns, assign);
    } else {
#pragma unroll
      for (int i = 0; i < groups * 16; ++i) {
        values[i] = 0;
      }
    }
    if (product.bias != nullptr) {
      has_residual ? take_matrix(product.bias, 0, add) : take_matrix(product.bias, 0, assign);
    }
  }

  template <class Epilogue>
  __device__ void finish(const typename Epilogue::Arguments& arguments, int first_row,
                         int first_column) {
    const Product& product = arguments.product;
    const LanePlace lane(first_row, first_column);
    for_each_octet([&](int lower, int column, Octet& sums) {
      Epilogue::finish(arguments, offset_of(lane.row(lower), product.columns, lane.column) + column,
                       sums,
                       (lane.row(lower) < product.rows) & (column < product.columns - lane.column));
    });
  }

  float values[groups * 16];
};

/// The row of the weight that the tensor cores must see as row `place`. See `WarpSums`.
__device__ inline int weight_row(int place) {
  return place / 32 * 32 + place % 8 / 2 * 8 + place % 32 / 8 * 2 + place % 2;
}

/// Normalizes an octet in place, given its row's mean and reciprocal standard deviation.
__device__ inline void normalize(Octet& values, float mean, float factor, const Octet& scale,
                                 const Octet& shift) {
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    values[i] = (values[i] - mean) * factor * scale[i] + shift[i];
  }
}

}  // namespace shapelane::kernels
