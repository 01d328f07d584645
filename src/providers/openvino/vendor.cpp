#include "providers/openvino/vendor.hpp"

#include <mutex>

#include "core/rewrite.hpp"
#include "providers/compiled/executor.hpp"
#include "providers/openvino/lowering.hpp"
#include "providers/openvino/route.hpp"
#include "support/text.hpp"

namespace shapelane::openvino {
namespace {

class OpenVinoVendor final : public Vendor {
 public:
  OpenVinoVendor(const Setup& setup, const Settings& settings)
      : setup_(setup), settings_(settings), sent_(settings.options) {}

  std::string_view name() const override { return "openvino"; }

  bool needs_static_shapes() const override {
    return openvino::needs_static_shapes(settings_.options);
  }

  std::size_t streams() const override {
    return static_cast<std::size_t>(integer_option(settings_.options, "num_streams").value_or(1));
  }

  bool runs_on_host() const override { return target_of(settings_.options).is_only("CPU"); }

  std::unique_ptr<OrtSession> compile(std::vector<TensorInfo> inputs) override {
    const std::vector<TensorInfo> renamed = with_plain_names(inputs);
    const auto bounds = needs_static_shapes() ? std::nullopt : reshape_input(setup_, renamed);
    if (!bounds) {
      return load(inputs, std::nullopt);
    }
    try {
      return load(renamed, bounds);
    } catch (const Error&) {
      // Bounds name the model's inputs, so they fail on a part of it that has other inputs.
      std::unique_ptr<OrtSession> session = load(inputs, std::nullopt);
      setup_.journal.note(
          "OpenVINO does not take bounds for this model, so it is compiled for any shape");
      return session;
    }
  }

  void describe(Report& report) const override {
    const Target target = target_of(settings_.options);
    const std::optional<std::string> asked = text_option(settings_.options, "precision");
    const bool narrow =
        target.has("NPU") || (asked != "FP32" && asked != "ACCURACY" && !target.is_only("CPU"));
    report.device = fmt::format("{} ({})", target.to_string(),
                                is_built_in(plugin, load_ort()) ? "built in" : "plugin");
    report.precision =
        fmt::format("floats in {}; int64 in 32 bits", narrow ? "16 bits" : "at most 32 bits");
    const std::lock_guard lock(mutex_);
    report.options = sent_;
  }

 private:
  std::unique_ptr<OrtSession> load(const std::vector<TensorInfo>& inputs,
                                   const std::optional<std::string>& bounds) {
    Settings settings = settings_;
    settings.options.erase("reshape_input");
    if (bounds) {
      settings.options["reshape_input"] = *bounds;
    }
    Ort::SessionOptions options = session_options(setup_, settings.raw);
    // OpenVINO has its own optimizers, and does not know all the operators that ORT's make.
    options.SetGraphOptimizationLevel(ORT_ENABLE_BASIC);
    const Model variant = with_inputs(setup_.model, inputs);
    const OptionMap sent = append_provider(load_ort(), variant, settings, options);
    auto session = std::make_unique<OrtSession>(setup_, variant, std::move(options));
    const std::lock_guard lock(mutex_);
    sent_ = sent;
    return session;
  }

  const Setup& setup_;
  Settings settings_;
  mutable std::mutex mutex_;
  OptionMap sent_;
};

}  // namespace

std::unique_ptr<Executor> open(const Setup& setup, const Settings& settings) {
  require_usable(load_ort(), settings.options);
  return open_compiled(setup, std::make_unique<OpenVinoVendor>(setup, settings));
}

}  // namespace shapelane::openvino
