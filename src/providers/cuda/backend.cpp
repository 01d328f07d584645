#include <shapelane/providers/cuda.hpp>

#include "base/text.hpp"
#include "providers/backend.hpp"
#include "providers/cuda/execution_provider.hpp"
#include "providers/cuda/executor.hpp"
#include "providers/cuda/ragged_executor.hpp"
#include "runtime/cuda_gpu.hpp"
#include "runtime/install_hint.hpp"

namespace shapelane {
namespace cuda {
namespace {

constexpr std::string_view ort_name = "CUDAExecutionProvider";

std::string check_device_list(std::string_view text) {
  std::vector<std::string> numbers;
  for (const std::string_view word : split(text, ',')) {
    numbers.push_back(Values::integer(0).check(trim(word)));
  }
  return fmt::to_string(fmt::join(numbers, ","));
}

OptionTable option_table() {
  return {
      {"device_id", SHAPELANE_FIELD(Cuda, device_id), Values::integer(0),
       "The index of the GPU. 0 by default."},
      {"user_compute_stream", SHAPELANE_FIELD(Cuda, stream), Values::pointer(),
       "Orders each request on this stream. A request whose tensors are all on the GPU returns as "
       "soon as its work is queued, unless the precision is fp16."},
      {"enable_cuda_graph", SHAPELANE_FIELD(Cuda, cuda_graph), Values::boolean(),
       "Gives recurring shapes a CUDA graph. On by default, where the model allows it."},
      {"max_lanes", SHAPELANE_FIELD(Cuda, max_lanes), Values::integer(1, 4096),
       "How many shapes keep a CUDA graph on each worker. 256 by default."},
      {"gpu_mem_limit", SHAPELANE_FIELD(Cuda, memory_limit), Values::byte_size(),
       "Limits the weights and intermediate tensors on each GPU, for all workers together."},
      {"arena_extend_strategy", SHAPELANE_FIELD(Cuda, arena_growth),
       Values::one_of(detail::names<Cuda::ArenaGrowth>),
       "How ONNX Runtime's GPU memory arena grows. `kNextPowerOfTwo` by default."},
      {"use_tf32", SHAPELANE_FIELD(Cuda, tf32), Values::boolean(),
       "Multiplies float32 with a 10-bit mantissa, on Ampere and later. On by default."},
      {"prefer_nhwc", SHAPELANE_FIELD(Cuda, prefer_nhwc), Values::boolean(),
       "Runs convolutions channels-last, which suits tensor cores. On by default for a "
       "convolutional network, where there is TF32."},
      {"fuse_conv_bias", SHAPELANE_FIELD(Cuda, fuse_conv_bias), Values::boolean(),
       "Adds the bias inside the convolution; each new shape may compile kernels. On by default "
       "wherever `prefer_nhwc` is."},
      {"cudnn_conv_algo_search", SHAPELANE_FIELD(Cuda, conv_search),
       Values::one_of(detail::names<Cuda::ConvSearch>),
       "How cuDNN picks an algorithm. `EXHAUSTIVE` by default; `DEFAULT` is its slow fallback."},
      {"cudnn_conv_use_max_workspace", SHAPELANE_FIELD(Cuda, conv_max_workspace), Values::boolean(),
       "Lets cuDNN's algorithm search use unlimited workspace memory. On by default."},
      {"sdpa_kernel", SHAPELANE_FIELD(Cuda, attention_kernels), Values::integer(0),
       "The kernels that fused attention may use, as a sum: 1 flash, 2 memory-efficient, "
       "4 TensorRT fused, 8 cuDNN, 16 unfused. 23 avoids cuDNN's cost for each new shape."},
      {"workers", SHAPELANE_FIELD(Cuda, workers), Values::integer(1, 64),
       "How many requests or batches each GPU takes at once. By default 1, and up to 4 as the load "
       "grows."},
      {"device_ids",
       SHAPELANE_FIELD(Cuda, device_ids),
       {"a list, as 0,1", check_device_list},
       "Several GPUs to spread the work over, in place of `device_id`."},
  };
}

void translate_options(Setup& /*setup*/, Settings& settings, ErrorList& errors) {
  // A raw option goes straight to ONNX Runtime. If ONNX Runtime acted on one of these without the
  // lanes knowing, the lanes would give stale answers.
  for (const char* key : {"device_id", "user_compute_stream", "has_user_compute_stream",
                          "enable_cuda_graph", "max_lanes", "workers", "device_ids"}) {
    if (settings.raw.contains(key)) {
      errors.add(fmt::format("cuda cannot take {} as a raw option", quote(key)),
                 "shapelane's lanes depend on that option, so give it as a checked option");
    }
  }
  if (boolean_option(settings.options, "enable_cuda_graph") == false &&
      settings.options.contains("max_lanes")) {
    errors.add("cuda option 'max_lanes' has no effect with enable_cuda_graph=0",
               "remove one of the two options");
  }
  if (settings.options.contains("device_ids")) {
    for (const char* key : {"device_id", "user_compute_stream"}) {
      if (settings.options.contains(key)) {
        errors.add(
            fmt::format("cuda option {} is for one GPU, but device_ids lists the GPUs", quote(key)),
            "remove one of the two options");
      }
    }
  }
}

ProviderStatus probe(const OrtLibrary& ort) {
  ProviderStatus status;
  try {
    status.availability = Availability::no_device;
    status.cure = "use a machine with an NVIDIA GPU and its driver, then " + how_to_fetch("cuda");
    for (int i = 0; i < gpu_count(); ++i) {
      status.devices.push_back(describe_gpu(i));
    }
    status.availability = Availability::not_installed;
    status.cure =
        how_to_fetch("cuda") + ", or set SHAPELANE_RUNTIME to the library in onnxruntime-gpu";
    if (!ort.has(ort_name)) {
      fail(ErrorCode::unavailable, quote_path(ort.library) + " was built without CUDA");
    }
    load_libraries(ort);
    return {.devices = status.devices};
  } catch (const Error& error) {
    status.reason = error.what();
    return status;
  }
}

std::unique_ptr<Executor> open_either(const Setup& setup, const Settings& settings) {
  return setup.ragged_layout != nullptr ? open_ragged(setup, settings) : open(setup, settings);
}

void apply(const Setup& /*setup*/, const Settings& settings, Ort::SessionOptions& options) {
  if (boolean_option(settings.options, "enable_cuda_graph") == true ||
      settings.options.contains("max_lanes") || settings.options.contains("workers") ||
      settings.options.contains("device_ids")) {
    fail(ErrorCode::bad_setup, "cuda's graph lanes and workers exist only in a shapelane::Session",
         "remove enable_cuda_graph, max_lanes, workers and device_ids");
  }
  append_provider(settings, pointer_option(settings.options, "user_compute_stream"), options);
}

ProviderTraits provider_traits(const OptionMap& /*options*/) {
  return {.shapes = ProviderTraits::ShapeHandling::cuda_graphs,
          .on_nvidia_gpu = true,
          .has_contrib_ops = true};
}

}  // namespace
}  // namespace cuda

const Backend& cuda_backend() {
  static const Backend backend{.name = "cuda",
                               .ort_name = cuda::ort_name,
                               .runtime = "cuda",
                               .options = cuda::option_table(),
                               .traits = cuda::provider_traits,
                               .translate_options = cuda::translate_options,
                               .probe = cuda::probe,
                               .auto_options = default_auto_options,
                               .open = cuda::open_either,
                               .apply = cuda::apply,
                               .ragged_row_tokens = cuda::ragged_row_tokens};
  return backend;
}

Provider::Provider(const Cuda& options)
    : Provider("cuda", read_options(cuda_backend().options, &options)) {}

}  // namespace shapelane
