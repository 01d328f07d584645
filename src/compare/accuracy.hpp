#pragma once

#include <cstddef>
#include <span>
#include <string>

#include <shapelane/compare.hpp>

namespace shapelane {

/// Guesses from an output's type, rank and name whether it holds labels, or the scores of labels
/// along its last axis.
bool has_labels(const std::string& name, const Tensor& expected);

/// True if one answer is so wrong that rounding cannot be the cause. A mean over many requests
/// would hide such an answer.
bool is_far_below_floor(const Comparison::Difference& difference, const AccuracyFloors& floors);

/// Compares one output with its reference over many requests. It accumulates the mean cosine
/// similarity of the rows, the top-1 agreement and the largest relative error.
class AccuracyMeter {
 public:
  /// Adds one request. `difference` is what `OutputComparator` measured for the same two tensors.
  void add(const Comparison::Difference& difference, const Tensor& actual, const Tensor& expected);

  /// Returns the three metrics, and whether the first two reach the minimums in `floors`.
  Comparison::Accuracy result(const AccuracyFloors& floors) const;

 private:
  /// The sums from which a cosine similarity follows.
  struct Cosine {
    void add(std::span<const double> actual, std::span<const double> expected);
    double value() const;

    double product{};
    double actual_squares{};
    double expected_squares{};
  };

  void add_cosines(std::span<const double> actual, std::span<const double> expected,
                   const Shape& shape);
  void add_labels(std::span<const double> actual, std::span<const double> expected,
                  std::size_t classes);

  std::string name_;
  double relative_error_{};
  double cosine_sum_{};
  std::size_t rows_{};
  Cosine of_scores_;  ///< The rows that hold a single number, as one vector.
  std::size_t scores_{};
  std::size_t labels_{};
  std::size_t equal_labels_{};
};

}  // namespace shapelane
