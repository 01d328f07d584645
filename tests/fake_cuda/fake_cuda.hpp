// What tests can set and observe in the fake CUDA library.
//
// The library replaces the two things beneath shapelane's CUDA provider. driver.cpp is the CUDA
// driver, and execution_provider.cpp is ONNX Runtime's CUDA execution provider, which computes on
// the real CPU provider. Both use the simulated GPUs in gpu.hpp.

#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#define FAKE_CUDA_API __attribute__((visibility("default")))

struct OrtSessionOptions;

namespace fake_cuda {

/// The device memory that loading one ONNX Runtime session takes.
constexpr std::size_t session_bytes = std::size_t{1} << 20U;

/// Makes the fake GPUs and their kernels misbehave in ways that real ones do. Change it only while
/// no request is running.
struct Behavior {
  /// What a model's kernels do that a CUDA graph cannot replay.
  enum class Kernels { replayable, bake_in_inputs, copy_from_host, copy_to_host };

  int compute_capability_major = 9;
  Kernels kernels{};
  /// Whether the kernels free a buffer that they share when a run is larger than all earlier runs.
  bool grows_buffers{};
  /// Allocations fail once the GPUs together would hold more than this.
  std::size_t device_memory = std::size_t{4} << 30U;
  /// The next this many calls of `cuGraphInstantiate` run out of memory.
  int failing_instantiations{};
  /// This GPU has had a fatal error, which its runs, launches and memory queries all return.
  std::optional<int> failed_gpu;
  /// `cuStreamSynchronize` calls this first, if it is set.
  std::function<void()> on_synchronize;
  /// How long `cuStreamSynchronize` blocks. A delay makes concurrent requests overlap.
  std::chrono::milliseconds latency{};
};

/// What happened to one ONNX Runtime session on the fake execution provider.
struct SessionRecord {
  std::map<std::string, std::string> options;
  std::size_t shared_weights{};  ///< The initializers that it was given in device memory.
  std::size_t captures{};        ///< Its runs that were recorded into a graph.
  std::size_t plain_runs{};      ///< Its other runs. Graph launches are not counted.
};

/// What the fake GPUs hold now, and what they have done since the last `reset`.
struct Activity {
  std::size_t device_bytes{};
  std::size_t pinned_bytes{};
  std::size_t graphs{};   ///< The executable graphs that exist.
  std::size_t handles{};  ///< The streams, events, pools and graphs that exist.

  std::size_t launches{};
  /// The most captures that one thread has made. ONNX Runtime may keep a kernel for each.
  std::size_t most_captures_on_a_thread{};
  std::size_t copies{};           ///< Calls of `cuMemcpyAsync`.
  std::size_t pageable_copies{};  ///< The copies to or from host memory that is not pinned.
  std::size_t bytes_to_host{};    ///< The total size of the copies to host memory.
  std::vector<SessionRecord> sessions;
  /// Each call that broke one of CUDA's rules. A real GPU might crash, or give a wrong answer.
  std::vector<std::string> violations;
};

/// Loads the real ONNX Runtime from `library`, and returns the file of the library that wraps it.
FAKE_CUDA_API std::filesystem::path wrap_onnx_runtime(const std::filesystem::path& library);

/// The fake runs no CUDA kernel. So when a session is given custom operators for CUDA, it calls
/// `add_to`, which must add the same operators for the CPU.
FAKE_CUDA_API void replace_cuda_operators(void (*add_to)(OrtSessionOptions*));

FAKE_CUDA_API Behavior& behavior();
FAKE_CUDA_API Activity activity();
FAKE_CUDA_API bool is_pinned(const void* address);

/// Finishes all queued work, restores the default `Behavior`, and returns and clears the history.
FAKE_CUDA_API Activity reset();

}  // namespace fake_cuda
