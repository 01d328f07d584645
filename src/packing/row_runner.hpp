#pragma once

#include <atomic>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include "packing/packed_row.hpp"
#include "providers/device_monitor.hpp"
#include "setup/setup.hpp"

namespace shapelane {

/// A model that is rewritten for sequence packing, and the executor that has loaded it.
struct RowExecutor {
  const PackedModel& packed;
  Executor& executor;
};

/// Runs requests with sequence packing: it concatenates their tokens into one long *row*, for a
/// model that was rewritten to keep the sequences apart. Each row is padded to the smallest of a
/// fixed set of sizes that holds it. A *ragged* model has a dynamic token axis and runs all those
/// sizes, while a *static* model runs only one. If a row fails or gives a NaN, each half is
/// retried, so that a bad request affects no other. A *job* is one request with its batching data
/// and, afterwards, its result. Thread-safe.
class RowRunner {
 public:
  /// `setup` has the original model and its options. `executors` has either one ragged model, or
  /// static models from the shortest row to the longest. `setup`, the models and the executors must
  /// outlive the runner.
  RowRunner(const Setup& setup, std::span<const RowExecutor> executors);

  /// True once the runner has given up packing. That happens only with a ragged model, when the
  /// jobs that had to run unpacked number at least 64 and are over a quarter of all jobs.
  bool has_stopped() const { return has_stopped_; }
  /// Returns false if the request must run unpacked. Rows are filled on the host, so this may wait
  /// for the request's inputs on the device, and replace them with host copies.
  bool admit(Request& request) const;
  /// Makes the job for a request that `admit` has accepted.
  Job make_job(Request request) const;
  /// Tells the scheduler how to fill a row. A ragged row takes jobs in their order of arrival. A
  /// static row costs the same however full it is, so it takes the jobs that fit best.
  BatchCost cost() const;

  /// Gives each job its outputs or its failure. The jobs must have equal `batch_key`s (the same
  /// requested outputs, on the same devices, and the same performance mode). Returns the jobs that
  /// failed or gave a NaN even by themselves, which the caller must run unpacked.
  std::vector<Job*> run(std::span<Job* const> jobs) noexcept;

  /// Warms up each size of row by running the job's first token.
  void warm_up(const Job& job);
  /// Warms up each size of row with one unmasked token. All inputs but the masks are 0.
  void warm_up();

  /// How the device has failed, or an empty string if it works.
  std::string device_error() const;

 private:
  /// One size of row, and the model that runs it.
  struct Lane {
    RowSize size;
    const PackedModel& packed;
    Executor& executor;
    DeviceMonitor& monitor;
  };
  using Row = std::vector<Sequence>;

  bool fits_rows(const Request& request) const;
  bool download_inputs(Request& request) const;
  std::int64_t room_for(std::int64_t length) const;
  std::vector<Row> fill_rows_in_order(std::span<Job* const> jobs) const;
  std::vector<Row> fill_rows_by_best_fit(std::span<Job* const> jobs) const;
  const Lane& lane_for(const Row& row) const;
  bool run_row(const Row& row);
  void count_jobs(std::uint64_t all, std::uint64_t unpacked);

  const Setup& setup_;
  /// False for a model that was compiled ahead of time and is loaded without its ONNX file. Such a
  /// model cannot run a request unpacked.
  bool can_unpack_;
  const passes::RowLayout& full_row_;
  /// Null if requests with tensors on the device cannot be packed.
  const DeviceSlicer* slicer_;
  std::int64_t tokens_per_slot_;
  std::deque<DeviceMonitor> monitors_;
  std::vector<Lane> lanes_;  ///< From the shortest row to the longest.
  std::atomic<std::uint64_t> jobs_{};
  std::atomic<std::uint64_t> unpacked_jobs_{};
  std::atomic<bool> has_stopped_{};
};

}  // namespace shapelane
