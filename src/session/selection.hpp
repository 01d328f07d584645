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

/// Loads the model on the first candidate that really works. If none does, throws why not.
Selection select_provider(const Setup& setup, std::span<const Candidate> candidates);

}  // namespace shapelane
