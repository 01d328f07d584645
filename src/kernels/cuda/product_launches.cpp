#include "kernels/cuda/product_launches.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "kernels/cuda/launch_driver.hpp"

namespace shapelane::kernels {
namespace {

/// A cluster's blocks must be on one part of the GPU, and larger clusters leave parts idle.
constexpr int max_norm_cluster = 4;

bool suits_hopper(const Product& product, const GpuTraits& gpu) {
  return gpu.uses_hopper && product.columns % 32 == 0 && product.columns >= 128;
}

int tiles_of(const Product& product, int rows, int columns) {
  return divide_up(product.rows, rows) * divide_up(product.columns, columns);
}

/// `strides` are in bytes, and leave out the first axis. A box reads zeros beyond the matrix.
template <std::size_t rank>
TensorMap encode_map(const Half* matrix, const std::array<std::uint64_t, rank>& sizes,
                     const std::array<std::uint64_t, rank - 1>& strides,
                     const std::array<unsigned, rank>& box) {
  constexpr int float16 = 6;            // CU_TENSOR_MAP_DATA_TYPE_FLOAT16
  constexpr int swizzle_128_bytes = 3;  // CU_TENSOR_MAP_SWIZZLE_128B
  constexpr int fetch_256_bytes = 3;    // CU_TENSOR_MAP_L2_PROMOTION_L2_256B
  std::array<unsigned, rank> steps{};
  steps.fill(1);
  TensorMap map{};
  launch_driver().encode_tensor_map(&map, float16, rank, matrix, sizes.data(), strides.data(),
                                    box.data(), steps.data(), 0, swizzle_128_bytes, fetch_256_bytes,
                                    0);
  return map;
}

}  // namespace

std::vector<ProductKernel> kernels_for(const Product& product, const GpuTraits& gpu) {
  using enum ProductKernel;
  return {thin_8, thin_32, square_64, suits_hopper(product, gpu) ? hopper : square_128};
}

ProductKernel choose_kernel(const Product& product, const GpuTraits& gpu) {
  using enum ProductKernel;
  const int processors = gpu.multiprocessors;
  if (suits_hopper(product, gpu)) {
    if (3 * tiles_of(product, HopperTile<1>::rows, HopperTile<1>::columns) >= processors) {
      return hopper;
    }
  } else if (tiles_of(product, 128, 128) >= processors) {
    return square_128;
  }
  if (3 * tiles_of(product, 64, 64) >= processors && product.rows > 4 * ThinTile::rows) {
    return square_64;
  }
  return 2 * tiles_of(product, ThinTile::rows, 32) >= processors ? thin_32 : thin_8;
}

Launch product_launch(ProductKernel kernel, const std::string& epilogue, const Product& product,
                      const GpuTraits& gpu) {
  using enum ProductKernel;
  const auto name = [&](const char* file, const char* function, int size) {
    return KernelName{file, fmt::format("{}<{}, {}>", function, epilogue, size)};
  };
  if (kernel == thin_8 || kernel == thin_32) {
    const int columns = kernel == thin_8 ? 8 : 32;
    return {.kernel = name("thin_product.cuh", "thin_product", columns),
            .blocks = divide_up(product.columns, columns),
            .threads = ThinTile::threads,
            .block_rows = divide_up(product.rows, ThinTile::rows)};
  }
  if (kernel == square_64 || kernel == square_128) {
    const int size = kernel == square_64 ? 64 : 128;
    return {name("tiled_product.cuh", "tiled_product", size), tiles_of(product, size, size),
            SquareTile<64>::threads,
            size == 64 ? SquareTile<64>::shared_bytes : SquareTile<128>::shared_bytes};
  }
  using Tile = HopperTile<1>;
  return {{"hopper_products.cuh", fmt::format("hopper_product<{}>", epilogue)},
          std::min(tiles_of(product, Tile::rows, Tile::columns), gpu.multiprocessors),
          Tile::threads,
          Tile::shared_bytes};
}

std::optional<Launch> product_norm_launch(const Product& product, const GpuTraits& gpu) {
  using Tile = HopperTile<2>;
  const int cluster = product.columns / Tile::columns;
  if (!gpu.uses_hopper || product.columns % Tile::columns != 0 || cluster > max_norm_cluster) {
    return std::nullopt;
  }
  return Launch{.kernel = {"hopper_products.cuh", fmt::format("hopper_product_norm<{}>", cluster)},
                .blocks = tiles_of(product, Tile::rows, Tile::columns),
                .threads = Tile::threads,
                .shared_bytes = Tile::shared_bytes,
                .cluster_size = cluster};
}

TensorMap map_of_matrix(const Half* matrix, int rows, int columns, int box_rows) {
  const auto width = static_cast<std::uint64_t>(columns);
  return encode_map<2>(matrix, {width, static_cast<std::uint64_t>(rows)}, {width * sizeof(Half)},
                       {HopperTile<1>::depth, static_cast<unsigned>(box_rows)});
}

/// Row `32 g + 8 q + 2 j + e` of the weight arrives as row `32 g + 8 j + 2 q + e` of its box, so
/// the axes after the depth are e, q, j and g.
TensorMap map_of_weight(const Product& product) {
  const auto depth = static_cast<std::uint64_t>(product.depth);
  const std::uint64_t row = depth * sizeof(Half);
  return encode_map<5>(product.weight,
                       {depth, 2, 4, 4, static_cast<std::uint64_t>(product.columns) / 32},
                       {row, 8 * row, 2 * row, 32 * row},
                       {HopperTile<1>::depth, 2, 4, 4, HopperTile<1>::part_columns / 32});
}

}  // namespace shapelane::kernels
