#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <shapelane/tensor.hpp>

namespace shapelane {

/// An optional interface of an executor. It builds a batch's input, and cuts up a batch's output,
/// without leaving device memory, so that steps can be merged while their state stays on the
/// device. Each function waits for its copies. Thread-safe.
class DeviceSlicer {
 public:
  /// Concatenates `parts` along `axis` into a new device tensor of this shape, and fills any rows
  /// after the last part with zeros. Each part may be on the host or on the device.
  virtual Tensor concatenate(std::span<const Tensor* const> parts, std::size_t axis,
                             const Shape& shape) const = 0;

  /// Cuts `batch` along `axis` into new device tensors, with the given number of rows in each.
  virtual std::vector<Tensor> split(const Tensor& batch, std::size_t axis,
                                    std::span<const std::int64_t> rows) const = 0;

  /// Copies a device tensor into new host memory.
  virtual Tensor download(const Tensor& tensor) const = 0;

 protected:
  ~DeviceSlicer() = default;
};

}  // namespace shapelane
