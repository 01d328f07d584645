#pragma once

#include <map>
#include <optional>
#include <string>

#include <shapelane/compare.hpp>
#include <shapelane/detail/provider_traits.hpp>

#include "tensor/error_scale.hpp"

namespace shapelane {

/// Compares a device's outputs with the CPU's reference outputs, and decides whether they agree
/// within the tolerance. An error is relative to the largest magnitude in the reference tensor, or
/// to that output's typical magnitude if that is larger. Mask constants such as -1e9 are left out
/// of both. Outputs that are not floating point must match exactly.
class OutputComparator {
 public:
  /// Without `tolerance`, the default follows the device's `precision` or the output's type,
  /// whichever is less precise.
  OutputComparator(std::optional<double> tolerance, ComputeType precision);

  /// Adds one reference answer to the estimate of each output's typical magnitude.
  void observe(const Tensors& expected);

  /// Compares two host tensors for the output called `name`.
  Comparison::Difference measure(const std::string& name, const Tensor& actual,
                                 const Tensor& expected) const;

 private:
  std::optional<double> tolerance_;
  double device_tolerance_{};
  std::map<std::string, ErrorScale> scales_;
};

}  // namespace shapelane
