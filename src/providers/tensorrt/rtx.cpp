#include <shapelane/providers/tensorrt_rtx.hpp>

#include "base/files.hpp"
#include "base/text.hpp"
#include "providers/precision_option.hpp"
#include "providers/tensorrt/executor.hpp"
#include "providers/tensorrt/options.hpp"
#include "providers/tensorrt/rtx_devices.hpp"
#include "runtime/ort_session.hpp"
#include "shapes/shape_tensors.hpp"

namespace shapelane {
namespace tensorrt::rtx {
namespace {

constexpr OptionNaming naming{"tensorrt-rtx", "nv"};
constexpr const char* runtime_cache_option = "nv_runtime_cache_path";
constexpr const char* multi_profile_option = "nv_multi_profile_enable";

OptionTable option_table() {
  return {
      {"device_id", SHAPELANE_FIELD(TensorRtRtx, device_id), Values::integer(0),
       "The GPU's index in the list from `shapelane devices`. 0 by default."},
      {"user_compute_stream", SHAPELANE_FIELD(TensorRtRtx, stream), Values::pointer(),
       "Runs on this stream. Also sends `has_user_compute_stream=1`."},
      {"enable_cuda_graph", SHAPELANE_FIELD(TensorRtRtx, cuda_graph), Values::boolean(),
       "Lets the provider capture CUDA graphs. Off by default. Not for a model with a shape "
       "tensor."},
      {"nv_max_workspace_size", SHAPELANE_FIELD(TensorRtRtx, max_workspace), Values::byte_size(),
       "Limits the scratch memory of an engine's layers. 0, the default, leaves it to TensorRT."},
      {"nv_max_shared_mem_size", SHAPELANE_FIELD(TensorRtRtx, max_shared_memory),
       Values::byte_size(), "Limits the shared memory of a kernel. 0, the default, is the GPU's."},
      {"nv_profile_min_shapes", SHAPELANE_FIELD(TensorRtRtx, min_shapes), shape_list(),
       "The smallest shapes. Set from the profiles or, if given, read into profiles and checked."},
      {"nv_profile_opt_shapes", SHAPELANE_FIELD(TensorRtRtx, opt_shapes), shape_list(),
       "The shapes to optimize for. Set or read in the same way as the smallest shapes."},
      {"nv_profile_max_shapes", SHAPELANE_FIELD(TensorRtRtx, max_shapes), shape_list(),
       "The largest shapes. Set or read in the same way as the smallest shapes."},
      {multi_profile_option, SHAPELANE_FIELD(TensorRtRtx, multi_profile), Values::boolean(),
       "Set automatically when there are several profiles, and 0 is then an error."},
      {runtime_cache_option, SHAPELANE_FIELD(TensorRtRtx, runtime_cache), Values::path(),
       "Keeps compiled kernels in this folder, in a subfolder for each model and setup."},
      {"nv_weight_streaming_budget", SHAPELANE_FIELD(TensorRtRtx, weight_streaming_budget),
       Values::byte_size(),
       "Keeps this much of the weights on the GPU, and streams the rest. 0, the default, is off."},
      {"nv_persistent_context_memory", SHAPELANE_FIELD(TensorRtRtx, persistent_memory),
       Values::boolean(), "Keeps an engine's working memory between runs. Off by default."},
      {"nv_use_sync_gpu_allocator", SHAPELANE_FIELD(TensorRtRtx, sync_allocator), Values::boolean(),
       "Allocates with `cudaMalloc`, where `cudaMallocAsync` is unreliable. Off by default."},
      {"nv_op_types_to_exclude", SHAPELANE_FIELD(TensorRtRtx, excluded_ops), operator_list(),
       "Leaves these operators on the CPU."},
      {"nv_profiling_output_file", SHAPELANE_FIELD(TensorRtRtx, profiling_file), Values::path(),
       "Writes each layer's time as a Chrome trace. Also sends `nv_enable_profiling=1`."},
      {"nv_detailed_build_log", SHAPELANE_FIELD(TensorRtRtx, detailed_build_log), Values::boolean(),
       "Logs each step of building an engine. Off by default."},
      {"nv_dump_subgraphs", SHAPELANE_FIELD(TensorRtRtx, dump_subgraphs), Values::boolean(),
       "Writes the provider's subgraphs to the working folder. Off by default."},
  };
}

void translate_multi_profile(const Setup& setup, Settings& settings, ErrorList& errors) {
  const std::size_t count = profiles_in(naming, setup.bounds, settings).size();
  if (count <= 1) {
    return;
  }
  if (boolean_option(settings.options, multi_profile_option) == false) {
    errors.add(fmt::format("tensorrt-rtx option '{}' is 0, but there are {} profiles",
                           multi_profile_option, count),
               "only the first would ever run, so leave the option out");
  }
  settings.options[multi_profile_option] = "1";
}

/// With profiling or with a shape tensor, the plugin (0.5.0) turns CUDA graphs off, and says so
/// only in its log.
void check_cuda_graph(const Setup& setup, const Settings& settings, ErrorList& errors) {
  if (boolean_option(settings.options, "enable_cuda_graph") != true) {
    return;
  }
  if (settings.options.contains("nv_profiling_output_file")) {
    errors.add(
        "tensorrt-rtx option 'enable_cuda_graph' has no effect with nv_profiling_output_file",
        "remove one of the two options");
  }
  for (const TensorInfo& input : setup.model.inputs()) {
    if (is_shape_tensor(setup.model, input)) {
      const std::string message = fmt::format(
          "tensorrt-rtx runs without CUDA graphs: input {} is a shape tensor", quote(input.name));
      setup.options.strict ? errors.add(message, "leave out enable_cuda_graph=1, or strict")
                           : setup.diagnostics.warn(message);
    }
  }
}

void translate_options(Setup& setup, Settings& settings, ErrorList& errors) {
  translate_common_options(naming, {multi_profile_option, runtime_cache_option}, setup, settings,
                           errors);
  translate_multi_profile(setup, settings, errors);
  check_cuda_graph(setup, settings, errors);
  if (setup.options.precision == Precision::fp16) {
    refuse_precision(setup, naming.provider, "it computes in the model's own types",
                     "use cuda, or let `shapelane tune --tolerance 5e-3` convert the model",
                     errors);
  }
  // The provider's header (plugin 0.5.0) says that graphs are off by default, but they are on.
  if (!settings.raw.contains("enable_cuda_graph")) {
    settings.options.emplace("enable_cuda_graph", "0");
  }
  if (const auto file = text_option(settings.options, "nv_profiling_output_file")) {
    errors.attempt([&] { require_writable(path_from_utf8(*file)); });
    settings.options["nv_enable_profiling"] = "1";
  }
}

void append(const RtxDevice& device, const Settings& settings, Ort::SessionOptions& options) {
  create_folder(settings.options, runtime_cache_option);
  device.append(provider_options(settings.options, settings.raw), options);
}

/// The settings of a session that has only one of the profiles.
Settings for_one_profile(const Setup& setup, Settings settings, std::size_t profile) {
  keep_one_profile(naming, setup.model, profiles_in(naming, setup.bounds, settings), profile,
                   runtime_cache_option, settings.options);
  settings.options.erase(multi_profile_option);
  if (const auto file = settings.options.find("nv_profiling_output_file");
      file != settings.options.end() && profile > 0) {
    file->second = to_utf8(numbered_path(path_from_utf8(file->second), profile + 1));
  }
  return settings;
}

std::unique_ptr<Executor> open(const Setup& setup, const Settings& settings) {
  using enum EngineConfig::Layout;
  const RtxDevice device(settings);
  return tensorrt::open(
      setup, settings,
      {.layout = device.switches_profiles() ? one_session : session_per_profile,
       .profiles = profiles_in(naming, setup.bounds, settings),
       .device = device.memory(),
       .device_name = device.name(),
       .precision = ComputeType::tf32,
       .precision_text = "float32 products may be in TF32, and float64 is computed as float32",
       .cache_option = runtime_cache_option,
       .cache_key = engine_cache_key(naming, settings, device.name()),
       .append = [&](const Settings& sent, std::optional<std::size_t> profile,
                     Ort::SessionOptions& options) {
         append(device, profile ? for_one_profile(setup, sent, *profile) : sent, options);
       }});
}

void apply(const Setup& setup, const Settings& settings, Ort::SessionOptions& options) {
  require_safe_input_names(naming, setup.model, settings);
  const RtxDevice device(settings);
  if (boolean_option(settings.options, multi_profile_option) == true) {
    if (!device.switches_profiles()) {
      fail(ErrorCode::bad_setup, "this tensorrt-rtx plugin runs only one profile in a session",
           "install plugin 0.5.0 or later, or use a shapelane::Session");
    }
    setup.diagnostics.warn(
        "tensorrt-rtx does not choose among profiles: set the run option nv_profile_index to "
        "best_profile() on every run, and use one profile if any node runs on the CPU");
  }
  const cache::Key key = engine_cache_key(naming, settings, device.name());
  append(device,
         with_isolated_cache(runtime_cache_option, {setup.model, setup.options, setup.diagnostics},
                             settings, key),
         options);
}

ProviderTraits provider_traits(const OptionMap& /*options*/) {
  return {.shapes = ProviderTraits::ShapeHandling::engine_profiles, .on_nvidia_gpu = true};
}

}  // namespace
}  // namespace tensorrt::rtx

const Backend& tensorrt_rtx_backend() {
  static const Backend backend{.name = tensorrt::rtx::naming.provider,
                               .ort_name = tensorrt::rtx_plugin.ort_name,
                               .plugin = &tensorrt::rtx_plugin,
                               .options = tensorrt::rtx::option_table(),
                               .traits = tensorrt::rtx::provider_traits,
                               .translate_options = tensorrt::rtx::translate_options,
                               .probe = tensorrt::probe_rtx,
                               .open = tensorrt::rtx::open,
                               .apply = tensorrt::rtx::apply};
  return backend;
}

Provider::Provider(const TensorRtRtx& options)
    : Provider("tensorrt-rtx", read_options(tensorrt_rtx_backend().options, &options)) {}

}  // namespace shapelane
