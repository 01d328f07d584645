#pragma once

#include <span>
#include <vector>

#include "packing/batch_layout.hpp"

namespace shapelane {

/// Several requests, stacked along the batch axis and padded into the single request `request()`. A
/// *job* is one caller's request with its batching data. The jobs must have equal `batch_key`s,
/// which means that they are compatible, and must outlive the batch. A *row* is one position on the
/// batch axis. An input with no batch axis is taken from the first job.
class Batch {
 public:
  /// Where the inputs are allocated, and what fills their padding.
  struct Options {
    /// Allocates the batch's inputs. It may be null only if no input is in device memory.
    Executor* allocator{};
    std::span<const double> pad_values{};  ///< If not empty, replaces each input's pad value.
  };

  /// `layout` says which axes are stacked and padded. `rows` is the batch size, and `sizes` has the
  /// size of each padded dimension. If the jobs have fewer than `rows` rows, copies of the first
  /// row fill the batch, because made-up values might be invalid for the model. For an input in
  /// device memory (a model's state), the filler rows are zeros instead.
  Batch(const BatchLayout& layout, std::span<Job* const> jobs, std::int64_t rows, Sizes sizes,
        const Options& options);
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;

  std::span<Job* const> jobs() const { return jobs_; }
  std::int64_t rows() const { return rows_; }
  const Sizes& sizes() const { return sizes_; }
  std::int64_t first_row_of(std::size_t job) const { return first_rows_[job]; }

  /// True if the batch has rows besides those of its first job, even if they are only filler.
  bool merges() const { return rows_ > jobs_.front()->rows; }
  /// True if the job with this index is padded.
  bool pads(std::size_t job) const { return jobs_[job]->sizes != sizes_; }
  /// True if any job is padded.
  bool pads() const { return pads_; }

  const Request& request() const { return request_; }

 private:
  Tensor pack(const BatchLayout& layout, std::size_t input, const Options& options);

  std::span<Job* const> jobs_;
  std::int64_t rows_;
  Sizes sizes_;
  bool pads_{};
  /// The first row of each job, and then the first filler row.
  std::vector<std::int64_t> first_rows_;
  std::vector<Tensor> inputs_;
  Request request_;
};

/// A request of batch size 1, copied from one row (one position on the batch axis) of another
/// request. `job()` gives it in the form that a `Batch` takes. Splitting an oversized request,
/// warm-up and ahead-of-time checks build their batches from such rows.
class RowJob {
 public:
  /// Copies row `row` of `whole`, and truncates each padded dimension that exceeds `max_sizes`.
  RowJob(const BatchLayout& layout, const Job& whole, std::int64_t row, const Sizes& max_sizes);
  RowJob(const RowJob&) = delete;
  RowJob& operator=(const RowJob&) = delete;

  Job* job() { return &job_; }

 private:
  std::vector<Tensor> inputs_;
  Job job_;
};

}  // namespace shapelane
