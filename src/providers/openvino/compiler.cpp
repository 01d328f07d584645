#include "providers/openvino/compiler.hpp"

#include <locale>
#include <mutex>

#include "base/errors.hpp"
#include "base/os.hpp"
#include "base/text.hpp"
#include "model/model.hpp"
#include "model/rewrite.hpp"
#include "providers/compiled/compiler.hpp"
#include "providers/cpu_fallback.hpp"
#include "providers/openvino/errors.hpp"
#include "providers/openvino/execution_provider.hpp"
#include "providers/openvino/input_order.hpp"
#include "providers/openvino/known_faults.hpp"
#include "providers/openvino/options.hpp"
#include "providers/workarounds/workarounds.hpp"

namespace shapelane::openvino {
namespace {

namespace fs = std::filesystem;

/// `Compiled::metadata` is normally the value of `reshape_input`. It is this word if OpenVINO
/// rejected those bounds.
constexpr const char* bounds_refused = "refused";

/// The built-in provider (1.24.1) cannot load its own EPContext node if an input is declared as a
/// scalar, but can if that input is declared without a shape.
Model without_scalars(const Model& context) {
  std::vector<TensorInfo> inputs = context.inputs();
  bool any = false;
  for (TensorInfo& input : inputs) {
    if (input.shape && input.shape->empty()) {
      input.shape.reset();
      any = true;
    }
  }
  return any ? with_feed_names(with_inputs(context, inputs), context.impl().feed_names) : context;
}

/// OpenVINO (2025.4) reads and writes the numbers in a compiled model through the program's global
/// C++ locale, which cannot be changed for one thread.
char decimal_point() { return std::use_facet<std::numpunct<char>>(std::locale()).decimal_point(); }
bool groups_digits() {
  return !std::use_facet<std::numpunct<char>>(std::locale()).grouping().empty();
}
constexpr const char* locale_problem =
    "OpenVINO misreads numbers under the program's global C++ locale\n"
    "  keep std::locale::classic() for the category std::locale::numeric";

class OpenVinoCompiler final : public VendorCompiler {
 public:
  OpenVinoCompiler(const OrtSessionConfig& config, std::span<const Bounds> profiles,
                   Diagnostics& diagnostics, const Settings& settings)
      : config_(config),
        profiles_(profiles),
        diagnostics_(diagnostics),
        settings_(settings),
        workarounds_(config, known_faults()),
        sent_(settings.options) {}

  std::string_view name() const override { return "openvino"; }

  bool needs_static_shapes() const override {
    return openvino::needs_static_shapes(settings_.options);
  }

  std::size_t streams() const override {
    return static_cast<std::size_t>(integer_option(settings_.options, "num_streams").value_or(1));
  }

  bool runs_on_host() const override { return device_type_of(settings_.options).is_only("CPU"); }

  ComputeType precision() const override {
    const DeviceType target = device_type_of(settings_.options);
    const std::optional<std::string> asked = text_option(settings_.options, "precision");
    const bool is_half =
        target.has("NPU") || (asked != "FP32" && asked != "ACCURACY" && !target.is_only("CPU"));
    return is_half ? ComputeType::float16 : ComputeType::float32;
  }

  Compiled compile(std::span<const Job> jobs) override {
    Compiled compiled = compile_with_best_bounds(jobs.front());
    release_compiled_model(jobs.front().context);
    // A model that is refused gets no notes, because its error says the same.
    require_accelerated_compute(compiled.sessions.front()->placement());
    add_notes(compiled.metadata);
    return compiled;
  }

  Sessions load(std::span<const Model> contexts, const std::string& metadata) override {
    if (decimal_point() != '.') {
      fail(ErrorCode::unavailable, locale_problem);
    }
    const Model& context = contexts.front();
    Settings settings = lane_settings(metadata, {.context = context.file()});
    settings.raw.erase("ep.context_enable");
    // An EPContext model already contains its bounds, and the built-in provider rejects them if
    // they are sent again (1.24.1).
    settings.options.erase("reshape_input");
    Sessions sessions;
    sessions.push_back(create_session(
        is_built_in(plugin, load_ort()) ? without_scalars(context) : context, settings));
    add_notes(metadata);
    return sessions;
  }

  std::vector<Tensor> run(const OrtSession& session, const Request& request) const override {
    try {
      return workarounds_.run(session, request);
    } catch (const Error& error) {
      throw shorten_run_error(error, config_.model.impl().ir);
    }
  }

  Workarounds* workarounds() override { return &workarounds_; }

  std::string why_cannot_store() const override {
    const std::string mode = device_type_of(settings_.options).mode;
    if ((mode == "AUTO" || mode == "MULTI") && vendor_cache().empty()) {
      return fmt::format(
          "OpenVINO cannot export a model from {}\n  name one device, or set cache_dir", mode);
    }
    return decimal_point() != '.' || groups_digits() ? locale_problem : "";
  }

  cache::Key cache_key() const override { return openvino::cache_key(load_ort(), settings_); }

  std::string compile_only_option() const override {
    return raw_option_writing_files(settings_.raw);
  }

  fs::path vendor_cache() const override {
    return path_from_utf8(text_option(settings_.options, "cache_dir").value_or(""));
  }

  void describe(Report& report) const override {
    const DeviceType target = device_type_of(settings_.options);
    const bool is_half = precision() == ComputeType::float16;
    report.device = fmt::format("{} ({})", target.to_string(),
                                is_built_in(plugin, load_ort()) ? "built in" : "plugin");
    report.precision =
        fmt::format("floats in {}; int64 in 32 bits", is_half ? "16 bits" : "at most 32 bits");
    const std::lock_guard lock(mutex_);
    report.options = sent_;
  }

 private:
  Compiled compile_with_best_bounds(const Job& job) {
    const std::vector<TensorInfo> renamed = with_plain_names(job.inputs);
    Compiled compiled;
    compiled.metadata =
        needs_static_shapes() ? "" : reshape_input(config_.model, profiles_, renamed).value_or("");
    if (!compiled.metadata.empty()) {
      try {
        compiled.sessions.push_back(compile_lane(renamed, lane_settings(compiled.metadata, job)));
        return compiled;
      } catch (const Error&) {
        // `reshape_input` names the model's inputs, so it fails if OpenVINO gets a subgraph with
        // other inputs.
        compiled.metadata = bounds_refused;
      }
    }
    compiled.sessions.push_back(compile_lane(job.inputs, lane_settings(compiled.metadata, job)));
    return compiled;
  }

  std::unique_ptr<OrtSession> compile_lane(const std::vector<TensorInfo>& inputs,
                                           Settings settings) const {
    const Model variant =
        with_unread_inputs_last(workarounds_.rewrite(with_inputs(config_.model, inputs)));
    try {
      return create_session(variant, settings);
    } catch (const Error& error) {
      if (std::string_view(error.what()).find(no_cpu_fallback_property) == std::string::npos) {
        throw;
      }
    }
    // The provider has discarded the NPU's own error, which it reports only under this setting. The
    // setting cannot always be on, because it also forbids every node on ONNX Runtime's CPU.
    settings.raw["session.disable_cpu_ep_fallback"] = "1";
    return prefix_errors("on the NPU", [&] { return create_session(variant, settings); });
  }

  /// The built-in provider (1.24.1) keeps each model that it writes to an EPContext file, with its
  /// threads and weights, until the last of its sessions ends. It lets go of the model when it
  /// reads the file's index. So this starts to load the file, with bounds that stop the load right
  /// there.
  void release_compiled_model(const fs::path& context) const {
    if (!is_built_in(plugin, load_ort()) || !fs::exists(context)) {
      return;
    }
    Settings settings = settings_;
    settings.options["reshape_input"] = "none[1]";
    settings.raw["ep.context_file_path"] = to_utf8(context);
    try {
      create_session(Model(context), settings);
    } catch (const Error&) {
      // The provider rejects bounds for an EPContext model, as intended.
    }
  }

  /// The settings for one lane, which become the options in the report.
  Settings lane_settings(const std::string& metadata, const Job& job) {
    Settings settings{settings_.options, with_ep_context_options(settings_.raw, job)};
    settings.options.erase("reshape_input");
    if (!metadata.empty() && metadata != bounds_refused) {
      settings.options["reshape_input"] = metadata;
    }
    if (runs_on_host() && !needs_static_shapes()) {
      settings.options[kernel_cache_key] = std::to_string(kernel_cache_capacity(config_.model));
    }
    // The report shows the user's cache folder, and not the temporary copy that OpenVINO gets.
    const std::lock_guard lock(mutex_);
    sent_ = options_to_send(load_ort(), settings.options);
    settings.options.erase("cache_dir");
    if (!job.vendor_cache.empty()) {
      settings.options["cache_dir"] = to_utf8(job.vendor_cache);
    }
    return settings;
  }

  std::unique_ptr<OrtSession> create_session(const Model& model, const Settings& settings) const {
    // OpenVINO (2025.4 and 2026.4) would write 0.25 as 0,25 in some locales, and read that as 0.
    const std::shared_ptr<void> locale = os::use_classic_locale();
    Ort::SessionOptions options = session_options(config_, settings.raw);
    // OpenVINO optimizes the graph itself, and does not support all of ONNX Runtime's fused
    // operators.
    options.SetGraphOptimizationLevel(ORT_ENABLE_BASIC);
    append_provider(load_ort(), settings, options);
    try {
      return workarounds_.open(model, std::move(options));
    } catch (const Error& error) {
      throw shorten_compile_error(error, model.impl().ir);
    }
  }

  void add_notes(const std::string& metadata) {
    for (const std::string& reason : workarounds_.reasons()) {
      diagnostics_.note(reason);
    }
    if (metadata == bounds_refused) {
      diagnostics_.note(
          "OpenVINO does not take bounds for this model, so it is compiled for any shape");
    }
  }

  OrtSessionConfig config_;
  std::span<const Bounds> profiles_;
  Diagnostics& diagnostics_;
  Settings settings_;
  Workarounds workarounds_;
  mutable std::mutex mutex_;
  OptionMap sent_;
};

}  // namespace

std::unique_ptr<VendorCompiler> make_compiler(const OrtSessionConfig& config,
                                              std::span<const Bounds> profiles,
                                              Diagnostics& diagnostics, const Settings& settings) {
  require_usable(load_ort(), settings.options);
  return std::make_unique<OpenVinoCompiler>(config, profiles, diagnostics, settings);
}

}  // namespace shapelane::openvino
