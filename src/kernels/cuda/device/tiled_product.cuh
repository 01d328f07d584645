// The matrix product for many rows on any GPU, and for a moderate number of rows on Hopper.
#pragma once

#include "kernels/cuda/device/epilogues.cuh"
#include "kernels/cuda/tiles.hpp"

namespace shapelane::kernels {

/// A block computes a square tile of `size`, and each of its four warps a quarter of that. Slices
/// of both operands pass through a ring of shared memory, several steps ahead of their use.
template <class Epilogue, int size>
__global__ void __launch_bounds__(SquareTile<size>::threads)
    tiled_product(const typename Epilogue::Arguments arguments) {
  using Tile = SquareTile<size>;
  constexpr int pieces = Tile::depth / 8;  // The 16-byte pieces in a row of a slice.
  constexpr int row_blocks = size / 2 / 16;
  constexpr int groups = size / 2 / 32;
  extern __shared__ uint4 ring[];

  const Product& product = arguments.product;
  const int column_tiles = divide_up(product.columns, size);
  const int first_row = blockIdx.x / column_tiles * size;
  const int first_column = blockIdx.x % column_tiles * size;
  const int steps = divide_up(product.depth, Tile::depth);
  // A slice has the rows of x and then those of the weight. Its pieces are swizzled, so that eight
  // rows' pieces lie in different banks.
  const auto place = [&](int step, int row, int piece) {
    const int swizzled = piece ^ (row * pieces / 8 % pieces);
    return reinterpret_cast<Half*>(ring + (step % Tile::stages * 2 * size + row) * pieces +
                                   swizzled);
  };
  const auto start_slice = [&](int step) {
    const int piece = threadIdx.x % pieces;
    const int k = step * Tile::depth + piece * 8;
#pragma unroll
    for (int i = 0; i < size * pieces / Tile::threads && step < steps; ++i) {
      const int row = i * (Tile::threads / pieces) + threadIdx.x / pieces;
      const bool is_inside = k < product.depth;
      const auto source = [&](const Half* matrix, int wanted, int rows) {
        return matrix + offset_of(min(wanted, rows - 1), product.depth, is_inside ? k : 0);
      };
      copy_async(place(step, row, piece), source(product.x, first_row + row, product.rows),
                 is_inside);
      copy_async(place(step, size + row, piece),
                 source(product.weight, first_column + weight_row(row), product.columns),
                 is_inside);
    }
    commit_copies();
  };
  let_next_kernel_start();
  wait_for_previous_kernel();
#pragma unroll
  for (int step = 0; step < Tile::stages - 1; ++step) {
    start_slice(step);
  }

  const int lane = lane_index();
  const int warp_row = warp_index() / 2 * (size / 2);
  const int warp_column = warp_index() % 2 * (size / 2);
  WarpSums<groups> sums[row_blocks];
#pragma unroll
  for (int i = 0; i < row_blocks; ++i) {
    sums[i].template start<Epilogue::has_residual>(product, first_row + warp_row + i * 16,
                                                   first_column + warp_column);
  }
  for (int step = 0; step < steps; ++step) {
    wait_for_copies<Tile::stages - 2>();
    __syncthreads();
    start_slice(step + Tile::stages - 1);
#pragma unroll
    for (int piece = 0; piece < pieces; piece += 2) {
      unsigned x[row_blocks][4];
#pragma unroll
      for (int i = 0; i < row_blocks; ++i) {
        load_matrices(x[i], place(step, warp_row + i * 16 + lane % 16, piece + lane / 16));
      }
#pragma unroll
      for (int j = 0; j < 2 * groups; ++j) {
        unsigned weight[4];
        load_matrices(weight, place(step, size + warp_column + j * 16 + lane / 16 * 8 + lane % 8,
                                    piece + lane / 8 % 2));
#pragma unroll
        for (int i = 0; i < row_blocks; ++i) {
          multiply_16x8(sums[i].values + j * 8, x[i], weight[0], weight[1]);
          multiply_16x8(sums[i].values + j * 8 + 4, x[i], weight[2], weight[3]);
        }
      }
    }
  }
#pragma unroll
  for (int i = 0; i < row_blocks; ++i) {
    sums[i].template finish<Epilogue>(arguments, first_row + warp_row + i * 16,
                                      first_column + warp_column);
  }
}

}  // namespace shapelane::kernels
