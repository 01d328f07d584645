#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <shapelane/tensor.hpp>

namespace shapelane {

/// Assembles a batch's inputs and takes its outputs apart, for tensors in device memory. An
/// execution provider may implement this, so that requests with such tensors can be batched. Each
/// function waits for its copies. Thread-safe.
class DeviceSlicer {
 public:
  /// Concatenates `parts` along `axis` into a new device tensor of this shape, and fills the rest
  /// of that axis with zeros. Each part may be on the host or on the device.
  virtual Tensor concatenate(std::span<const Tensor* const> parts, std::size_t axis,
                             const Shape& shape) const = 0;

  /// Splits `batch` along `axis` into new device tensors. `rows` gives their sizes on that axis.
  virtual std::vector<Tensor> split(const Tensor& batch, std::size_t axis,
                                    std::span<const std::int64_t> rows) const = 0;

  /// Copies a device tensor into new host memory.
  virtual Tensor download(const Tensor& tensor) const = 0;

  /// Returns a new device tensor whose elements are not initialized.
  virtual Tensor allocate(DataType type, const Shape& shape) const = 0;

  /// Each address may be on the host or on the device.
  virtual void copy(void* to, const void* from, std::size_t bytes) const = 0;

 protected:
  ~DeviceSlicer() = default;
};

}  // namespace shapelane
