#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "packing/job.hpp"
#include "packing/row_sizes.hpp"
#include "providers/executor.hpp"
#include "setup/setup.hpp"

namespace shapelane {

/// One sequence of a request. `job` holds the request and its result, and `row` is the sequence's
/// index on that request's batch axis.
struct Sequence {
  std::int64_t length() const { return job->length; }

  Job* job;
  std::int64_t row;
};

/// The inputs for one run of a model that is rewritten for sequence packing: a *row* of tokens from
/// several sequences, laid end to end, and the indices that locate them. Run `request()`, check
/// `is_tainted`, and then call `unpack`. The sequences' jobs must have equal `batch_key`s (the same
/// requested outputs, on the same devices, and the same performance mode). The jobs and `sequences`
/// must outlive the row.
class PackedRow {
 public:
  /// `executor` runs the rewritten model `packed`, and allocates its inputs. There must be at least
  /// one sequence, and the sequences must fit `size`, a number of tokens and of sequences.
  PackedRow(const PackedModel& packed, RowSize size, Executor& executor,
            std::span<const Sequence> sequences);
  PackedRow(const PackedRow&) = delete;
  PackedRow& operator=(const PackedRow&) = delete;

  const Request& request() const { return request_; }

  /// True if a NaN or an infinity may have crossed from one sequence to another.
  bool is_tainted(std::span<const Tensor> outputs) const;

  /// Gives each job its part of `outputs`. The part is a view if it is large, all of the job's
  /// sequences are in this row, and the executor allows views. Otherwise it is copied into the
  /// job's own tensor, which several rows may fill. Device outputs need the executor's `slicer`.
  void unpack(std::span<const Tensor> outputs) const;

 private:
  void fill_tokens(std::size_t input, Tensor& packed) const;
  void fill_slot_indices(passes::RowIndex which, std::span<std::int32_t> indices) const;
  void fill_token_indices(passes::RowIndex which, std::span<std::int32_t> indices) const;
  void unpack_on_host(std::size_t position, const Tensor& output, bool allows_views) const;
  void unpack_on_device(std::size_t position, const Tensor& output) const;
  bool is_by_token(std::size_t position) const;

  const passes::RowLayout& layout_;
  RowSize size_;
  const Executor& executor_;
  std::span<const Sequence> sequences_;
  /// The first token of each sequence, and then the first unused token.
  std::vector<std::int32_t> starts_;
  std::vector<Tensor> inputs_;
  Request request_;
};

}  // namespace shapelane
