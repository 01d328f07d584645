// The matrix product for a few rows, where latency is all that counts.
#pragma once

#include "kernels/cuda/device/epilogues.cuh"
#include "kernels/cuda/tiles.hpp"

namespace shapelane::kernels {

/// A block computes one small tile, so that there are enough blocks for every multiprocessor, and
/// its warps split the depth among them. Operands go from global memory straight to the tensor
/// cores. A lane's 16 bytes are not the elements that the instruction expects of it, but both
/// operands are shuffled alike, which leaves their product the same.
template <class Epilogue, int tile_columns>
__global__ void __launch_bounds__(ThinTile::threads)
    thin_product(const typename Epilogue::Arguments arguments) {
  constexpr int warps = ThinTile::threads / warp_size;
  constexpr int octets = tile_columns / 8;
  constexpr int step = 32;
  constexpr int steps_in_flight = octets == 1 ? 6 : 3;
  __shared__ __align__(16) float partial[warps][ThinTile::rows][tile_columns + 8];

  const Product& product = arguments.product;
  const int first_row = blockIdx.y * ThinTile::rows;
  const int first_column = blockIdx.x * tile_columns;
  const int lane_row = lane_index() / 4;
  const int lane_depth = warp_index() * step + lane_index() % 4 * 8;
  const auto load_piece = [&](const Half* matrix, int row, int rows, int k) {
    return row < rows && k < product.depth
               ? *reinterpret_cast<const uint4*>(matrix + offset_of(row, product.depth, k))
               : uint4{};
  };
  let_next_kernel_start();

  float sums[octets][4] = {};
  for (int first = 0; first < product.depth; first += steps_in_flight * warps * step) {
    uint4 weights[steps_in_flight][octets];
    uint4 x[steps_in_flight][2];
#pragma unroll
    for (int i = 0; i < steps_in_flight; ++i) {
#pragma unroll
      for (int j = 0; j < octets; ++j) {
        weights[i][j] = load_piece(product.weight, first_column + j * 8 + lane_row, product.columns,
                                   first + i * warps * step + lane_depth);
      }
    }
    wait_for_previous_kernel();
#pragma unroll
    for (int i = 0; i < steps_in_flight; ++i) {
#pragma unroll
      for (int lower = 0; lower < 2; ++lower) {
        x[i][lower] = load_piece(product.x, first_row + lower * 8 + lane_row, product.rows,
                                 first + i * warps * step + lane_depth);
      }
    }
#pragma unroll
    for (int i = 0; i < steps_in_flight; ++i) {
#pragma unroll
      for (int j = 0; j < octets; ++j) {
        const uint4& weight = weights[i][j];
        multiply_16x8(sums[j], {x[i][0].x, x[i][1].x, x[i][0].y, x[i][1].y}, weight.x, weight.y);
        multiply_16x8(sums[j], {x[i][0].z, x[i][1].z, x[i][0].w, x[i][1].w}, weight.z, weight.w);
      }
    }
  }

  const int row = threadIdx.x / octets;
  const int column = threadIdx.x % octets * 8;
  const bool has_octet = row < ThinTile::rows && first_row + row < product.rows &&
                         first_column + column < product.columns;
  Octet total;
  if (has_octet) {
    start_sums<Epilogue::has_residual>(product, first_row + row, first_column + column, total);
  }
#pragma unroll
  for (int j = 0; j < octets; ++j) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      partial[warp_index()][lane_row + i / 2 * 8][j * 8 + lane_index() % 4 * 2 + i % 2] =
          sums[j][i];
    }
  }
  __syncthreads();
  if (has_octet) {
#pragma unroll
    for (int warp = 0; warp < warps; ++warp) {
      add_from(total, &partial[warp][row][column]);
    }
    Epilogue::finish(arguments, offset_of(first_row + row, product.columns, first_column + column),
                     total, true);
  }
}

}  // namespace shapelane::kernels
