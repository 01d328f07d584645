#include "session/checked_setup.hpp"

#include <shapelane/detail/introspection.hpp>
#include <shapelane/session.hpp>

#include "base/files.hpp"
#include "base/limits.hpp"
#include "base/os.hpp"
#include "base/overwrite_guard.hpp"
#include "base/text.hpp"
#include "model/pooled_model.hpp"
#include "session/packed_models.hpp"
#include "session/request_checks.hpp"
#include "session/shape_log.hpp"
#include "setup/batching_options.hpp"
#include "setup/state_pairs.hpp"

namespace shapelane {
namespace {

void check_profiles(Setup& setup, ErrorList& errors) {
  limits::require(ErrorCode::bad_setup, "the setup", setup.options.profiles.size(), "profiles",
                  limits::profiles);
  for (const Profile& profile : setup.options.profiles) {
    setup.bounds.push_back(match_profile(profile, setup.model, errors));
    for (const std::string& label : setup.bounds.back().unbounded_labels()) {
      setup.diagnostics.warn(
          fmt::format("the profile {} leaves out {}, so it sets no bound on that",
                      quote(profile.to_string()), quote(label)));
    }
    if (profile.extra_memory_target() != 1) {
      setup.diagnostics.warn(
          "a profile's extra memory target has no effect: ONNX Runtime's providers have no such "
          "option");
    }
  }
}

void add_candidates(const Provider& provider, Setup& setup, ErrorList& errors,
                    std::vector<Candidate>& candidates) {
  if (provider.name() == "auto") {
    if (!provider.options().empty() || !provider.raw_options().empty()) {
      errors.add("the provider 'auto' takes no options", "name the provider that they are for");
    }
    for (const Backend* backend : backends()) {
      if (backend->auto_options != nullptr) {
        candidates.push_back({backend, {}, true});
      }
    }
    return;
  }
  const Backend& backend = find_backend(provider.name());
  Settings settings{check_options(backend.options, provider, errors), provider.raw_options()};
  backend.translate_options(setup, settings, errors);
  candidates.push_back({&backend, settings, false});
}

}  // namespace

std::vector<Candidate> check_setup(Setup& setup) {
  const SessionOptions& options = setup.options;
  ErrorList errors;
  if (assumes_mean_pooling(setup.model, options)) {
    setup.diagnostics.warn(
        fmt::format("{} has no sentence-transformers settings, so its tokens are pooled by their "
                    "mean\n  set pool and normalize as the model's card says",
                    setup.model.impl().display_name));
  }
  check_profiles(setup, errors);
  check_state_pairs(setup, errors);
  check_batching_options(setup, errors);
  check_packing(setup, errors);
  std::vector<Candidate> candidates;
  for (const Provider& provider :
       options.providers.empty() ? std::vector{Provider("auto")} : options.providers) {
    errors.attempt([&] { add_candidates(provider, setup, errors, candidates); });
  }
  for (const std::string& name : options.outputs) {
    errors.attempt([&] { find_output(setup.model, name); });
  }
  for (const std::filesystem::path& library : options.custom_op_libraries) {
    errors.attempt([&] { os::MappedFile(library, ErrorCode::bad_setup).bytes(); });
  }
  errors.attempt([&] {
    OverwriteGuard guard;
    introspection::add_session_files(setup.model, options, guard);
  });
  if (!options.trace_file.empty()) {
    errors.attempt([&] { require_writable(options.trace_file); });
  }
  if (!options.shape_log.empty()) {
    errors.attempt([&] { ShapeLog::check(options.shape_log, setup.model); });
  }
  errors.raise();
  return candidates;
}

Inspection inspect(const Model& model, const SessionOptions& options) {
  Diagnostics diagnostics;
  Setup setup(model, options, diagnostics);
  Inspection inspection;
  for (const Candidate& candidate : check_setup(setup)) {
    Provider provider(std::string(candidate.backend->name), candidate.settings.options);
    for (const auto& [key, value] : candidate.settings.raw) {
      provider = provider.with_raw_option(key, value);
    }
    inspection.providers.push_back(std::move(provider));
  }
  inspection.merging = setup.merging;
  inspection.padding = setup.padding;
  inspection.packing = find_packing(setup);
  Report report;
  setup.diagnostics.copy_to(report);
  inspection.warnings = std::move(report.warnings);
  return inspection;
}

}  // namespace shapelane
