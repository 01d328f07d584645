#pragma once

#include <nlohmann/json_fwd.hpp>

#include <chrono>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "packing/batch.hpp"
#include "verify/value_range.hpp"

namespace shapelane {

/// Chooses the requests of a batch that `BatchVerifier` runs again alone, to check that merging
/// them into a batch and padding them did not change their answers. It records the buckets, batch
/// sizes and input values that have passed, and asks for a check when a batch goes beyond them.
/// Otherwise it spends 1% of the device's time on spot checks. Thread-safe, and its memory is
/// bounded.
///
/// A *job* is one request of a batch, and a *row* is one position on the batch axis. A *bucket*
/// groups the batches that ask for the same outputs and whose input shapes, apart from the batch
/// size, round up to the same sizes.
class CheckCoverage {
 public:
  using Seconds = std::chrono::duration<double>;

  /// The checks that a batch must pass before its answers are returned.
  struct DueChecks {
    std::set<std::size_t> jobs;  ///< The indices of the jobs to compare with runs alone.
    bool probe_padding{};        ///< Also fill their padding with extreme values, and compare.
    bool is_spot_check{};        ///< If true, pass the checks' duration to `add_check_time`.
  };

  CheckCoverage(const BatchLayout& layout, std::size_t inputs) : layout_(layout), values_(inputs) {}

  /// The first few merged or padded requests in each bucket are always checked. With `thorough`, so
  /// are larger batches, more padding and outlying input values, and spot checks are made. Pass
  /// false if the user has chosen to trust the merging and padding that the batch uses.
  DueChecks due_checks(const Batch& batch, bool thorough);

  /// The range of each input's values in all earlier checks and in the jobs of `due`.
  std::vector<ValueRange> values_with(const Batch& batch, const DueChecks& due) const;

  /// Records that the checks in `due` have passed.
  void record(const Batch& batch, const DueChecks& due, const std::vector<ValueRange>& values);

  /// `add_run_time` adds 1% of a run's time to the budget for spot checks, and `add_check_time`
  /// subtracts the time that a spot check took.
  void add_run_time(Seconds device_time);
  void add_check_time(Seconds check_time);

  nlohmann::ordered_json save() const;
  /// Throws, and changes nothing, if `saved` did not come from `save`.
  void restore(const nlohmann::ordered_json& saved);

 private:
  /// Hashes of requests' inputs.
  using Digests = std::set<std::size_t>;

  /// The checks that have passed in one bucket.
  struct Bucket {
    Digests padded;           ///< The first requests that passed while padded.
    Digests merged;           ///< The first requests that passed beside other rows.
    bool mixed{};             ///< True if those other rows have ever come from a different request.
    std::int64_t max_rows{};  ///< The largest batch size that has passed.
    /// The most padding that has passed, summed over the padded dimensions.
    std::int64_t max_padding{};
  };

  static void add_first_checks(const Batch& batch, Bucket bucket, DueChecks& due);

  const BatchLayout& layout_;
  mutable std::mutex mutex_;
  std::map<Shape, Bucket> buckets_;
  std::vector<ValueRange> values_;
  std::size_t padding_probes_{};
  std::size_t positions_checked_{};  ///< Each of the first positions in a batch is checked once.
  std::size_t spot_checks_{};
  Seconds time_budget_{};
};

}  // namespace shapelane
