#pragma once

#include "packing/batch_executor.hpp"

namespace shapelane {

/// Runs batches of a model for which graph analysis has proven that batching and padding do not
/// change the results. It verifies nothing at run time, and takes each request's output shapes and
/// the outputs' batch axes from that analysis.
class ProvenExecutor final : public BatchExecutor {
 public:
  /// Both arguments must outlive this object. `analysis` may be null only if no batch is ever run.
  ProvenExecutor(Executor& executor, const analysis::Analysis* analysis)
      : executor_(executor), analysis_(analysis) {}

  std::optional<std::vector<Tensor>> run(const Batch& batch) override;
  Shape output_shape(const Job& job, std::size_t position) override;
  BatchSlice slice_of(const Batch& batch, std::size_t job, std::size_t position) const override;

 private:
  Executor& executor_;
  const analysis::Analysis* analysis_;
};

}  // namespace shapelane
