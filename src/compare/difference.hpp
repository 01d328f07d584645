#pragma once

#include <optional>
#include <string>

#include <shapelane/compare.hpp>

namespace shapelane {

/// Measures host tensors against the CPU's, with the tolerance that a setup is held to.
class Gauge {
 public:
  /// `precision` is the setup's, as its report says it.
  Gauge(std::optional<double> tolerance, const std::string& precision);

  Comparison::Difference measure(const std::string& name, const Tensor& actual,
                                 const Tensor& expected) const;

 private:
  std::optional<double> tolerance_;
  double device_tolerance_{};
};

}  // namespace shapelane
