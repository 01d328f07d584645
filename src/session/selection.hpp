#pragma once

#include <memory>
#include <span>

#include <shapelane/report.hpp>

#include "session/checked_setup.hpp"

namespace shapelane {

struct Selection {
  std::unique_ptr<Executor> executor;
  /// The parts that stay as they are after loading.
  Report report;
};

/// The process's ONNX Runtime, loaded from the runtime that suits the candidates if it is not yet.
const OrtLibrary& load_ort_for(std::span<const Candidate> candidates);

/// Loads the model on the first candidate that really works. If none does, throws why not.
Selection select_provider(const Setup& setup, std::span<const Candidate> candidates);

}  // namespace shapelane
