#include <shapelane/providers/tensorrt.hpp>

#include <algorithm>

#include "base/text.hpp"
#include "providers/precision_option.hpp"
#include "providers/tensorrt/executor.hpp"
#include "providers/tensorrt/options.hpp"
#include "runtime/cuda_gpu.hpp"
#include "runtime/install_hint.hpp"
#include "runtime/ort_errors.hpp"
#include "runtime/ort_session.hpp"
#include "shapes/shape_tensors.hpp"

namespace shapelane {
namespace tensorrt::classic {
namespace {

constexpr OptionNaming naming{"tensorrt", "trt"};
constexpr std::string_view ort_name = "TensorrtExecutionProvider";
constexpr const char* engine_cache_option = "trt_engine_cache_path";
constexpr const char* engine_cache_switch = "trt_engine_cache_enable";
constexpr const char* timing_cache_option = "trt_timing_cache_path";
constexpr const char* cuda_graph_option = "trt_cuda_graph_enable";

OptionTable option_table() {
  return {
      {"device_id", SHAPELANE_FIELD(TensorRt, device_id), Values::integer(0),
       "The GPU's index. 0 by default."},
      {"user_compute_stream", SHAPELANE_FIELD(TensorRt, stream), Values::pointer(),
       "Runs on this stream. Also sends `has_user_compute_stream=1`."},
      {cuda_graph_option, SHAPELANE_FIELD(TensorRt, cuda_graph), Values::boolean(),
       "Replays each profile as a CUDA graph. Each must have only one shape. Off by default."},
      {"trt_max_workspace_size", SHAPELANE_FIELD(TensorRt, max_workspace), Values::byte_size(),
       "Limits the scratch memory of an engine's layers. 0, the default, leaves it to TensorRT."},
      {"trt_fp16_enable", SHAPELANE_FIELD(TensorRt, fp16), Values::boolean(),
       "Lets float32 layers run in float16. Off by default."},
      {"trt_bf16_enable", SHAPELANE_FIELD(TensorRt, bf16), Values::boolean(),
       "Lets float32 layers run in bfloat16. Off by default."},
      {"trt_int8_enable", SHAPELANE_FIELD(TensorRt, int8), Values::boolean(),
       "Runs a quantized (QDQ) model's layers in int8. Off by default."},
      {"trt_layer_norm_fp32_fallback", SHAPELANE_FIELD(TensorRt, layer_norm_in_fp32),
       Values::boolean(), "Keeps layer normalization in float32 under fp16. Off by default."},
      {"trt_profile_min_shapes", SHAPELANE_FIELD(TensorRt, min_shapes), shape_list(),
       "The smallest shapes. Set from the profiles or, if given, read into profiles and checked."},
      {"trt_profile_opt_shapes", SHAPELANE_FIELD(TensorRt, opt_shapes), shape_list(),
       "The shapes to optimize for. Set or read in the same way as the smallest shapes."},
      {"trt_profile_max_shapes", SHAPELANE_FIELD(TensorRt, max_shapes), shape_list(),
       "The largest shapes. Set or read in the same way as the smallest shapes."},
      {engine_cache_switch, SHAPELANE_FIELD(TensorRt, use_engine_cache), Values::boolean(),
       "Set automatically when `trt_engine_cache_path` is given."},
      {engine_cache_option, SHAPELANE_FIELD(TensorRt, engine_cache), Values::path(),
       "Keeps engines in this folder, in a subfolder for each model, setup and profile."},
      {"trt_timing_cache_enable", SHAPELANE_FIELD(TensorRt, use_timing_cache), Values::boolean(),
       "Set automatically when `trt_timing_cache_path` is given."},
      {timing_cache_option, SHAPELANE_FIELD(TensorRt, timing_cache), Values::path(),
       "Keeps kernel timings in this folder, which speeds up building any model."},
      {"trt_builder_optimization_level", SHAPELANE_FIELD(TensorRt, optimization_level),
       Values::integer(0, 5),
       "A higher level builds more slowly and may run faster. 3 by default."},
      {"trt_auxiliary_streams", SHAPELANE_FIELD(TensorRt, auxiliary_streams), Values::integer(0),
       "The maximum number of extra streams for an engine. By default TensorRT chooses."},
      {"trt_sparsity_enable", SHAPELANE_FIELD(TensorRt, sparsity), Values::boolean(),
       "Uses sparse kernels for weights with 2:4 sparsity. Off by default."},
      {"trt_context_memory_sharing_enable", SHAPELANE_FIELD(TensorRt, share_context_memory),
       Values::boolean(), "Shares working memory among a model's engines. Off by default."},
      {"trt_min_subgraph_size", SHAPELANE_FIELD(TensorRt, min_subgraph_size), Values::integer(1),
       "Leaves subgraphs with fewer nodes than this on the CPU. 1 by default."},
      {"trt_op_types_to_exclude", SHAPELANE_FIELD(TensorRt, excluded_ops), operator_list(),
       "Leaves these operators on the CPU."},
      {"trt_detailed_build_log", SHAPELANE_FIELD(TensorRt, detailed_build_log), Values::boolean(),
       "Logs each step of building an engine. Off by default."},
      {"trt_dump_subgraphs", SHAPELANE_FIELD(TensorRt, dump_subgraphs), Values::boolean(),
       "Writes the provider's subgraphs to the working folder. Off by default."},
  };
}

/// The provider ignores a cache's path unless the cache is also enabled. If the cache is enabled
/// without a path, the provider writes to the working folder.
void pair_cache_options(const char* switch_key, const char* folder_key, OptionMap& options,
                        ErrorList& errors) {
  const std::optional<bool> on = boolean_option(options, switch_key);
  if (options.contains(folder_key)) {
    if (on == false) {
      errors.add(
          fmt::format("tensorrt option '{}' has no effect with {}=0", folder_key, switch_key),
          "remove one of the two options");
    }
    options[switch_key] = "1";
  } else if (on == true) {
    errors.add(fmt::format("tensorrt option '{}' needs a folder", switch_key),
               fmt::format("set {}", folder_key));
  }
}

/// Why replaying the first run as a CUDA graph would give later requests wrong answers. Nothing if
/// replaying is safe.
std::optional<std::string> why_cuda_graphs_are_unsafe(const Setup& setup,
                                                      const Settings& settings) {
  const std::span<const Bounds> profiles = profiles_in(naming, setup.bounds, settings);
  for (std::size_t i = 0; i < setup.model.inputs().size(); ++i) {
    const TensorInfo& input = setup.model.inputs()[i];
    const auto varies = [&](const Bounds& bounds) {
      return bounds.shape_at(i, &Range::min) != bounds.shape_at(i, &Range::max);
    };
    if (profiles.empty() ? !fixed_shape(input) : std::ranges::any_of(profiles, varies)) {
      return fmt::format("input {} has more than one shape in a profile", quote(input.name));
    }
    if (input.optional || input.type == DataType::string ||
        index_of(setup.model.outputs(), input.name)) {
      return fmt::format("input {} is optional, holds strings or is also an output",
                         quote(input.name));
    }
  }
  return setup.dataflow.obstacle_to_replay();
}

void translate_options(Setup& setup, Settings& settings, ErrorList& errors) {
  OptionMap& options = settings.options;
  translate_common_options(naming, {cuda_graph_option, engine_cache_option, engine_cache_switch},
                           setup, settings, errors);
  if (const std::optional<Precision> precision = setup.options.precision) {
    translate_precision(setup, naming.provider, "trt_fp16_enable",
                        option_to_text(precision == Precision::fp16), settings, errors);
  }
  pair_cache_options(engine_cache_switch, engine_cache_option, options, errors);
  pair_cache_options("trt_timing_cache_enable", timing_cache_option, options, errors);
  if (boolean_option(options, "trt_layer_norm_fp32_fallback") == true &&
      boolean_option(options, "trt_fp16_enable") != true &&
      boolean_option(options, "trt_bf16_enable") != true) {
    errors.add("tensorrt option 'trt_layer_norm_fp32_fallback' has no effect in float32",
               "remove it, or set trt_fp16_enable=1");
  }
  if (boolean_option(options, cuda_graph_option) == true) {
    if (const std::optional<std::string> obstacle = why_cuda_graphs_are_unsafe(setup, settings)) {
      errors.add(fmt::format("tensorrt option '{}' would give stale answers: {}", cuda_graph_option,
                             *obstacle),
                 "leave it out; if only the shapes vary, give each a profile of its own");
    }
  }
}

ProviderStatus probe(const OrtLibrary& ort) {
  if (!platform_is_supported) {
    return not_for_this_platform();
  }
  // TensorRT's provider needs everything that CUDA's provider needs, and comes in the same ONNX
  // Runtime build.
  ProviderStatus status = cuda_backend().probe(ort);
  if (status.availability != Availability::usable) {
    return status;
  }
  try {
    // Setting an option makes the provider load, and TensorRT with it.
    Ort::TensorRTProviderOptions().Update({{"device_id", "0"}});
  } catch (const Ort::Exception& error) {
    status.availability = Availability::not_installed;
    status.reason = fmt::format("ONNX Runtime's TensorRT provider does not start: {}",
                                printable(trim(error.what())));
    status.cure = how_to_fetch("cuda") +
                  ", install TensorRT 10 for CUDA 13 from NVIDIA, and put the folder of "
                  "libnvinfer on the library path";
  }
  return status;
}

/// Adds the provider with only one of the profiles. The provider (ONNX Runtime 1.32) builds every
/// profile that it is given, but runs only the first.
void append(const Setup& setup, const Settings& settings, std::size_t profile,
            Ort::SessionOptions& options) {
  OptionMap sent = provider_options(settings.options, settings.raw);
  keep_one_profile(naming, setup.model, profiles_in(naming, setup.bounds, settings), profile,
                   engine_cache_option, sent);
  sent[engine_cache_switch] = option_to_text(sent.contains(engine_cache_option));
  create_folder(sent, engine_cache_option);
  create_folder(sent, timing_cache_option);
  try {
    Ort::TensorRTProviderOptions native;
    native.Update({sent.begin(), sent.end()});
    if (const std::optional<void*> stream = pointer_option(sent, "user_compute_stream")) {
      native.UpdateWithValue("user_compute_stream", *stream);
    }
    options.AppendExecutionProvider_TensorRT_V2(*native);
  } catch (const Ort::Exception& error) {
    fail_from_ort(ErrorCode::bad_setup, "ONNX Runtime refuses tensorrt's options", error.what());
  }
}

ComputeType narrowest_precision(const Settings& settings) {
  const OptionMap sent = provider_options(settings.options, settings.raw);
  return boolean_option(sent, "trt_int8_enable") == true   ? ComputeType::int8
         : boolean_option(sent, "trt_bf16_enable") == true ? ComputeType::bfloat16
         : boolean_option(sent, "trt_fp16_enable") == true ? ComputeType::float16
                                                           : ComputeType::tf32;
}

std::string describe_precision(const Settings& settings) {
  const OptionMap sent = provider_options(settings.options, settings.raw);
  std::string text = "float32 products may be in TF32, and float64 is computed as float32";
  for (const char* type : {"fp16", "bf16", "int8"}) {
    if (boolean_option(sent, fmt::format("trt_{}_enable", type)) == true) {
      text += fmt::format("; layers may run in {}", type);
    }
  }
  return text;
}

std::unique_ptr<Executor> open(const Setup& setup, const Settings& settings) {
  using enum EngineConfig::Layout;
  const int gpu = chosen_device(settings, static_cast<std::size_t>(cuda::gpu_count()));
  const bool graphs = boolean_option(settings.options, cuda_graph_option) == true;
  const bool cached = boolean_option(settings.options, engine_cache_switch) != false;
  return tensorrt::open(setup, settings,
                        {.layout = graphs ? cuda_graph_per_profile : session_per_profile,
                         .profiles = profiles_in(naming, setup.bounds, settings),
                         .device = Device::cuda(gpu),
                         .device_name = cuda::describe_gpu(gpu),
                         .precision = narrowest_precision(settings),
                         .precision_text = describe_precision(settings),
                         .cache_option = cached ? engine_cache_option : "",
                         .cache_key = engine_cache_key(naming, settings, cuda::describe_gpu(gpu)),
                         .append = [&](const Settings& sent, std::optional<std::size_t> profile,
                                       Ort::SessionOptions& options) {
                           append(setup, sent, profile.value(), options);
                         }});
}

void apply(const Setup& setup, const Settings& settings, Ort::SessionOptions& options) {
  require_safe_input_names(naming, setup.model, settings);
  if (profiles_in(naming, setup.bounds, settings).size() > 1) {
    fail(ErrorCode::bad_setup, "tensorrt runs only one profile in a session",
         "make a session for each profile, or use a shapelane::Session, which does that for you");
  }
  if (boolean_option(settings.options, cuda_graph_option) == true) {
    setup.diagnostics.warn(
        "tensorrt's CUDA graph replays its first run's addresses: bind inputs and outputs to GPU "
        "buffers that never move");
  }
  const int gpu = chosen_device(settings, static_cast<std::size_t>(cuda::gpu_count()));
  const cache::Key key = engine_cache_key(naming, settings, cuda::describe_gpu(gpu));
  append(setup,
         with_isolated_cache(engine_cache_option, {setup.model, setup.options, setup.diagnostics},
                             settings, key),
         0, options);
}

ProviderTraits provider_traits(const OptionMap& /*options*/) {
  return {.shapes = ProviderTraits::ShapeHandling::engine_profiles, .on_nvidia_gpu = true};
}

}  // namespace
}  // namespace tensorrt::classic

const Backend& tensorrt_backend() {
  static const Backend backend{.name = tensorrt::classic::naming.provider,
                               .ort_name = tensorrt::classic::ort_name,
                               .runtime = "cuda",
                               .options = tensorrt::classic::option_table(),
                               .traits = tensorrt::classic::provider_traits,
                               .translate_options = tensorrt::classic::translate_options,
                               .probe = tensorrt::classic::probe,
                               .open = tensorrt::classic::open,
                               .apply = tensorrt::classic::apply};
  return backend;
}

Provider::Provider(const TensorRt& options)
    : Provider("tensorrt", read_options(tensorrt_backend().options, &options)) {}

}  // namespace shapelane
