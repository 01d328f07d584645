#include <shapelane/providers/openvino.hpp>

#include "base/os.hpp"
#include "base/text.hpp"
#include "cache/vendor_cache.hpp"
#include "providers/compiled/executor.hpp"
#include "providers/compiled/fixed_dimensions.hpp"
#include "providers/openvino/compiler.hpp"
#include "providers/openvino/execution_provider.hpp"
#include "providers/openvino/known_faults.hpp"
#include "providers/openvino/options.hpp"
#include "providers/ort_config.hpp"
#include "providers/precision_option.hpp"
#include "providers/workarounds/workarounds.hpp"
#include "runtime/install_hint.hpp"

namespace shapelane {
namespace openvino {
namespace {

OptionTable option_table() {
  const Values device = {"CPU, GPU, GPU.1, NPU, or a list: HETERO:NPU,GPU, MULTI:..., AUTO:...",
                         [](std::string_view text) { return DeviceType::parse(text).to_string(); }};
  return {
      {"device_type", SHAPELANE_FIELD(OpenVino, device), device,
       "The device to run on. `CPU` by default."},
      {"num_of_threads", SHAPELANE_FIELD(OpenVino, threads), Values::integer(1, 1024),
       "The number of threads that the CPU device uses."},
      {"num_streams", SHAPELANE_FIELD(OpenVino, streams), Values::integer(1, 1024),
       "How many requests a CPU or GPU runs concurrently."},
      {"cache_dir", SHAPELANE_FIELD(OpenVino, cache_dir), Values::path(),
       "A folder for OpenVINO's compiled models."},
      {"precision", SHAPELANE_FIELD(OpenVino, precision),
       Values::one_of(detail::names<OpenVino::Precision>),
       "By default `FP32` on a CPU and `FP16` elsewhere. `ACCURACY` keeps the model's types."},
      {"enable_opencl_throttling", SHAPELANE_FIELD(OpenVino, opencl_throttling),
       Values::boolean_words(), "Lowers CPU usage while waiting for the GPU."},
      {"enable_qdq_optimizer", SHAPELANE_FIELD(OpenVino, qdq_optimizer), Values::boolean_words(),
       "Rewrites quantized models to suit an NPU or GPU."},
      Option("disable_dynamic_shapes", SHAPELANE_FIELD(OpenVino, dynamic_shapes),
             Values::boolean_words(),
             "Compiles static buckets, as on an NPU. The field is the key's opposite.")
          .negated(),
  };
}

void translate_session_precision(const Setup& setup, Settings& settings, ErrorList& errors) {
  const DeviceType target = device_type_of(settings.options);
  const bool is_half = setup.options.precision == Precision::fp16;
  if (is_half && target.is_only("CPU")) {
    refuse_precision(setup, "openvino", "its CPU device computes in float32",
                     "leave out the precision, or set device_type to GPU or NPU", errors);
  } else if (!is_half && target.has("NPU")) {
    refuse_precision(setup, "openvino", "an NPU computes in float16",
                     "leave out the precision, or set device_type to CPU or GPU", errors);
  } else {
    translate_precision(setup, "openvino", "precision", is_half ? "FP16" : "FP32", settings,
                        errors);
  }
}

void translate_options(Setup& setup, Settings& settings, ErrorList& errors) {
  if (setup.options.precision) {
    translate_session_precision(setup, settings, errors);
  }
  OptionMap& options = settings.options;
  const DeviceType target = device_type_of(options);
  options["device_type"] = target.to_string();
  if (!target.mode.empty() && target.is_only("CPU")) {
    // In a device list, a CPU that supports bfloat16 would otherwise compute in it.
    options.emplace("precision", "FP32");
  }
  if (const std::size_t cores = os::core_count(); !setup.options.batch.empty() &&
                                                  target.is_only("CPU") && cores > 1 &&
                                                  !options.contains("num_of_threads")) {
    // Threads that share a run wait for each other, so each concurrent batch gets about four cores.
    options.emplace("num_streams", std::to_string(std::max<std::size_t>(cores / 4, 2)));
  }
  for (const std::string& conflict : conflicts(options)) {
    setup.diagnostics.warn(conflict);
  }
  const auto bounds =
      reshape_input(setup.model, setup.bounds, with_plain_names(setup.model.inputs()));
  if (bounds && !needs_static_shapes(options)) {
    options["reshape_input"] = *bounds;
  }
}

ProviderStatus probe(const OrtLibrary& ort) {
  if (!os::is_x86_64) {
    return {.availability = Availability::not_for_this_platform,
            .reason = "OpenVINO's providers are for x86-64",
            .cure = "use another provider"};
  }
  ProviderStatus status;
  try {
    status.plugin = is_built_in(plugin, ort) ? "" : find_plugin(plugin, ort);
    status.devices = list_devices(ort);
  } catch (const Error& error) {
    return {.availability = Availability::not_installed,
            .reason = error.what(),
            .cure = how_to_fetch("openvino")};
  }
  if (status.devices.empty()) {
    status.availability = Availability::no_device;
    status.reason = "OpenVINO's plugin offers devices only on Intel hardware";
    status.cure = how_to_get_built_in;
  }
  return status;
}

std::optional<OptionMap> auto_options(const OrtLibrary& ort) {
  if (!accelerators_from(intel_vendor_id).empty()) {
    // A GPU is preferred to an NPU, because it supports dynamic shapes.
    const std::vector<std::string> devices = probe(ort).devices;
    for (const char* kind : {"GPU", "NPU"}) {
      if (DeviceType{"", devices}.has(kind)) {
        return OptionMap{{"device_type", kind}};
      }
    }
  }
  return std::nullopt;
}

std::unique_ptr<VendorCompiler> compiler_for(const Setup& setup, const Settings& settings) {
  return make_compiler(ort_config(setup), setup.bounds, setup.diagnostics, settings);
}

std::unique_ptr<Executor> open(const Setup& setup, const Settings& settings) {
  return open_compiled(setup, compiler_for(setup, settings));
}

void apply(const Setup& setup, const Settings& settings, Ort::SessionOptions& options) {
  require_usable(load_ort(), settings.options);
  if (needs_static_shapes(settings.options)) {
    fix_dimensions(setup, "openvino", options);
  } else if (text_option(settings.options, "reshape_input") !=
             reshape_input(setup.model, setup.bounds, setup.model.inputs())) {
    fail(ErrorCode::bad_setup,
         "OpenVINO's reshape_input cannot express the names of this model's inputs",
         "leave out the profiles, or use a shapelane::Session, which renames the inputs");
  }
  if (!Workarounds(ort_config(setup), known_faults()).empty()) {
    setup.diagnostics.warn(
        "OpenVINO is known to compute some of this model's operators wrongly, or not to check "
        "their "
        "indices\n  a shapelane::Session works around those faults, but an Ort::Session does not");
  }
  Settings sent = settings;
  if (const auto folder = sent.options.find("cache_dir"); folder != sent.options.end()) {
    cache::Key key = cache_key(load_ort(), settings);
    key["runtime"] = load_ort().version;
    // Static shapes are sent as dimension overrides, not as options, so the key lacks them so far.
    for (const Profile& profile : setup.options.profiles) {
      key["shapes"] += profile.to_string();
    }
    const cache::ModelCache model_cache(setup.model, setup.options, setup.diagnostics);
    folder->second =
        to_utf8(cache::subfolder_for(model_cache, path_from_utf8(folder->second), key));
  }
  append_provider(load_ort(), sent, options);
}

ProviderTraits provider_traits(const OptionMap& options) {
  using enum ProviderTraits::ShapeHandling;
  return {.shapes = needs_static_shapes(options) ? static_shapes : any_shape,
          .on_host = device_type_of(options).is_only("CPU")};
}

}  // namespace
}  // namespace openvino

const Backend& openvino_backend() {
  static const Backend backend{.name = "openvino",
                               .ort_name = openvino::plugin.ort_name,
                               .runtime = "openvino",
                               .plugin = &openvino::plugin,
                               .options = openvino::option_table(),
                               .traits = openvino::provider_traits,
                               .translate_options = openvino::translate_options,
                               .probe = openvino::probe,
                               .auto_options = openvino::auto_options,
                               .open = openvino::open,
                               .apply = openvino::apply,
                               .make_compiler = openvino::compiler_for};
  return backend;
}

Provider::Provider(const OpenVino& options)
    : Provider("openvino", read_options(openvino_backend().options, &options)) {}

}  // namespace shapelane
