#pragma once

#include <filesystem>
#include <map>

#include "tune/planner.hpp"
#include "tune/trial_runner.hpp"

namespace shapelane::tune {

/// Makes the modified copy of the model that a tuning candidate's `config.rewrite` asks for. Copies
/// with fused operators or in float16 come from the Python script `rewrite.py`, and quantized
/// copies from the code of `shapelane quantize`. Each copy is made at most once, by a child
/// process, in the temporary folder of `runner`. Both references must outlive the rewriter.
class Rewriter {
 public:
  Rewriter(const TuneOptions& tune_options, const TrialRunner& runner)
      : tune_options_(tune_options), runner_(runner) {}

  /// Makes the model that `config` needs, unless that has been tried before. The result's status is
  /// `finished` if the model is ready, or if `config` needs no rewrite.
  const ChildResult& prepare(const CandidateConfig& config);

  /// The file of the model that `config` needs. Without a rewrite, that is the user's own file.
  std::filesystem::path file_of(const CandidateConfig& config) const;

  /// Moves the prepared model out of the temporary folder, into the folder of the plan file that
  /// tuning writes, and returns its new path. Without a rewrite, returns the user's own file.
  std::filesystem::path keep(const CandidateConfig& config) const;

 private:
  ChildResult make(const CandidateConfig& config) const;

  const TuneOptions& tune_options_;
  const TrialRunner& runner_;
  std::map<std::filesystem::path, ChildResult> made_;
};

}  // namespace shapelane::tune
