// An ONNX Runtime that seems to have the CUDA execution provider. It is the real CPU build with
// some entries of the `OrtApi` table replaced. A session that asks for CUDA computes on the CPU
// provider, but reads and writes the fake GPU's memory, runs on its streams, and can be captured.

#include <dlfcn.h>
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <set>

#include "gpu.hpp"

/// ONNX Runtime's headers leave this type opaque.
struct OrtCUDAProviderOptionsV2 {
  std::map<std::string, std::string> values;
  std::optional<void*> stream;
};

namespace fake_cuda {
namespace {

constexpr const char* provider_name = "CUDAExecutionProvider";

/// An input or output in device memory, in the form in which a graph remembers it.
struct DeviceTensor {
  /// Returns a CPU tensor over the same bytes.
  Ort::Value host_view() const {
    return Ort::Value::CreateTensor(
        Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault), buffer.data(),
        buffer.size, shape.data(), shape.size(), type);
  }

  ONNXTensorElementDataType type;
  std::vector<std::int64_t> shape;
  Buffer buffer;
};

/// What has been added to an `OrtSessionOptions` for CUDA.
struct CudaOptions {
  int gpu() const { return provider.values.contains("device_id") ? number("device_id") : 0; }
  int number(const char* key) const { return std::stoi(provider.values.at(key)); }

  OrtCUDAProviderOptionsV2 provider;
  std::vector<std::shared_ptr<Ort::Value>> shared_weights;
};

/// The state that the CUDA provider adds to a real CPU session.
struct CudaSession {
  CudaOptions options;
  std::size_t record{};  ///< Its index in `Activity::sessions`.
  std::shared_ptr<void> handles;
  /// Every kernel reads this buffer. See `Behavior::grows_buffers`.
  std::shared_ptr<void> scratch;
  std::size_t largest_run{};
};

/// The arguments and results of one run. This is also the fake's `OrtIoBinding`.
struct Run {
  struct Output {
    std::string name;
    const OrtValue* given{};  ///< The caller's tensor to write to, or null.
    bool on_device{};         ///< Where to allocate the output if none is given.
    Ort::Value result{nullptr};
    std::shared_ptr<void>
        memory{};  ///< The arena's block under `result`, if that is on the device.
  };

  std::vector<std::pair<std::string, const OrtValue*>> inputs;
  std::vector<Output> outputs;
};

const OrtApiBase* real_base = nullptr;
std::map<const OrtSessionOptions*, CudaOptions> cuda_options;
std::map<const OrtSession*, CudaSession> cuda_sessions;
std::map<const OrtValue*, std::shared_ptr<void>> arena_blocks;
/// The domains of custom operators for CUDA, and what a session gets in their place.
std::set<const OrtCustomOpDomain*> cuda_domains;
void (*add_cpu_operators)(OrtSessionOptions*) = nullptr;
/// Whether the last session whose placement this thread asked for is a CUDA session.
thread_local bool placing_on_cuda = false;

/// Within this library, `Ort::GetApi` and the C++ wrappers call the real ONNX Runtime.
const OrtApi& real() { return Ort::GetApi(); }

template <class Body>
OrtStatus* guarded(const Body& body) {
  const auto guard = lock();
  try {
    body();
    return nullptr;
  } catch (const Ort::Exception& error) {
    return real().CreateStatus(error.GetOrtErrorCode(), error.what());
  } catch (const CudaError& error) {
    return real().CreateStatus(ORT_FAIL, (std::string("CUDA failure: ") + error.what()).c_str());
  }
}

const Ort::MemoryInfo& device_memory_info() {
  static const Ort::MemoryInfo info("Cuda", OrtDeviceAllocator, 0, OrtMemTypeDefault);
  return info;
}

bool is_on_device(const OrtValue* value) {
  return Ort::ConstValue(value).GetTensorMemoryInfo().GetDeviceType() ==
         OrtMemoryInfoDeviceType_GPU;
}

std::size_t size_of(const OrtValue* value) { return Ort::ConstValue(value).GetTensorSizeInBytes(); }

std::vector<std::int64_t> shape_of(const OrtValue* value) {
  return Ort::ConstValue(value).GetTensorTypeAndShapeInfo().GetShape();
}

DeviceTensor device_tensor(const OrtValue* value, int gpu) {
  const Ort::ConstValue tensor(value);
  const Buffer buffer = buffer_at(tensor.GetTensorRawData(), size_of(value));
  if (buffer.size > 0 && buffer.allocation.lock()->gpu != gpu) {
    violation(Status::illegal_address, "a kernel was given memory that is not on its GPU");
  }
  return {tensor.GetTensorTypeAndShapeInfo().GetElementType(), shape_of(value), buffer};
}

/// Returns a tensor with the type and shape of `like`, over the memory at `address`.
Ort::Value tensor_like(const OrtValue* like, const OrtMemoryInfo* place, const void* address) {
  const std::vector<std::int64_t> shape = shape_of(like);
  return Ort::Value::CreateTensor(
      place, const_cast<void*>(address), size_of(like), shape.data(), shape.size(),
      Ort::ConstValue(like).GetTensorTypeAndShapeInfo().GetElementType());
}

void copy_tensor(const OrtValue* from, const OrtValue* to) {
  if (shape_of(from) != shape_of(to)) {
    throw Ort::Exception("OrtValue shape verification failed", ORT_INVALID_ARGUMENT);
  }
  if (size_of(from) > 0) {
    std::memmove(const_cast<void*>(Ort::ConstValue(to).GetTensorRawData()),
                 Ort::ConstValue(from).GetTensorRawData(), size_of(from));
  }
}

/// Runs the model on the CPU provider, with inputs in host memory.
std::vector<Ort::Value> compute(OrtSession* session, const std::vector<std::string>& input_names,
                                const std::vector<Ort::Value>& inputs,
                                const std::vector<std::string>& output_names) {
  const auto pointers = [](const std::vector<std::string>& names) {
    std::vector<const char*> result(names.size());
    std::ranges::transform(names, result.begin(), &std::string::c_str);
    return result;
  };
  return Ort::UnownedSession(session).Run(Ort::RunOptions(nullptr), pointers(input_names).data(),
                                          inputs.data(), inputs.size(),
                                          pointers(output_names).data(), output_names.size());
}

std::vector<std::string> input_names(const Run& run) {
  std::vector<std::string> names(run.inputs.size());
  std::ranges::transform(run.inputs, names.begin(), [](const auto& input) { return input.first; });
  return names;
}

std::vector<std::string> output_names(const Run& run) {
  std::vector<std::string> names(run.outputs.size());
  std::ranges::transform(run.outputs, names.begin(), &Run::Output::name);
  return names;
}

/// Allocates from the session's arena. A block that is dropped stays valid for the work that is
/// already on the session's stream. A session without a user's stream frees the block at once.
std::shared_ptr<void> allocate_in_arena(const CudaSession& cuda, std::size_t size) {
  const std::optional<void*> handle = cuda.options.provider.stream;
  return {allocate(cuda.options.gpu(), std::max<std::size_t>(size, 1)), [handle](void* address) {
            if (handle) {
              stream_at(*handle)->enqueue({Node::Kind::kernel, [address] { release(address); }});
            } else {
              release(address);
            }
          }};
}

void grow_scratch(CudaSession& cuda, const Run& run) {
  std::size_t size = 1;
  for (const auto& [name, value] : run.inputs) {
    size += size_of(value);
  }
  if (!cuda.scratch || (behavior().grows_buffers && size > cuda.largest_run)) {
    cuda.scratch = {allocate(cuda.options.gpu(), 1), release};
    cuda.largest_run = size;
  }
}

/// Records the whole model as one kernel node over the run's addresses.
void capture(OrtSession* session, CudaSession& cuda, const Run& run, Stream& stream) {
  std::vector<DeviceTensor> inputs;
  std::vector<DeviceTensor> outputs;
  inputs.reserve(run.inputs.size());
  outputs.reserve(run.outputs.size());
  for (const auto& [name, value] : run.inputs) {
    inputs.push_back(device_tensor(value, cuda.options.gpu()));
  }
  for (const Run::Output& output : run.outputs) {
    if (output.given == nullptr) {
      violation(Status::not_permitted_in_capture, "a captured run has no buffer for an output");
    }
    outputs.push_back(device_tensor(output.given, cuda.options.gpu()));
  }
  grow_scratch(cuda, run);

  using enum Behavior::Kernels;
  const Behavior::Kernels kernels = behavior().kernels;
  if (kernels == copy_from_host || kernels == copy_to_host) {
    stream.enqueue(
        {kernels == copy_to_host ? Node::Kind::copy_to_host : Node::Kind::copy_from_host, [] {}});
  }
  std::shared_ptr<Allocation> baked;
  if (kernels == bake_in_inputs) {
    Buffer& first = inputs.front().buffer;
    baked = std::make_shared<Allocation>(
        Allocation{0, 0, first.size, std::make_unique<std::byte[]>(first.size)});
    std::memcpy(baked->contents.get(), first.data(), first.size);
    first = {baked, 0, first.size};
  }

  // ONNX Runtime 1.32 unloads cuDNN's attention kernels when the thread that ran them ends.
  static thread_local const auto loaded_code = std::make_shared<std::size_t>();
  counters().most_captures_on_a_thread =
      std::max(counters().most_captures_on_a_thread, ++*loaded_code);
  const auto kernel = [session, inputs, outputs, baked, code = std::weak_ptr(loaded_code),
                       scratch = buffer_at(cuda.scratch.get(), 1), from = input_names(run),
                       to = output_names(run)] {
    if (code.expired()) {
      violation(Status::illegal_address, "a graph outlived the thread that loaded its kernels");
    }
    scratch.data();
    std::vector<Ort::Value> views;
    views.reserve(inputs.size());
    for (const DeviceTensor& input : inputs) {
      views.push_back(input.host_view());
    }
    try {
      const std::vector<Ort::Value> results = compute(session, from, views, to);
      for (std::size_t i = 0; i < results.size(); ++i) {
        copy_tensor(results[i], outputs[i].host_view());
      }
    } catch (const Ort::Exception& error) {
      violation(Status::illegal_address, std::string("a graph's kernel failed: ") + error.what());
    }
  };
  stream.enqueue({Node::Kind::kernel, kernel});
  ++counters().sessions.at(cuda.record).captures;
}

/// Computes at once, because the caller needs the shapes of the outputs.
void run_now(OrtSession* session, CudaSession& cuda, Run& run) {
  const auto host_view = [&](const OrtValue* value) {
    const Ort::ConstValue tensor(value);
    return is_on_device(value)
               ? device_tensor(value, cuda.options.gpu()).host_view()
               : tensor_like(value, tensor.GetTensorMemoryInfo(), tensor.GetTensorRawData());
  };
  std::vector<Ort::Value> views;
  views.reserve(run.inputs.size());
  std::size_t needed = 0;
  for (const auto& [name, value] : run.inputs) {
    views.push_back(host_view(value));
    needed += size_of(value);
  }
  std::vector<Ort::Value> results = compute(session, input_names(run), views, output_names(run));
  for (const Ort::Value& result : results) {
    needed += size_of(result);
  }
  const auto& values = cuda.options.provider.values;
  if (const auto limit = values.find("gpu_mem_limit");
      limit != values.end() && needed > std::stoull(limit->second)) {
    throw Ort::Exception("Available memory of " + limit->second +
                             " is smaller than requested bytes of " + std::to_string(needed),
                         ORT_RUNTIME_EXCEPTION);
  }
  grow_scratch(cuda, run);
  for (std::size_t i = 0; i < results.size(); ++i) {
    Run::Output& output = run.outputs[i];
    if (output.given != nullptr) {
      copy_tensor(results[i], host_view(output.given));
    } else if (output.on_device) {
      output.memory = allocate_in_arena(cuda, size_of(results[i]));
      output.result = tensor_like(results[i], device_memory_info(), output.memory.get());
      copy_tensor(results[i], host_view(output.result));
    } else {
      output.result = std::move(results[i]);
    }
  }
  ++counters().sessions.at(cuda.record).plain_runs;
}

void execute(OrtSession* session, const OrtRunOptions* options, Run& run) {
  CudaSession& cuda = cuda_sessions.at(session);
  if (behavior().failed_gpu == cuda.options.gpu()) {
    // A kernel's message need not mention CUDA.
    throw Ort::Exception("Non-zero status code returned while running a node", ORT_FAIL);
  }
  if (const std::optional<void*> handle = cuda.options.provider.stream) {
    Stream& stream = *stream_at(*handle);
    const bool waits =
        options == nullptr ||
        real().GetRunConfigEntry(options, "disable_synchronize_execution_providers") == nullptr;
    if (stream.is_capturing() && !waits) {
      capture(session, cuda, run, stream);
      return;
    }
    stream.synchronize();
  }
  run_now(session, cuda, run);
}

bool is_cuda_session(const OrtSession* session) {
  const auto guard = lock();
  return cuda_sessions.contains(session);
}

/// Adds the CUDA state to a session that the real ONNX Runtime has just tried to create.
OrtStatus* adopt(OrtStatus* status, const OrtSessionOptions* options, OrtSession** session) {
  if (status != nullptr) {
    return status;
  }
  status = guarded([&] {
    const auto found = cuda_options.find(options);
    if (found == cuda_options.end()) {
      return;
    }
    const CudaOptions& added = found->second;
    if (added.provider.stream && stream_at(*added.provider.stream)->gpu() != added.gpu()) {
      violation(Status::invalid_value, "a session was given a stream of another GPU");
    }
    synchronize_device();
    const std::shared_ptr<void> handles(allocate(added.gpu(), session_bytes), release);
    cuda_sessions[*session] = {added, counters().sessions.size(), handles};
    counters().sessions.push_back({added.provider.values, added.shared_weights.size()});
  });
  if (status != nullptr) {
    real().ReleaseSession(std::exchange(*session, nullptr));
  }
  return status;
}

void replace_options(OrtApi& api) {
  api.GetAvailableProviders = [](char*** names, int* count) noexcept -> OrtStatus* {
    static std::array<const char*, 2> providers = {provider_name, "CPUExecutionProvider"};
    *names = const_cast<char**>(providers.data());
    *count = providers.size();
    return nullptr;
  };
  api.ReleaseAvailableProviders = [](char**, int) noexcept -> OrtStatus* { return nullptr; };
  api.CreateCUDAProviderOptions = [](OrtCUDAProviderOptionsV2** options) noexcept {
    return guarded([&] { *options = std::make_unique<OrtCUDAProviderOptionsV2>().release(); });
  };
  api.ReleaseCUDAProviderOptions = [](OrtCUDAProviderOptionsV2* options) noexcept {
    delete options;
  };
  api.UpdateCUDAProviderOptions = [](OrtCUDAProviderOptionsV2* options, const char* const* keys,
                                     const char* const* values, std::size_t count) noexcept {
    return guarded([&] {
      const std::set<std::string> known = {"arena_extend_strategy",
                                           "cudnn_conv_algo_search",
                                           "cudnn_conv_use_max_workspace",
                                           "device_id",
                                           "do_copy_in_default_stream",
                                           "fuse_conv_bias",
                                           "gpu_mem_limit",
                                           "prefer_nhwc",
                                           "sdpa_kernel",
                                           "use_tf32"};
      for (std::size_t i = 0; i < count; ++i) {
        if (!known.contains(keys[i])) {
          throw Ort::Exception(std::string("Unknown provider option: ") + keys[i], ORT_FAIL);
        }
        options->values[keys[i]] = values[i];
      }
    });
  };
  api.UpdateCUDAProviderOptionsWithValue = [](OrtCUDAProviderOptionsV2* options, const char*,
                                              void* stream) noexcept {
    return guarded([&] { options->stream = stream; });
  };
  api.SessionOptionsAppendExecutionProvider_CUDA_V2 =
      [](OrtSessionOptions* options, const OrtCUDAProviderOptionsV2* provider) noexcept {
        return guarded([&] {
          cuda_options[options] = {*provider};
          Ort::ThrowOnError(real().SetIntraOpNumThreads(options, 1));
        });
      };
  api.AddInitializer = [](OrtSessionOptions* options, const char* name,
                          const OrtValue* value) noexcept {
    return guarded([&] {
      CudaOptions& added = cuda_options.at(options);
      added.shared_weights.push_back(
          std::make_shared<Ort::Value>(device_tensor(value, added.gpu()).host_view()));
      Ort::ThrowOnError(real().AddInitializer(options, name, *added.shared_weights.back()));
    });
  };
  api.ReleaseSessionOptions = [](OrtSessionOptions* options) noexcept {
    const auto guard = lock();
    cuda_options.erase(options);
    real().ReleaseSessionOptions(options);
  };
}

void replace_custom_operators(OrtApi& api) {
  api.CustomOpDomain_Add = [](OrtCustomOpDomain* domain, const OrtCustomOp* op) noexcept {
    const auto guard = lock();
    if (const char* const provider = op->GetExecutionProviderType(op);
        provider != nullptr && std::strcmp(provider, provider_name) == 0) {
      cuda_domains.insert(domain);
    }
    return real().CustomOpDomain_Add(domain, op);
  };
  api.ReleaseCustomOpDomain = [](OrtCustomOpDomain* domain) noexcept {
    const auto guard = lock();
    cuda_domains.erase(domain);
    real().ReleaseCustomOpDomain(domain);
  };
  api.AddCustomOpDomain = [](OrtSessionOptions* options, OrtCustomOpDomain* domain) noexcept {
    return guarded([&] {
      cuda_domains.contains(domain) && add_cpu_operators != nullptr
          ? add_cpu_operators(options)
          : Ort::ThrowOnError(real().AddCustomOpDomain(options, domain));
    });
  };
}

void replace_sessions(OrtApi& api) {
  api.CreateSession = [](const OrtEnv* environment, const char* file,
                         const OrtSessionOptions* options, OrtSession** session) noexcept {
    return adopt(real().CreateSession(environment, file, options, session), options, session);
  };
  api.CreateSessionFromArray = [](const OrtEnv* environment, const void* bytes, std::size_t size,
                                  const OrtSessionOptions* options, OrtSession** session) noexcept {
    return adopt(real().CreateSessionFromArray(environment, bytes, size, options, session), options,
                 session);
  };
  api.ReleaseSession = [](OrtSession* session) noexcept {
    real().ReleaseStatus(guarded([&] {
      const auto cuda = cuda_sessions.extract(session);
      real().ReleaseSession(session);
      if (cuda) {
        synchronize_device();
      }
    }));
  };
  api.Session_GetEpGraphAssignmentInfo = [](const OrtSession* session,
                                            const OrtEpAssignedSubgraph* const** parts,
                                            std::size_t* count) noexcept {
    placing_on_cuda = is_cuda_session(session);
    return real().Session_GetEpGraphAssignmentInfo(session, parts, count);
  };
  api.EpAssignedSubgraph_GetEpName = [](const OrtEpAssignedSubgraph* part,
                                        const char** name) noexcept {
    return guarded([&] {
      // The real CUDA provider has no kernel for Hardmax.
      const bool supported = std::ranges::none_of(
          Ort::ConstEpAssignedSubgraph(part).GetNodes(),
          [](const Ort::ConstEpAssignedNode& node) { return node.GetOperatorType() == "Hardmax"; });
      Ort::ThrowOnError(real().EpAssignedSubgraph_GetEpName(part, name));
      *name = placing_on_cuda && supported ? provider_name : *name;
    });
  };
  api.SessionGetMemoryInfoForInputs = [](const OrtSession* session, const OrtMemoryInfo** places,
                                         std::size_t count) noexcept -> OrtStatus* {
    if (!is_cuda_session(session)) {
      return real().SessionGetMemoryInfoForInputs(session, places, count);
    }
    return guarded([&] { std::fill_n(places, count, device_memory_info()); });
  };
  api.Run = [](OrtSession* session, const OrtRunOptions* options, const char* const* from,
               const OrtValue* const* inputs, std::size_t input_count, const char* const* to,
               std::size_t output_count, OrtValue** outputs) noexcept {
    if (!is_cuda_session(session)) {
      return real().Run(session, options, from, inputs, input_count, to, output_count, outputs);
    }
    return guarded([&] {
      Run run;
      for (std::size_t i = 0; i < input_count; ++i) {
        run.inputs.emplace_back(from[i], inputs[i]);
      }
      for (std::size_t i = 0; i < output_count; ++i) {
        run.outputs.push_back({to[i], outputs[i]});
      }
      execute(session, options, run);
      for (std::size_t i = 0; i < output_count; ++i) {
        outputs[i] = outputs[i] != nullptr ? outputs[i] : run.outputs[i].result.release();
      }
    });
  };
}

Run& run_of(const OrtIoBinding* binding) {
  return *reinterpret_cast<Run*>(const_cast<OrtIoBinding*>(binding));
}

/// shapelane uses bindings only for outputs on a device, so only CUDA sessions support them here.
void replace_bindings(OrtApi& api) {
  api.CreateIoBinding = [](OrtSession*, OrtIoBinding** binding) noexcept {
    return guarded(
        [&] { *binding = reinterpret_cast<OrtIoBinding*>(std::make_unique<Run>().release()); });
  };
  api.ReleaseIoBinding = [](OrtIoBinding* binding) noexcept {
    const auto guard = lock();
    delete reinterpret_cast<Run*>(binding);
  };
  api.BindInput = [](OrtIoBinding* binding, const char* name, const OrtValue* value) noexcept {
    return guarded([&] { run_of(binding).inputs.emplace_back(name, value); });
  };
  api.BindOutput = [](OrtIoBinding* binding, const char* name, const OrtValue* value) noexcept {
    return guarded([&] { run_of(binding).outputs.push_back({name, value}); });
  };
  api.BindOutputToDevice = [](OrtIoBinding* binding, const char* name,
                              const OrtMemoryInfo* place) noexcept {
    return guarded([&] {
      const bool on_device =
          Ort::ConstMemoryInfo(place).GetDeviceType() == OrtMemoryInfoDeviceType_GPU;
      run_of(binding).outputs.push_back({name, nullptr, on_device});
    });
  };
  api.RunWithBinding = [](OrtSession* session, const OrtRunOptions* options,
                          const OrtIoBinding* binding) noexcept {
    return guarded([&] {
      Run& run = run_of(binding);
      const auto is_on_host = [](const auto& input) { return !is_on_device(input.second); };
      if (!cuda_sessions.at(session).options.provider.stream &&
          std::ranges::any_of(run.inputs, is_on_host)) {
        violation(Status::invalid_value,
                  "a host input was bound, and its copy may be on another stream than the run");
      }
      execute(session, options, run);
    });
  };
  api.GetBoundOutputValues = [](const OrtIoBinding* binding, OrtAllocator* allocator,
                                OrtValue*** values, std::size_t* count) noexcept {
    return guarded([&] {
      std::vector<Run::Output>& outputs = run_of(binding).outputs;
      *count = outputs.size();
      *values = static_cast<OrtValue**>(allocator->Alloc(allocator, *count * sizeof(void*)));
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        if (const Ort::ConstValue given(outputs[i].given); outputs[i].given != nullptr) {
          outputs[i].result =
              tensor_like(given, given.GetTensorMemoryInfo(), given.GetTensorRawData());
        }
        (*values)[i] = outputs[i].result.release();
        arena_blocks[(*values)[i]] = std::move(outputs[i].memory);
      }
    });
  };
  api.ReleaseValue = [](OrtValue* value) noexcept {
    const auto guard = lock();
    arena_blocks.erase(value);
    real().ReleaseValue(value);
  };
}

const OrtApi* wrapped_api(std::uint32_t /*version*/) noexcept {
  static const OrtApi wrapped = [] {
    OrtApi api = real();
    replace_options(api);
    replace_custom_operators(api);
    replace_sessions(api);
    replace_bindings(api);
    return api;
  }();
  return &wrapped;
}

}  // namespace

void replace_cuda_operators(void (*add_to)(OrtSessionOptions*)) { add_cpu_operators = add_to; }

std::filesystem::path wrap_onnx_runtime(const std::filesystem::path& library) {
  void* const handle = dlopen(library.c_str(), RTLD_NOW);
  if (handle == nullptr) {
    throw std::runtime_error(dlerror());
  }
  real_base = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(handle, "OrtGetApiBase"))();
  Ort::InitApi(real_base->GetApi(ORT_API_VERSION));
  Dl_info self{};
  dladdr(&real_base, &self);
  return self.dli_fname;
}

}  // namespace fake_cuda

FAKE_CUDA_API const OrtApiBase* OrtGetApiBase() noexcept {
  static const OrtApiBase base{fake_cuda::wrapped_api, fake_cuda::real_base->GetVersionString};
  return &base;
}
