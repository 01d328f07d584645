#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "packing/job.hpp"
#include "packing/row_sizes.hpp"
#include "providers/executor.hpp"
#include "setup/setup.hpp"

namespace shapelane {

/// One row of a job, which takes a span of tokens in a packed row.
struct Sequence {
  std::int64_t length() const { return job->length; }

  Job* job;
  std::int64_t row;
};

/// Sequences laid end to end, as one request for a packed model. Their jobs must have one batch
/// key, and must outlive the row.
class PackedRow {
 public:
  /// `executor` runs `packed`, and allocates its inputs. The sequences must fit `size`.
  PackedRow(const PackedModel& packed, RowSize size, Executor& executor,
            std::span<const Sequence> sequences);
  PackedRow(const PackedRow&) = delete;
  PackedRow& operator=(const PackedRow&) = delete;

  const Request& request() const { return request_; }

  /// True if a NaN or an infinity may have crossed from one sequence to another.
  bool is_tainted(std::span<const Tensor> outputs) const;

  /// Gives each job its part of `outputs`. A large answer that lies wholly in this row is a view,
  /// if the executor allows that. Any other is allocated by the first of its sequences, and copied.
  void unpack(std::span<const Tensor> outputs) const;

 private:
  void fill_tokens(std::size_t input, Tensor& packed) const;
  void fill_slot_indices(passes::RowIndex which, std::span<std::int32_t> indices) const;
  void fill_token_indices(passes::RowIndex which, std::span<std::int32_t> indices) const;
  void unpack_output(std::size_t position, const Tensor& output, bool allows_views) const;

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
