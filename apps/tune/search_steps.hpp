#pragma once

#include <functional>
#include <vector>

#include "tune/planner.hpp"

namespace shapelane::tune {

/// One step of the hill climb: an edit to try on the best configuration so far. A step that does
/// not apply leaves the configuration unchanged.
struct SearchStep {
  std::function<void(CandidateConfig&)> apply;
  bool repeats{};  ///< Apply the step again for as long as that is faster.
};

/// Returns `provider` with one more option, unless that option is already set.
Provider with_option(const Provider& provider, const std::string& key, const std::string& value);

/// The steps that change which kernels run, and so may change the answers' last bits. The step that
/// is most likely to help comes first.
std::vector<SearchStep> kernel_steps(const TuneOptions& tune_options, const Model& model,
                                     const Planner& planner, const Provider& provider);

/// The steps that pack requests into rows, and then change the length of those rows.
std::vector<SearchStep> packing_steps(const Planner& planner);

/// The steps that change only batch sizes, buckets, threads and workers.
std::vector<SearchStep> scheduling_steps(const TuneOptions& tune_options, const Planner& planner,
                                         const Provider& provider);

}  // namespace shapelane::tune
