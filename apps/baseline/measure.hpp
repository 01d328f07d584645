#pragma once

#include <chrono>
#include <functional>
#include <random>
#include <vector>

#include <shapelane/model.hpp>
#include <shapelane/tensor.hpp>

namespace shapelane {

using Seconds = std::chrono::duration<double>;

/// Calls `work`, and returns the wall-clock time that it took.
double seconds_for(const std::function<void()>& work);

/// Collects the durations of many calls, in seconds, and gives their percentiles. Beyond 100,000
/// calls, the percentiles come from a uniform random sample.
class Timings {
 public:
  void add(double seconds);

  std::size_t count() const { return count_; }
  /// `percent` is from 0 to 100. At least one duration must have been added.
  double percentile(double percent) const;
  double median() const { return percentile(50); }
  /// The number of calls divided by the sum of their durations.
  double calls_per_second() const;

 private:
  std::vector<double> sample_;
  std::minstd_rand random_;
  std::size_t count_{};
  double total_{};
};

/// Times each of `contenders` for about `each`, and returns their timings in the same order. They
/// take short turns, so that a change in the machine's speed affects them all alike. A very slow
/// call shortens the others' time. `progress` receives the fraction that is done.
std::vector<Timings> time_in_turns(const std::vector<std::function<void()>>& contenders,
                                   Seconds each, const std::function<void(double)>& progress = {});

/// Repeatable synthetic data. A signed floating-point type gets random values from -1 to 1, and any
/// other type is filled with ones.
Tensor synthetic_tensor(DataType type, const Shape& shape, unsigned seed = 0);

/// The largest `relative_error` among the outputs. Infinite if the outputs' names differ.
double largest_error(const Tensors& actual, const Tensors& expected);

}  // namespace shapelane
