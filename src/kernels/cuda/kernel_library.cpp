#include "kernels/cuda/kernel_library.hpp"

#include <vector>

#include "base/files.hpp"
#include "base/os.hpp"
#include "base/text.hpp"
#include "kernels/cuda/launch_driver.hpp"

namespace shapelane::kernels {
namespace {

constexpr int max_dynamic_shared_bytes = 8;  // CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
constexpr int static_shared_bytes = 1;       // CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES
constexpr int cluster_dimension = 4;         // CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
constexpr int dependent_launch = 6;  // CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
constexpr const char* cubin_file = "kernel.cubin";

}  // namespace

KernelLibrary::KernelLibrary(const cuda::Gpu& gpu, std::optional<cache::Store> cache,
                             Diagnostics& diagnostics)
    : gpu_(gpu),
      capability_(cuda::compute_capability(gpu.index())),
      cache_(std::move(cache)),
      diagnostics_(diagnostics) {}

void KernelLibrary::launch(const Launch& launch, void* stream,
                           std::initializer_list<const void*> arguments) const {
  const auto as_unsigned = [](int size) { return static_cast<unsigned>(size); };
  std::vector<LaunchDriver::Attribute> attributes;
  if (launch.cluster_size > 1) {
    attributes.push_back({cluster_dimension, {as_unsigned(launch.cluster_size), 1, 1}});
  }
  if (launch.starts_early && capability_ >= 90) {
    attributes.push_back({dependent_launch, {1}});
  }
  const LaunchDriver::Config config{{as_unsigned(launch.blocks), as_unsigned(launch.block_rows), 1},
                                    {as_unsigned(launch.threads), 1, 1},
                                    as_unsigned(launch.shared_bytes),
                                    stream,
                                    attributes.data(),
                                    static_cast<unsigned>(attributes.size())};
  // Each thread must wait on a copy of its own.
  const std::shared_future<Function> function = find(launch.kernel);
  launch_driver().launch(&config, function.get().handle, arguments.begin(), nullptr);
}

const std::shared_future<KernelLibrary::Function>& KernelLibrary::find(
    const KernelName& kernel) const {
  const std::lock_guard lock(mutex_);
  std::shared_future<Function>& function = functions_[kernel.expression];
  if (!function.valid()) {
    function = std::async(std::launch::async, [this, kernel] { return load(kernel); });
  }
  return function;
}

KernelLibrary::Function KernelLibrary::load(const KernelName& kernel) const {
  const CompiledKernel compiled = compile_or_reuse(kernel);
  const LaunchDriver& driver = launch_driver();
  const cuda::Gpu::Current current(gpu_);
  void* module = nullptr;
  driver.load_module(&module, compiled.cubin.data());
  Function function{gpu_.own(module, driver.unload_module.unchecked)};
  driver.find_function(&function.handle, module, compiled.symbol.c_str());
  int taken = 0;
  driver.function_attribute(&taken, static_shared_bytes, function.handle);
  driver.set_function_attribute(function.handle, max_dynamic_shared_bytes,
                                cuda::shared_bytes_per_block(gpu_.index()) - taken);
  return function;
}

CompiledKernel KernelLibrary::compile_or_reuse(const KernelName& kernel) const {
  const cache::Key key = {{"holds", "kernel"},
                          {"provider", "cuda"},
                          {"device", fmt::format("sm_{}", capability_)},
                          {"shapes", kernel.expression},
                          {"sources", kernel_sources_digest()}};
  try {
    if (const std::optional<cache::Entry> entry = cache_ ? cache_->find(key) : std::nullopt) {
      return {entry->text,
              std::string(os::MappedFile(entry->folder / cubin_file, ErrorCode::failed).bytes())};
    }
  } catch (const Error&) {
    // Another process has just evicted the entry.
  }
  CompiledKernel compiled = compile_kernel(kernel, capability_);
  try {
    if (cache_) {
      const TemporaryFolder staging = cache_->make_staging_folder();
      write_atomically(staging.path() / cubin_file, compiled.cubin);
      cache_->commit(staging, key, "", compiled.symbol);
    }
  } catch (const std::exception&) {
    diagnostics_.warn(
        fmt::format("the float16 kernels will be compiled again at the next start, "
                    "because the cache in {} cannot be written",
                    quote_path(cache_->folder())));
  }
  return compiled;
}

}  // namespace shapelane::kernels
