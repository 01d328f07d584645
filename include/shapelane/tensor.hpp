#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <shapelane/data_type.hpp>
#include <shapelane/export.hpp>

namespace shapelane {

/// The size of each axis. Empty for a scalar.
using Shape = std::vector<std::int64_t>;

/// Where a tensor's memory is. The default is the host.
struct Device {
  enum class Kind { host, cuda };

  Kind kind{};
  int index{};

  static constexpr Device cuda(int index = 0) { return {Kind::cuda, index}; }
  bool operator==(const Device&) const = default;
};

/// A dense row-major array. Copies share their elements.
class SHAPELANE_API Tensor {
 public:
  /// No tensor at all: its type is `undefined`.
  Tensor() = default;

  /// Zeros (or empty strings) in new host memory.
  Tensor(DataType type, Shape shape);

  /// A copy of `values` in new host memory. Their count must be the shape's.
  template <class T>
  Tensor(Shape shape, const std::vector<T>& values) : Tensor(data_type_of<T>(), std::move(shape)) {
    require_count(values.size());
    std::copy(values.begin(), values.end(), static_cast<T*>(data_));
  }

  /// A view of the caller's memory, which must outlive its use unless `owner` keeps it alive.
  /// It is written only if it is given as an output buffer. Strings are `std::string` objects.
  static Tensor borrow(DataType type, Shape shape, const void* data, Device device = {},
                       std::shared_ptr<const void> owner = {});

  DataType type() const noexcept { return type_; }
  const Shape& shape() const noexcept { return shape_; }
  Device device() const noexcept { return device_; }

  /// The number of elements, and of bytes behind `data()`.
  std::size_t size() const noexcept { return size_; }
  std::size_t bytes() const noexcept;

  void* data() noexcept { return data_; }
  const void* data() const noexcept { return data_; }

  /// The elements. Throws `bad_input` unless they are of type `T` and on the host.
  template <class T>
  std::span<T> values() {
    require_host(data_type_of<T>());
    return {static_cast<T*>(data_), size_};
  }
  template <class T>
  std::span<const T> values() const {
    require_host(data_type_of<T>());
    return {static_cast<const T*>(data_), size_};
  }

 private:
  void require_count(std::size_t count) const;
  void require_host(DataType type) const;

  DataType type_{};
  Shape shape_;
  Device device_;
  std::size_t size_{};
  void* data_{};
  std::shared_ptr<const void> owner_;
};

/// A request or an answer: tensors by input or output name.
using Tensors = std::map<std::string, Tensor, std::less<>>;

}  // namespace shapelane
