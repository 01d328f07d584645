#include "tune/search.hpp"

#include <algorithm>
#include <array>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "tune/summary.hpp"

namespace shapelane::tune {
namespace {

using Status = Candidate::Status;

/// The bounds on the assumed noise. Equal setups in two processes differ by `min_noise`, however
/// steady each process is.
constexpr double min_noise = 0.03;
constexpr double max_noise = 0.10;
/// Element n is the speed-up that counts as a gain after n turns of a retest, all of them won.
constexpr auto min_gain = std::to_array({3.0, 2.0, 1.4, 1 + min_noise});
/// A provider whose start is this many times slower than the best so far is not searched further.
constexpr double max_catch_up = 1.5;

Status status_of(ChildStatus status) {
  return status == ChildStatus::crashed       ? Status::crashed
         : status == ChildStatus::hung        ? Status::hung
         : status == ChildStatus::out_of_time ? Status::unfinished
                                              : Status::failed;
}

/// Returns a key that is equal for configurations that run in the same way.
std::string identity_of(const CandidateConfig& config, const SessionOptions& options) {
  return fmt::format("{} {} {} {} {} {} {} {} {} {} {} {}", config.provider.name(),
                     config.provider.options(), config.provider.raw_options(),
                     config.rewrite.name(), options.batch, options.batch_budget.value_or(0),
                     options.buckets, config.auto_batch, options.profiles.size(),
                     options.pack.value_or(0), options.pack_buckets, config.fp16);
}

/// One turn of a retest.
struct Turn {
  TrialMetrics baseline;
  TrialMetrics challenger;
};

void copy_speed(const TrialMetrics& from, TrialMetrics& to) {
  to.rate = from.rate;
  to.spread = from.spread;
  to.p99 = from.p99;
  to.in_flight = from.in_flight;
}

}  // namespace

bool is_faster(const TrialMetrics& a, const TrialMetrics& b) {
  return a.rate > b.rate * (1 + std::clamp(std::max(a.spread, b.spread), min_noise, max_noise));
}

Search::Search(const TuneOptions& tune_options, const TuneCallbacks& callbacks, const Model& model,
               const Planner& planner, const TrialRunner& runner, Rewriter& rewriter,
               ChildTask trial)
    : tune_options_(tune_options),
      callbacks_(callbacks),
      model_(model),
      planner_(planner),
      runner_(runner),
      rewriter_(rewriter),
      trial_(std::move(trial)) {}

std::optional<std::size_t> Search::run(const std::vector<Provider>& providers) {
  attempt(planner_.default_config(providers.front()));
  std::vector<std::pair<std::size_t, Provider>> starts;
  // If answers cannot be compared, only the first provider is tried.
  for (const Provider& provider :
       std::span(providers).first(trial_.is_deterministic ? providers.size() : 1)) {
    if (const Index start = start_on(provider)) {
      starts.emplace_back(*start, provider);
    }
  }
  std::ranges::stable_sort(starts, std::greater(), [&](const auto& start) {
    return candidates_[start.first].metrics->rate;
  });
  Index best;
  for (const auto& [start, provider] : starts) {
    if (!best || candidates_[*best].status != Status::valid ||
        candidates_[start].metrics->rate * max_catch_up > candidates_[*best].metrics->rate) {
      const std::size_t top = hill_climb(start, provider);
      best = beats(top, best) ? top : best;
    }
  }
  if (!best || candidates_[*best].status != Status::valid) {
    return std::nullopt;
  }
  return *best == 0 || candidates_.front().status != Status::valid ? *best : retest_winner(*best);
}

Search::Index Search::start_on(const Provider& provider) {
  CandidateConfig guess = planner_.first_guess(provider);
  const bool is_default = provider == candidates_.front().config.provider;
  Index start = attempt(guess, is_default && is_eligible(0) ? Index(0) : Index());
  if (start && candidates_[*start].status == Status::wrong && provider.name() == "cuda") {
    guess.provider = with_option(provider, "use_tf32", "0");
    start = attempt(guess);
  }
  if (!is_eligible(start) && !is_default) {
    start = attempt({guess.provider});
  }
  if (is_default && !beats(start, 0)) {
    // Batching does not help every model, so try the provider without it.
    const Index minimal = attempt(planner_.minimal_config(provider));
    start = beats(minimal, start) ? minimal : start;
    // A tie goes to the named dimensions, which stay batched if a rewrite spoils the graph's proof.
    start = beats(0, start) ? 0 : start;
  }
  return is_eligible(start) ? start : Index();
}

std::size_t Search::hill_climb(std::size_t best, const Provider& provider) {
  if (trial_.is_deterministic) {
    best = apply(kernel_steps(tune_options_, model_, planner_, provider), best);
  }
  if (const CandidateConfig guess = planner_.first_guess(provider);
      guess.pack == 0 && (guess.merge || guess.bucket_count > 0)) {
    // Merging and padding may help with faster kernels, even if they did not help before.
    best = apply({{[&](CandidateConfig& config) {
                   config.merge = guess.merge;
                   config.bucket_count = guess.bucket_count;
                   config.auto_batch = false;
                 }}},
                 best);
  }
  // Packing is likely to help only where each shape is compiled, so elsewhere it is tried last.
  const std::vector<SearchStep> packing = packing_steps(planner_);
  const bool packs_first = needs_profiles(provider);
  best = packs_first ? apply(packing, best) : best;
  best = apply(scheduling_steps(tune_options_, planner_, provider), measure_buckets(best));
  return packs_first ? best : apply(packing, best);
}

std::size_t Search::apply(const std::vector<SearchStep>& steps, std::size_t best) {
  for (const SearchStep& step : steps) {
    for (bool again = true; again;) {
      CandidateConfig config = candidates_[best].config;
      config.adds_profiles = true;
      step.apply(config);
      const Index tried = attempt(config, best);
      const bool gains = beats(tried, best);
      best = gains ? *tried : best;
      again = gains && step.repeats;
    }
  }
  return best;
}

/// Chooses the buckets again from costs measured on the device. Those buckets are better founded,
/// so they are kept unless they prove slower.
std::size_t Search::measure_buckets(std::size_t best) {
  CandidateConfig config = candidates_[best].config;
  const SessionOptions& given = tune_options_.given.options;
  if (config.bucket_count == 0 || config.pack > 0 || !given.buckets.empty() || !has_time() ||
      traits_of(config.provider).shapes == ShapeHandling::engine_profiles) {
    return best;
  }
  ChildTask task = trial_;
  task.kind = TaskKind::costs;
  task.batch_elements = config.merge ? planner_.budget_of(config) : 0;
  const ChildResult child =
      runner_.run_task(task, {rewriter_.file_of(config),
                              {.providers = {config.provider},
                               .outputs = given.outputs,
                               .custom_op_libraries = given.custom_op_libraries,
                               .pool = given.pool,
                               .normalize = given.normalize,
                               .precision = planner_.options_for(config).precision}});
  if (child.status != ChildStatus::finished) {
    callbacks_.say("the cost of each size could not be measured: " + child.error_message);
    return best;
  }
  child.results["costs"].get_to(config.costs);
  const Index tried = attempt(config, best);
  if (tried == best) {
    candidates_[best].config = config;
  }
  return is_eligible(tried) && !beats(best, tried) ? *tried : best;
}

/// Runs a trial of `config`, unless an equal one has been run, and returns the candidate's index.
/// Returns nothing if there is no time left.
Search::Index Search::attempt(const CandidateConfig& config, Index parent) {
  const std::string identity = identity_of(config, planner_.options_for(config));
  if (const auto earlier = tried_.find(identity); earlier != tried_.end()) {
    return earlier->second;
  }
  if (!candidates_.empty() && !has_time()) {
    ran_out_of_time_ = true;
    return std::nullopt;
  }
  const std::size_t index = tried_[identity] = candidates_.size();
  Candidate& candidate = candidates_.emplace_back(Candidate{planner_.describe(config), config});
  const ChildResult& rewritten = rewriter_.prepare(config);
  const ChildResult child =
      rewritten.status == ChildStatus::finished ? time(config, true) : rewritten;
  if (index == 0 && child.code == ErrorCode::bad_input) {
    fail(child.code, child.error_message);
  }
  classify(candidate, child, parent);
  leader_ = beats(index, leader_) ? index : leader_;
  callbacks_.say(fmt::format("{}: {}", candidate.name, progress_of(candidate, tune_options_)));
  return index;
}

ChildResult Search::time(const CandidateConfig& config, bool with_checks) {
  ChildTask task = trial_;
  task.on_host = traits_of(config.provider).on_host;
  task.checks.resize(with_checks ? task.checks.size() : 0);
  const Seconds start = runner_.spent();
  ChildResult child =
      runner_.run_task(task, {rewriter_.file_of(config), planner_.options_for(config)});
  if (child.status == ChildStatus::finished) {
    last_trial_ = runner_.spent() - start;
  }
  return child;
}

void Search::classify(Candidate& candidate, const ChildResult& child, Index parent) const {
  const auto rule = [&](Status status, std::string reason, double excess = 0) {
    candidate.status = status;
    candidate.reason = std::move(reason);
    candidate.excess = excess;
  };
  if (child.status != ChildStatus::finished) {
    return rule(status_of(child.status), child.error_message);
  }
  const TrialMetrics& metrics =
      candidate.metrics.emplace(child.results.at("metrics").get<TrialMetrics>());
  const double of_p99 = tune_options_.max_p99 ? metrics.p99 / tune_options_.max_p99->count() : 0;
  const double of_memory = tune_options_.max_memory
                               ? static_cast<double>(metrics.memory) /
                                     static_cast<double>(tune_options_.max_memory->bytes)
                               : 0;
  if (!metrics.mismatch.empty()) {
    rule(Status::wrong, metrics.mismatch);
  } else if (parent && metrics.warnings.size() > candidates_[*parent].metrics->warnings.size()) {
    rule(Status::warns, metrics.warnings.back());
  } else if (of_memory > 1 && of_memory >= of_p99) {
    rule(Status::over_limit,
         fmt::format("it takes {}, where --memory allows {}", describe_bytes(metrics.memory),
                     describe_bytes(tune_options_.max_memory->bytes)),
         of_memory);
  } else if (of_p99 > 1) {
    rule(Status::over_limit,
         fmt::format("even one at a time its p99 is {}, where --p99 allows {}",
                     describe_time(metrics.p99), describe_time(tune_options_.max_p99->count())),
         of_p99);
  }
}

/// True if the search may continue from this candidate. A candidate that is over a limit is
/// eligible, because a later step may bring it within the limit.
bool Search::is_eligible(Index index) const {
  return index && (candidates_[*index].status == Status::valid ||
                   candidates_[*index].status == Status::over_limit);
}

/// The candidate that exceeds the limits by less is better. Between equals, the faster is better.
bool Search::beats(Index challenger, Index incumbent) const {
  if (!is_eligible(challenger) || !is_eligible(incumbent)) {
    return is_eligible(challenger);
  }
  const Candidate& a = candidates_[*challenger];
  const Candidate& b = candidates_[*incumbent];
  return a.excess != b.excess ? a.excess < b.excess : is_faster(*a.metrics, *b.metrics);
}

bool Search::has_time() const {
  const Seconds retest_time =
      std::min(last_trial_ * 2 * (min_gain.size() - 1), tune_options_.budget * 0.35);
  return runner_.left() > last_trial_ + (needs_retest(leader_) ? retest_time : Seconds(0));
}

bool Search::needs_retest(Index best) const {
  const Candidate& baseline = candidates_.front();
  return best.value_or(0) != 0 && baseline.status == Status::valid &&
         candidates_[*best].metrics->rate < baseline.metrics->rate * min_gain.front();
}

/// The best of many noisy measurements is partly luck, so a close winner must beat the default
/// again. Returns the index of the candidate to write.
std::size_t Search::retest_winner(std::size_t challenger) {
  Retest& retest = retest_.emplace(Retest{challenger});
  retest.speedup = candidates_[challenger].metrics->rate / candidates_.front().metrics->rate;
  std::vector<double>& ratios = retest.ratios;
  std::vector<Turn> turns;  // In the order of `ratios`.
  const auto is_won = [&] {
    return retest.speedup >= min_gain.at(ratios.size()) &&
           std::ranges::all_of(ratios, [](double ratio) { return ratio > 1; });
  };
  // Other work on the machine can halve one measurement, so a good first turn is not enough.
  for (const bool is_clear = is_won(); !is_clear && ratios.size() + 1 < min_gain.size();) {
    const ChildResult theirs = time(candidates_.front().config, false);
    const ChildResult ours = time(candidates_[challenger].config, false);
    if (theirs.status != ChildStatus::finished || ours.status != ChildStatus::finished) {
      break;
    }
    const Turn turn{theirs.results.at("metrics").get<TrialMetrics>(),
                    ours.results.at("metrics").get<TrialMetrics>()};
    const double ratio = turn.challenger.rate / turn.baseline.rate;
    callbacks_.say(
        fmt::format("timed again, the best candidate has {:.2f}x the default's speed", ratio));
    const auto place = std::ranges::upper_bound(ratios, ratio);
    turns.insert(turns.begin() + (place - ratios.begin()), turn);
    ratios.insert(place, ratio);
    retest.speedup = ratios[(ratios.size() - 1) / 2];
  }
  if (!turns.empty()) {
    // Both candidates take their speeds from the median turn, so that their ratio is the speed-up.
    const Turn& median = turns[(turns.size() - 1) / 2];
    copy_speed(median.baseline, *candidates_.front().metrics);
    copy_speed(median.challenger, *candidates_[challenger].metrics);
  }
  retest.is_gain = is_won();
  // If time ran out while the challenger was leading, the challenger is chosen but no gain is
  // claimed.
  const bool leads = ratios.size() + 1 < min_gain.size() && retest.speedup > 1 + max_noise &&
                     (ratios.empty() || ratios.front() > 1);
  return retest.is_gain || leads ? challenger : 0;
}

}  // namespace shapelane::tune
