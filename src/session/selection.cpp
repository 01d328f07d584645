#include "session/selection.hpp"

#include "base/text.hpp"
#include "providers/cpu_fallback.hpp"
#include "providers/precision_option.hpp"
#include "session/packed_executor.hpp"

namespace shapelane {
namespace {

bool is_cpu(const Candidate& candidate) { return candidate.backend == &cpu_backend(); }

std::unique_ptr<Executor> open(const Setup& setup, const Candidate& candidate) {
  std::unique_ptr<Executor> executor;
  try {
    executor = candidate.backend->open(setup, candidate.settings);
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    fail(ErrorCode::failed, error.what());
  }
  if (!is_cpu(candidate)) {
    require_accelerated_compute(executor->placement());
  }
  return executor;
}

/// Loads the packed models. The executor loads the original model later, if at all.
void open_packed(const Setup& setup, std::vector<PackedModel> models, const Candidate& candidate,
                 Selection& selection) {
  const auto open_one = [candidate](const Setup& own, const Settings& settings) {
    std::unique_ptr<Executor> executor = open(own, {candidate.backend, settings, false});
    if (!is_cpu(candidate)) {
      check_cpu_fallback(candidate.backend->name, executor->placement(), own.options.strict,
                         own.diagnostics);
    }
    return executor;
  };
  auto executor =
      std::make_unique<PackedExecutor>(setup, std::move(models), candidate.settings, open_one);
  selection.row_executors = executor->row_executors();
  selection.executor = std::move(executor);
}

/// Loads ragged rows if it can, or else the rows of `pack`, or else the model as it is.
void open_best(const Setup& setup, const Candidate& candidate, Selection& selection) {
  if (std::vector<PackedModel> ragged =
          ragged_models_for(setup, *candidate.backend, candidate.settings);
      !ragged.empty()) {
    try {
      open_packed(setup, std::move(ragged), candidate, selection);
      return;
    } catch (const Error& error) {
      if (setup.options.strict || error.code() == ErrorCode::bad_setup) {
        throw;
      }
      setup.diagnostics.warn(
          fmt::format("requests are not packed into ragged rows, because {}", error.what()));
    }
  }
  if (const std::vector<PackedModel>& models = static_models_for(setup); !models.empty()) {
    open_packed(setup, models, candidate, selection);
  } else {
    selection.executor = open(setup, candidate);
  }
}

/// Splits an error into its first line and what to do about it.
Report::Skipped skipped_for(std::string_view provider, const Error& error) {
  const std::string_view what = error.what();
  const std::size_t end = std::min(what.find('\n'), what.size());
  return {std::string(provider), std::string(what.substr(0, end)),
          std::string(trim(what.substr(end)))};
}

[[noreturn]] void fail_all(ErrorCode code, const std::vector<Report::Skipped>& skipped) {
  if (skipped.size() == 1) {
    fail(code, fmt::format("cannot run on {}: {}", skipped[0].provider, skipped[0].reason),
         skipped[0].cure);
  }
  std::vector<std::string> lines;
  lines.reserve(skipped.size());
  for (const Report::Skipped& entry : skipped) {
    lines.push_back(fmt::format("{}: {}\n  {}", entry.provider, entry.reason, entry.cure));
  }
  fail(code, "none of the providers can run the model", fmt::to_string(fmt::join(lines, "\n")));
}

}  // namespace

const OrtLibrary& load_ort_for(std::span<const Candidate> candidates) {
  std::vector<std::string_view> runtimes;
  for (const Candidate& candidate : candidates) {
    if (!candidate.automatic) {
      std::ranges::copy(runtimes_for(*candidate.backend), std::back_inserter(runtimes));
    }
  }
  return load_ort(runtimes);
}

std::optional<std::size_t> first_usable(std::span<const Candidate> candidates) {
  const OrtLibrary& ort = load_ort_for(candidates);
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    const Backend& backend = *candidates[i].backend;
    if ((!candidates[i].automatic || backend.auto_options(ort)) &&
        backend.probe(ort).availability == Availability::usable) {
      return i;
    }
  }
  return std::nullopt;
}

Selection select_provider(const Setup& setup, std::span<const Candidate> candidates) {
  const OrtLibrary& ort = load_ort_for(candidates);
  Selection selection;
  Report& report = selection.report;
  // The skipped providers that deserve a warning. `auto` skipping absent hardware does not.
  std::vector<Report::Skipped> missed;
  ErrorCode code = ErrorCode::unavailable;
  for (Candidate candidate : candidates) {
    if (candidate.automatic) {
      const std::optional<OptionMap> options = candidate.backend->auto_options(ort);
      if (!options) {
        continue;
      }
      candidate.settings.options = *options;
    }
    const std::string name(candidate.backend->name);
    const ProviderStatus status = candidate.backend->probe(ort);
    try {
      if (status.availability != Availability::usable) {
        fail(ErrorCode::unavailable, status.reason, status.cure);
      }
      open_best(setup, candidate, selection);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::bad_setup) {
        throw;
      }
      report.skipped.push_back(skipped_for(name, error));
      if (!candidate.automatic || !status.devices.empty()) {
        missed.push_back(report.skipped.back());
        code = error.code() == ErrorCode::unavailable ? code : error.code();
      }
      continue;
    }
    const Placement& placement = selection.executor->placement();
    if (!is_cpu(candidate)) {
      check_cpu_fallback(name, placement, setup.options.strict, setup.diagnostics);
    }
    check_precision(setup, name, *selection.executor);
    for (const Report::Skipped& entry : missed) {
      setup.diagnostics.warn(fmt::format("running on {}, because {} was skipped: {}\n  {}", name,
                                         entry.provider, entry.reason, entry.cure));
    }
    report.provider = name;
    report.runtime = ort.version;
    report.nodes = {{"cpu", placement.cpu.nodes}};
    report.nodes[name] += placement.accelerator.nodes;
    report.options = candidate.settings.options;
    report.raw_options = candidate.settings.raw;
    report.cache = "off";
    return selection;
  }
  fail_all(code, missed);
}

}  // namespace shapelane
