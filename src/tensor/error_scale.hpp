#pragma once

#include <span>
#include <vector>

#include <shapelane/tensor.hpp>

/// The error measure of `BatchVerifier` and of the commands `compare` and `tune`. An error is
/// relative to the largest magnitude in the expected tensor, or to the output's typical magnitude
/// if that is larger. So a single logit near zero does not fail a check. Mask constants such as
/// -1e9 are left out of both magnitudes, because they would hide every error.
namespace shapelane {

/// Estimates the typical magnitude of one model output, for `scaled_error`. It notes the largest
/// magnitude in each recent expected tensor of that output, and takes the median.
class ErrorScale {
 public:
  /// Adds an expected tensor, which must be in host memory. The tensor is ignored if it does not
  /// hold floats, or if its largest magnitude was seen recently.
  void observe(const Tensor& expected);

  /// The typical magnitude, or zero if no tensor has been observed.
  double typical() const;
  /// True once enough different tensors have been observed for `typical` to be reliable.
  bool is_settled() const;

 private:
  std::vector<double> peaks_;
};

/// The largest relative error between two host tensors. It is infinite if their types, shapes or
/// non-finite values differ, or if tensors that are not floats differ at all.
double scaled_error(const Tensor& actual, const Tensor& expected, double typical);

/// The largest relative error among the elements that are finite on both sides.
double scaled_finite_error(std::span<const double> actual, std::span<const double> expected,
                           double typical);

}  // namespace shapelane
