#include "compare/difference.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include <shapelane/error.hpp>

#include "tensor/elements.hpp"
#include "tensor/numeric.hpp"

namespace shapelane {
namespace {

constexpr double full_tolerance = 1e-4;
constexpr double tf32_tolerance = 1e-2;
constexpr double half_tolerance = 2e-2;
constexpr double coarse_tolerance = 1e-1;

/// Returns nothing for text, complex numbers, and integers that a double cannot hold exactly.
std::optional<Tensor> as_doubles(const Tensor& tensor) {
  try {
    return convert(tensor, DataType::float64);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::uint64_t count_non_finite(const std::optional<Tensor>& doubles) {
  const auto odd = [](double value) { return !std::isfinite(value); };
  return doubles ? static_cast<std::uint64_t>(std::ranges::count_if(doubles->values<double>(), odd))
                 : 0;
}

void measure_errors(std::span<const double> actual, std::span<const double> expected,
                    Comparison::Difference& result) {
  double error = 0;
  double product = 0;
  double actual_norm = 0;
  double expected_norm = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (std::isfinite(actual[i]) && std::isfinite(expected[i])) {
      error = std::max(error, std::abs(actual[i] - expected[i]));
      product += actual[i] * expected[i];
      actual_norm += actual[i] * actual[i];
      expected_norm += expected[i] * expected[i];
    }
  }
  const double norms = std::sqrt(actual_norm) * std::sqrt(expected_norm);
  result.absolute_error = error;
  result.cosine = error == 0 ? 1 : norms == 0 ? 0 : product / norms;
}

double tolerance_for(ComputeType precision) {
  switch (precision) {
    case ComputeType::float32:
      return full_tolerance;
    case ComputeType::tf32:
      return tf32_tolerance;
    case ComputeType::float16:
      return half_tolerance;
    default:
      return coarse_tolerance;
  }
}

}  // namespace

OutputComparator::OutputComparator(std::optional<double> tolerance, ComputeType precision)
    : tolerance_(tolerance), device_tolerance_(tolerance_for(precision)) {}

void OutputComparator::observe(const Tensors& expected) {
  for (const auto& [name, tensor] : expected) {
    scales_[name].observe(tensor);
  }
}

Comparison::Difference OutputComparator::measure(const std::string& name, const Tensor& actual,
                                                 const Tensor& expected) const {
  const DataType type = expected.type();
  const double type_tolerance = bits_of(type) >= 32         ? full_tolerance
                                : type == DataType::float16 ? half_tolerance
                                                            : coarse_tolerance;
  constexpr double unknown = std::numeric_limits<double>::quiet_NaN();
  const std::optional<Tensor> got = as_doubles(actual);
  const std::optional<Tensor> wanted = as_doubles(expected);
  Comparison::Difference result = {
      .name = name,
      .absolute_error = unknown,
      .relative_error = unknown,
      .tolerance =
          is_float(type) ? tolerance_.value_or(std::max(type_tolerance, device_tolerance_)) : 0,
      .cosine = unknown,
      .non_finite = count_non_finite(got),
      .non_finite_on_cpu = count_non_finite(wanted)};
  const auto scale = scales_.find(name);
  const double typical = scale == scales_.end() ? 0 : scale->second.typical();
  result.agrees = scaled_error(actual, expected, typical) <= result.tolerance;
  if (got && wanted && actual.shape() == expected.shape()) {
    measure_errors(got->values<double>(), wanted->values<double>(), result);
    result.relative_error =
        scaled_finite_error(got->values<double>(), wanted->values<double>(), typical);
  }
  return result;
}

}  // namespace shapelane
