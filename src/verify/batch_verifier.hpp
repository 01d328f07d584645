#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "packing/batch_executor.hpp"
#include "packing/batch_policy.hpp"
#include "verify/check_coverage.hpp"
#include "verify/edge_cases.hpp"
#include "verify/reference_runner.hpp"

namespace shapelane {

/// Runs batches on the executor (the loaded model), and checks that neither merging requests into a
/// batch nor padding them changes their answers. It is used if graph analysis cannot prove that. It
/// compares sampled requests of real batches with *reference runs* of the same requests alone. If
/// the device cannot make reference runs, both sides of the comparison run on the CPU.
///
/// On a mismatch, it finds out whether merging or padding is the cause, and turns that feature off
/// in `policy`. If padding changes only one kind of edge case, such as an all-zero mask, it stays
/// on for all other requests. Thread-safe; no lock is held while a model runs.
///
/// Below, a job is one request of a batch, and `position` is an index among its requested outputs.
class BatchVerifier final : public BatchExecutor {
 public:
  /// `setup` holds the model and its checked options, and `layout` says which axes are batched and
  /// padded. Every argument must outlive the verifier.
  BatchVerifier(const Setup& setup, const BatchLayout& layout, BatchPolicy& policy,
                Executor& executor);

  /// Returns the batch's outputs. Returns nothing if a check rejected the batch or could not
  /// decide, and the jobs must then be regrouped.
  std::optional<std::vector<Tensor>> run(const Batch& batch) override;
  /// Makes the checks that are due on a batch, using only reference runs. The jobs get no outputs.
  void check(const Batch& batch) override;
  /// The shape that one of the job's outputs has when the job runs alone.
  Shape output_shape(const Job& job, std::size_t position) override;
  /// Where the job with index `job` starts in one of the batch's outputs.
  BatchSlice slice_of(const Batch& batch, std::size_t job, std::size_t position) const override;
  /// True if padding is known to change jobs of this kind, or if only a run on the device can tell
  /// the job's output shapes. Run the job alone, and then pass it to `learn_output_shapes`.
  bool must_run_alone(const Job& job) const override;
  void learn_output_shapes(const Job& answered) override;

  ReferenceRunner& reference() { return reference_; }

  /// The results of the checks so far, as JSON, which spares a later session its first checks.
  /// `stored` is what another session may have saved meanwhile. If merging or padding is turned off
  /// there, it stays off in the result.
  std::string save(std::string_view stored = {}) const;
  /// Takes over the results in text from `save`. Text that it cannot use is ignored.
  void restore(std::string_view saved);

  /// Marks the results as sufficient for a later session that has only the compiled model, and so
  /// cannot make checks. Returns false, and marks nothing, if merging or padding has been turned
  /// off as unsafe.
  bool mark_verified() { return verified_ = policy_.merging.safe && policy_.padding.safe; }

  /// True if a check has found a kind of request that must not be padded.
  bool excludes_requests() const { return !edge_cases_.excluded().empty(); }

  /// The number of runs that were made only for checks.
  std::uint64_t reference_runs() const { return reference_.runs(); }
  /// The number of the executor's runs whose outputs a check has rejected.
  std::uint64_t discarded_runs() const { return discarded_runs_; }

 private:
  bool can_run(const Batch& batch);
  bool verify_outputs(const Batch& batch, const std::vector<Tensor>& outputs,
                      CheckCoverage::Seconds run_time);
  bool has_batch_axes(const Batch& batch, const std::vector<Tensor>& outputs);
  bool make_due_checks(const Batch& batch, const std::vector<Tensor>* outputs);
  void add_edge_case_checks(const Batch& batch, CheckCoverage::DueChecks& due) const;
  bool check_job(const Batch& batch, const std::vector<Tensor>& outputs, std::size_t job,
                 std::span<const ValueRange> probe_ranges);
  bool diagnose_mismatch(const Batch& batch, std::size_t job, const std::vector<Tensor>& alone,
                         const std::vector<Tensor>& in_batch, const std::string& mismatch);
  bool probe_padding(const Batch& batch, std::size_t job, const std::vector<Tensor>& alone,
                     std::span<const ValueRange> ranges);
  void reject_padding(const Batch& batch, std::size_t job, const std::string& reason,
                      std::span<const double> pad_values = {});
  bool pads_safely_if_ordinary(const Job& job, EdgeCases::Kind inputs, const Sizes& sizes,
                               std::span<const double> pad_values);
  bool is_rounding(const Batch& batch, std::size_t job, const Mismatch& mismatch);

  const Model& model_;
  Diagnostics& diagnostics_;
  const BatchLayout& layout_;
  BatchPolicy& policy_;
  Executor& executor_;
  CheckCoverage coverage_;
  EdgeCases edge_cases_;
  ReferenceRunner reference_;
  bool verified_{};
  std::atomic<std::uint64_t> discarded_runs_{};
};

}  // namespace shapelane
