#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <random>
#include <vector>

#include "kernels/arguments.hpp"
#include "runtime/cuda_gpu.hpp"
#include "tensor/minifloat.hpp"
#include "tensor/numeric.hpp"

namespace shapelane::test {

/// The memory for one call of a kernel, on a GPU or on the host. Two objects that are asked for the
/// same operands hold the same values. Each operand is an allocation of its own, of the exact size,
/// so that compute-sanitizer sees any access beyond it.
class Operands {
 public:
  /// The operands are in host memory if `gpu` is null.
  explicit Operands(const cuda::Gpu* gpu) : gpu_(gpu) {}

  template <class Element>
  const Element* copy_of(const std::vector<Element>& values) {
    return static_cast<const Element*>(place(values.data(), values.size() * sizeof(Element)));
  }

  /// Uniform values between `-size` and `size`. `Element` is `float` or `kernels::Half`.
  template <class Element>
  const Element* random(int count, float size = 1) {
    // The values repeat after a prime number of them, which no row or tile divides.
    constexpr std::size_t period = 100'003;
    std::vector<Element> values(static_cast<std::size_t>(count));
    std::uniform_real_distribution<float> uniform(-size, size);
    std::generate_n(values.begin(), std::min(values.size(), period), [&] {
      if constexpr (std::is_same_v<Element, float>) {
        return uniform(random_);
      } else {
        return static_cast<Element>(minifloat::encode(DataType::float16, uniform(random_)).value());
      }
    });
    for (std::size_t at = period; at < values.size(); at += period) {
      std::copy_n(values.data(), std::min(values.size() - at, period), &values[at]);
    }
    return copy_of(values);
  }

  /// Memory that starts with a value which no test expects. `outputs` reads it if `is_checked`.
  template <class Element>
  Element* output(int count, bool is_checked = true) {
    const std::vector<char> bytes(static_cast<std::size_t>(count) * sizeof(Element), 0x77);
    void* const address = place(bytes.data(), bytes.size());
    if (is_checked) {
      outputs_.push_back({address, static_cast<std::size_t>(count),
                          std::is_same_v<Element, float> ? DataType::float32
                          : std::is_same_v<Element, int> ? DataType::int32
                                                         : DataType::float16});
    }
    return static_cast<Element*>(address);
  }

  /// The values of all the checked outputs, one after the other.
  std::vector<double> outputs() const {
    std::vector<double> all;
    for (const auto& [address, count, type] : outputs_) {
      Tensor values(type, {static_cast<std::int64_t>(count)});
      copy(values.data(), address, values.bytes());
      std::ranges::copy(to_doubles(values, 0, count), std::back_inserter(all));
    }
    return all;
  }

 private:
  struct Output {
    void* address;
    std::size_t count;
    DataType type;
  };

  void* place(const void* from, std::size_t bytes) {
    void* const to = gpu_ != nullptr ? device_.emplace_back(gpu_->allocate(bytes)).get()
                                     : host_.emplace_back(bytes).data();
    copy(to, from, bytes);
    return to;
  }

  void copy(void* to, const void* from, std::size_t bytes) const {
    if (gpu_ == nullptr) {
      std::memcpy(to, from, bytes);
      return;
    }
    cuda::driver().copy(to, from, bytes, nullptr);
    cuda::driver().synchronize(nullptr);
  }

  const cuda::Gpu* gpu_;
  std::mt19937 random_{1};
  std::deque<std::vector<char>> host_;
  std::vector<cuda::Handle> device_;
  std::vector<Output> outputs_;
};

}  // namespace shapelane::test
