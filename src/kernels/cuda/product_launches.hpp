#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/arguments.hpp"
#include "kernels/cuda/kernel_library.hpp"
#include "kernels/cuda/tiles.hpp"

namespace shapelane::kernels {

/// The kernels that compute a matrix product, from those for the fewest rows to those for the most.
enum class ProductKernel { thin_8, thin_32, square_64, square_128, hopper };

/// What decides which kernels a GPU gets.
struct GpuTraits {
  int multiprocessors;
  bool uses_hopper;  ///< True to use the instructions that only compute capability 9.0 has.
};

/// The kernels that `choose_kernel` may return for this weight, with any number of rows.
std::vector<ProductKernel> kernels_for(const Product& product, const GpuTraits& gpu);
/// The kernel with the largest tile that still gives most multiprocessors work.
ProductKernel choose_kernel(const Product& product, const GpuTraits& gpu);

/// `epilogue` is the name of a type in device/epilogues.cuh.
Launch product_launch(ProductKernel kernel, const std::string& epilogue, const Product& product,
                      const GpuTraits& gpu);

/// The launch of `hopper_product_norm`, if that kernel can take this weight.
std::optional<Launch> product_norm_launch(const Product& product, const GpuTraits& gpu);

/// Describes to Hopper's copy engine a row-major matrix that is read in boxes of 64 columns.
TensorMap map_of_matrix(const Half* matrix, int rows, int columns, int box_rows);
/// The same for a product's weight, whose rows the copies reorder.
TensorMap map_of_weight(const Product& product);

}  // namespace shapelane::kernels
