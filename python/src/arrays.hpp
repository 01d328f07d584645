// Converts Python arrays to tensors and back. Plain NumPy arrays are converted here. Everything
// else goes through `converter`, which is a `shapelane._arrays.ArrayConverter`.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include <shapelane/tensor.hpp>

#include "interpreter.hpp"

namespace shapelane::python {

/// Copies input arrays into tensors, and places small inputs together in shared blocks of memory.
/// An allocation for each input would be much slower, because the session's threads would be
/// freeing them while this thread allocates more. A block lives as long as any of its tensors. Not
/// thread-safe.
class InputCopier {
 public:
  /// An input that would take over a quarter of `block_bytes` gets a block of its own.
  explicit InputCopier(std::size_t block_bytes = 0) : block_bytes_(block_bytes) {}

  Tensor copy(DataType type, Shape shape, std::span<const std::byte> bytes);

 private:
  using Cell = std::max_align_t;

  std::size_t block_bytes_;
  std::shared_ptr<Cell[]> block_;
  std::span<Cell> unused_;
};

/// Converts a dict of input arrays to tensors, which share the arrays' memory. If there is a
/// `copier`, arrays in host memory are copied instead.
Tensors to_request(nb::handle feed, nb::handle converter, InputCopier* copier = nullptr);

/// Returns an array that shares the tensor's memory.
nb::object to_output(Tensor tensor, nb::handle converter);

/// Converts the outputs as `to_output` does, and returns them in the order of `names`.
nb::list to_output_list(const Tensors& outputs, const std::vector<std::string>& names,
                        nb::handle converter);

void bind_tensor(nb::module_& module);

}  // namespace shapelane::python
