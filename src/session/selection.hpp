#pragma once

#include <memory>
#include <span>
#include <vector>

#include <shapelane/report.hpp>

#include "packing/row_runner.hpp"
#include "session/checked_setup.hpp"

namespace shapelane {

/// The outcome of provider selection: the model, loaded on the first provider that worked.
struct Selection {
  std::unique_ptr<Executor> executor;
  /// The fields of the report that do not change after loading.
  Report report;
  /// The packed models and their executors, if the session packs. `executor` owns them.
  std::vector<RowExecutor> row_executors{};
};

/// Returns the process's ONNX Runtime. The first call loads the build that suits the candidates.
const OrtLibrary& load_ort_for(std::span<const Candidate> candidates);

/// The position of the first candidate that has a usable device, if any has.
std::optional<std::size_t> first_usable(std::span<const Candidate> candidates);

/// Loads the model on the first candidate that works. If none does, throws an error that lists the
/// reasons. A `bad_setup` error is thrown at once, without trying later candidates.
Selection select_provider(const Setup& setup, std::span<const Candidate> candidates);

}  // namespace shapelane
