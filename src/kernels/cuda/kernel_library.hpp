#pragma once

#include <future>
#include <initializer_list>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "base/diagnostics.hpp"
#include "cache/store.hpp"
#include "kernels/cuda/compiler.hpp"
#include "runtime/cuda_gpu.hpp"

namespace shapelane::kernels {

/// A kernel and its launch configuration.
struct Launch {
  KernelName kernel;
  int blocks;
  int threads;
  int shared_bytes{};
  int block_rows{1};    ///< The grid's second axis.
  int cluster_size{1};  ///< Above 1 only on Hopper.
  /// Lets the kernel start before the previous kernel has ended (programmatic dependent launch,
  /// from compute capability 9.0). That hides the launch's latency, but the waiting blocks occupy
  /// multiprocessors that other CUDA streams could use.
  bool starts_early{};
};

/// Compiles, loads and launches CUDA kernels on one GPU. NVRTC compiles a kernel when it is first
/// needed, and the machine code is kept in the on-disk cache, if there is one. Thread-safe.
class KernelLibrary {
 public:
  /// `diagnostics` must outlive the library.
  KernelLibrary(const cuda::Gpu& gpu, std::optional<cache::Store> cache, Diagnostics& diagnostics);

  /// The GPU's compute capability, such as 90 for 9.0.
  int capability() const { return capability_; }

  /// Starts to compile and load a kernel in the background, unless that has already started.
  void prepare(const KernelName& kernel) const { find(kernel); }

  /// Waits until the kernel is loaded, and queues it on the CUDA stream `stream`. `arguments` has a
  /// pointer to each of the kernel's parameters, whose values are copied.
  void launch(const Launch& launch, void* stream,
              std::initializer_list<const void*> arguments) const;

 private:
  /// A kernel on the GPU.
  struct Function {
    cuda::Handle module;
    void* handle{};
  };

  const std::shared_future<Function>& find(const KernelName& kernel) const;
  Function load(const KernelName& kernel) const;
  CompiledKernel compile_or_reuse(const KernelName& kernel) const;

  cuda::Gpu gpu_;
  int capability_;
  std::optional<cache::Store> cache_;
  Diagnostics& diagnostics_;
  mutable std::mutex mutex_;
  /// Keyed by `KernelName::expression`. This member comes last, because its destructor waits for
  /// the loading threads, which use the other members.
  mutable std::map<std::string, std::shared_future<Function>> functions_;
};

}  // namespace shapelane::kernels
