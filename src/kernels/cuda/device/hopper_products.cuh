// The matrix products for many rows on Hopper. In each block, one thread has the copy engine fill a
// ring of shared memory, and two warpgroups multiply from that ring.
#pragma once

#include "kernels/cuda/device/epilogues.cuh"
#include "kernels/cuda/device/hopper_instructions.cuh"

namespace shapelane::kernels {

/// The ring of slices, each of which has 64 columns of a tile's rows of x and then of the weight.
/// Slices are numbered from the start of the kernel.
template <class Tile>
struct Ring {
  static constexpr int row_bytes = Tile::depth * 2;
  static constexpr int weight_offset = Tile::rows * row_bytes;

  __device__ static unsigned address_of(int slice) {
    return shared_address(swizzled_memory()) + slice % Tile::stages * Tile::stage_bytes;
  }

  /// `warpgroups` is the number that read each slice.
  __device__ void initialize(int warpgroups) {
    for (int stage = 0; stage < Tile::stages; ++stage) {
      filled[stage].initialize(1);
      emptied[stage].initialize(4 * warpgroups);
    }
  }

  /// Loads one tile's slices, which start at `slice`.
  __device__ void load(const TensorMap& x, const TensorMap& weight, int slice, int depth,
                       int first_row, int first_column) {
    for (int k = 0; k < depth; k += Tile::depth, ++slice) {
      Barrier& arrival = filled[slice % Tile::stages];
      emptied[slice % Tile::stages].wait(slice / Tile::stages - 1);
      arrival.arrive_expecting(Tile::stage_bytes);
      copy_box(address_of(slice), x, k, first_row, arrival);
#pragma unroll
      for (int row = 0; row < Tile::columns; row += Tile::part_columns) {
        copy_weight_box(address_of(slice) + weight_offset + row * row_bytes, weight, k,
                        first_column + row, arrival);
      }
    }
  }

  /// Adds one tile's slices to two matrices of 64x192. The second lies `row_step` rows below the
  /// first, and `column_step` columns to its right. `on_last_slice` is called when no slice is
  /// awaited.
  template <int row_step, int column_step, class Callback>
  __device__ void multiply(float* first, float* second, int first_slice, int slices, int first_row,
                           const Callback& on_last_slice) {
    pin_registers<96>(first);
    pin_registers<96>(second);
    // A loop that could run no times would make ptxas copy the sums, and serialize the products.
    int slice = first_slice;
#pragma unroll 1
    do {
      const unsigned long long x = describe_matrix(address_of(slice) + first_row * row_bytes);
      const unsigned long long weight = describe_matrix(address_of(slice) + weight_offset);
      filled[slice % Tile::stages].wait(slice / Tile::stages);
      begin_products();
      // A description counts in units of 16 bytes.
#pragma unroll
      for (int k = 0; k < row_bytes / 16; k += 2) {
        multiply_64x192(first, x + k, weight + k);
        multiply_64x192(second, x + k + row_step * row_bytes / 16,
                        weight + k + column_step * row_bytes / 16);
      }
      commit_products();
      wait_for_products<1>();
      if (slice > first_slice) {
        release(slice - 1);
      }
    } while (++slice < first_slice + slices);
    on_last_slice();
    wait_for_products<0>();
    release(slice - 1);
    pin_registers<96>(first);
    pin_registers<96>(second);
  }

  __device__ void release(int slice) {
    if (lane_index() == 0) {
      emptied[slice % Tile::stages].arrive();
    }
  }

  Barrier filled[Tile::stages];
  Barrier emptied[Tile::stages];
};

/// A persistent kernel, whose two warpgroups take tiles in turn. One multiplies while the other
/// runs its epilogue, which matters most when the depth is small.
template <class Epilogue>
__global__ void __launch_bounds__(HopperTile<1>::threads, 1)
    hopper_product(const typename Epilogue::Arguments arguments,
                   const __grid_constant__ TensorMap x, const __grid_constant__ TensorMap weight) {
  using Tile = HopperTile<1>;
  __shared__ Ring<Tile> ring;
  __shared__ Barrier turns[2];
  if (threadIdx.x == 0) {
    ring.initialize(1);
    turns[0].initialize(4);
    turns[1].initialize(4);
  }
  publish_barriers();
  let_next_kernel_start();
  wait_for_previous_kernel();

  const Product& product = arguments.product;
  const int slices = divide_up(product.depth, Tile::depth);
  const int column_tiles = divide_up(product.columns, Tile::columns);
  const int tiles = divide_up(product.rows, Tile::rows) * column_tiles;
  const auto tile_of = [&](int turn) { return turn * gridDim.x + blockIdx.x; };
  const auto first_row = [&](int turn) { return tile_of(turn) / column_tiles * Tile::rows; };
  const auto first_column = [&](int turn) { return tile_of(turn) % column_tiles * Tile::columns; };
  const int warp = warp_index();
  if (warp >= 8) {
    give_registers();
    for (int turn = 0; threadIdx.x == 2 * warpgroup_size && tile_of(turn) < tiles; ++turn) {
      ring.load(x, weight, turn * slices, product.depth, first_row(turn), first_column(turn));
    }
  } else {
    take_registers();
    for (int turn = warp / 4; tile_of(turn) < tiles; turn += 2) {
      const int row = first_row(turn) + warp % 4 * 16;
      WarpSums<6> sums[2];
      sums[0].start<Epilogue::has_residual>(product, row, first_column(turn));
      sums[1].start<Epilogue::has_residual>(product, row + 64, first_column(turn));
      if (turn > 0) {
        turns[turn % 2].wait((turn - 1) / 2);
      }
      ring.template multiply<64, 0>(sums[0].values, sums[1].values, turn * slices, slices, 0, [&] {
        if (lane_index() == 0) {
          turns[1 - turn % 2].arrive();
        }
      });
      sums[0].finish<Epilogue>(arguments, row, first_column(turn));
      sums[1].finish<Epilogue>(arguments, row + 64, first_column(turn));
    }
  }
}

/// `LinearNorm` in one kernel. A block holds 384 columns of 128 rows in its registers, and the
/// `blocks` of a cluster together hold whole rows. So the sums never go to memory.
template <int blocks>
__global__ void __launch_bounds__(HopperTile<2>::threads, 1)
    hopper_product_norm(const LinearNormArguments arguments, const __grid_constant__ TensorMap x,
                        const __grid_constant__ TensorMap weight) {
  using Tile = HopperTile<2>;
  __shared__ Ring<Tile> ring;
  __shared__ __align__(16) float scales[Tile::columns];
  __shared__ __align__(16) float shifts[Tile::columns];
  __shared__ float2 moments[Tile::rows];  // The mean and the variance of this block's columns.

  const Product& product = arguments.product;
  const Normalization& norm = arguments.norm;
  const int first_row = blockIdx.x / blocks * Tile::rows;
  const int first_column = blockIdx.x % blocks * Tile::columns;
  if (threadIdx.x == 0) {
    ring.initialize(2);
  }
  static_assert(Tile::threads == Tile::columns);
  scales[threadIdx.x] = norm.scale[first_column + threadIdx.x];
  shifts[threadIdx.x] = norm.shift != nullptr ? norm.shift[first_column + threadIdx.x] : 0;
  publish_barriers();
  let_next_kernel_start();
  wait_for_previous_kernel();

  const int warp = warp_index();
  if (warp >= 8) {
    give_registers();
    if (threadIdx.x == 2 * warpgroup_size) {
      ring.load(x, weight, 0, product.depth, first_row, first_column);
    }
  } else {
    take_registers();
    WarpSums<12> sums;
    sums.start<true, true>(product, first_row + warp * 16, first_column);
    ring.multiply<0, Tile::part_columns>(sums.values, sums.values + 96, 0,
                                         divide_up(product.depth, Tile::depth), warp / 4 * 64,
                                         [] {});

    const LanePlace lane(first_row + warp * 16, 0);
    const auto place = [&](int lower, int column) {
      return offset_of(lane.row(lower), product.columns, first_column + lane.column) + column;
    };
    if (norm.wide == fused::WideOutput::sum) {
      sums.for_each_octet([&](int lower, int column, const Octet& values) {
        store(norm.wide_output + place(lower, column), values, lane.row(lower) < product.rows);
      });
    }

    // Sets `result` to the average of `term` over the block's columns, for the lane's two rows.
    const auto average = [&](float(&result)[2], const auto& term) {
      float totals[2][2] = {};
      sums.for_each_octet([&](int lower, int, Octet& values) {
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          totals[lower][i % 2] += term(lower, values[i]);
        }
      });
      result[0] = sum_over_lanes<4>(totals[0][0] + totals[0][1]) * (1.0F / Tile::columns);
      result[1] = sum_over_lanes<4>(totals[1][0] + totals[1][1]) * (1.0F / Tile::columns);
    };
    float own_mean[2] = {};
    if (!norm.is_rms) {
      average(own_mean, [](int, float sum) { return sum; });
    }
    // There are no registers for a second copy, so this centres the sums in place.
    float variance[2];
    average(variance, [&](int lower, float& sum) {
      sum -= own_mean[lower];
      return sum * sum;
    });

    float mean[2] = {};  // Of the centred sums, over the whole row.
    if constexpr (blocks > 1) {
      float2* const own = moments + warp * 16 + lane_index() / 4;
      if (lane_index() % 4 == 0) {
        own[0] = {own_mean[0], variance[0]};
        own[8] = {own_mean[1], variance[1]};
      }
      synchronize_cluster();
#pragma unroll
      for (int lower = 0; lower < 2; ++lower) {
        float2 parts[blocks];
        variance[lower] = 0;
#pragma unroll
        for (int block = 0; block < blocks; ++block) {
          parts[block] = load_from_block(own + lower * 8, block);
          mean[lower] += parts[block].x * (1.0F / blocks);
        }
#pragma unroll
        for (const float2& part : parts) {
          const float offset = part.x - mean[lower];
          variance[lower] += (part.y + offset * offset) * (1.0F / blocks);
        }
        mean[lower] -= own_mean[lower];
      }
      arrive_in_cluster();
    }

    const float factors[] = {rsqrtf(variance[0] + norm.epsilon),
                             rsqrtf(variance[1] + norm.epsilon)};
    sums.for_each_octet([&](int lower, int column, Octet& values) {
      Octet scale;
      Octet shift;
      load(scale, scales + lane.column + column);
      load(shift, shifts + lane.column + column);
      normalize(values, mean[lower], factors[lower], scale, shift);
      const bool is_inside = lane.row(lower) < product.rows;
      store(norm.output + place(lower, column), values, is_inside);
      store(norm.wide_output + place(lower, column), values,
            is_inside & (norm.wide == fused::WideOutput::normalized));
      // Without this, ptxas loads the scales far ahead, and spills the sums.
      if (lower == 1) {
        __syncwarp();
      }
    });
    if constexpr (blocks > 1) {
      // No block may exit while another reads its moments.
      wait_for_cluster();
    }
  }
}

}  // namespace shapelane::kernels
