#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tune/rewriter.hpp"
#include "tune/search_steps.hpp"

namespace shapelane::tune {

/// One configuration of the session that the search has tried. Its *trial* is the child process
/// that timed it and checked its outputs. *The default* is the candidate that the user would get
/// without tuning.
struct Candidate {
  /// `wrong` means outputs outside the tolerance. `warns` means more warnings from the session than
  /// for the candidate that this one was derived from. `over_limit` means too much memory or too
  /// high a p99 latency. `unfinished` means that tuning ran out of time or was interrupted.
  enum class Status { valid, wrong, warns, over_limit, failed, crashed, hung, unfinished };

  std::string name;
  CandidateConfig config;
  Status status{};
  std::string reason{};  ///< Why the status is not `valid`.
  std::optional<TrialMetrics> metrics{};
  double excess{};  ///< If it is over a limit, the measured value divided by that limit.
};

/// The result of timing the default and the best candidate again, alternately, to confirm that the
/// best candidate is really faster.
struct Retest {
  std::size_t challenger{};      ///< The index of the best candidate.
  std::vector<double> ratios{};  ///< The speed-up in each pair of timings, ascending.
  double speedup{};              ///< The lower median of `ratios` or, if none, the original ratio.
  bool is_gain{};                ///< True if the speed-up is confirmed.
};

/// True if `a` is faster than `b` by more than the noise in their measurements.
bool is_faster(const TrialMetrics& a, const TrialMetrics& b);

/// Searches for the fastest session configuration by hill climbing. On each execution provider it
/// starts from a heuristic guess, changes one setting at a time, and keeps each change that is an
/// improvement. Meeting the user's memory and latency limits, or coming closer to them, counts
/// before speed. Every candidate is timed and checked in a child process.
class Search {
 public:
  /// `trial` says which requests every trial times and checks, and for how long. The search fills
  /// in the fields that depend on the provider. All the references must outlive the search.
  Search(const TuneOptions& tune_options, const TuneCallbacks& callbacks, const Model& model,
         const Planner& planner, const TrialRunner& runner, Rewriter& rewriter, ChildTask trial);

  /// Times the default on the first provider, and then searches on all providers, or only on the
  /// first if the model's outputs are not deterministic. Returns the winner's index in
  /// `candidates`, or nothing if no candidate is valid. To beat a valid default, a candidate must
  /// be far faster, win the retest, or be clearly ahead when the retest is cut short.
  std::optional<std::size_t> run(const std::vector<Provider>& providers);

  /// The candidates in the order in which they were tried. The first is the default.
  const std::vector<Candidate>& candidates() const { return candidates_; }
  const std::optional<Retest>& retest() const { return retest_; }
  /// True if a candidate was skipped for lack of time.
  bool ran_out_of_time() const { return ran_out_of_time_; }

 private:
  using Index = std::optional<std::size_t>;

  Index start_on(const Provider& provider);
  std::size_t hill_climb(std::size_t best, const Provider& provider);
  std::size_t apply(const std::vector<SearchStep>& steps, std::size_t best);
  std::size_t measure_buckets(std::size_t best);
  Index attempt(const CandidateConfig& config, Index parent = {});
  ChildResult time(const CandidateConfig& config, bool with_checks);
  void classify(Candidate& candidate, const ChildResult& child, Index parent) const;
  bool is_eligible(Index index) const;
  bool beats(Index challenger, Index incumbent) const;
  bool has_time() const;
  bool needs_retest(Index best) const;
  std::size_t retest_winner(std::size_t challenger);

  const TuneOptions& tune_options_;
  const TuneCallbacks& callbacks_;
  const Model& model_;
  const Planner& planner_;
  const TrialRunner& runner_;
  Rewriter& rewriter_;
  ChildTask trial_;
  std::vector<Candidate> candidates_;
  std::map<std::string, std::size_t> tried_;
  Index leader_;
  Seconds last_trial_{};
  bool ran_out_of_time_{};
  std::optional<Retest> retest_;
};

}  // namespace shapelane::tune
