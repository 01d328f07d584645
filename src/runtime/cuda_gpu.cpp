#include "runtime/cuda_gpu.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace shapelane::cuda {
namespace {

constexpr int multiprocessors = 16;   // CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
constexpr int capability_major = 75;  // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
constexpr int capability_minor = 76;  // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
constexpr int max_shared_bytes = 97;  // CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
constexpr unsigned non_blocking_stream = 1;   // CU_STREAM_NON_BLOCKING
constexpr unsigned event_without_timing = 2;  // CU_EVENT_DISABLE_TIMING
constexpr unsigned pinned_for_every_gpu = 1;  // CU_MEMHOSTALLOC_PORTABLE
constexpr int pool_release_threshold = 4;     // CU_MEMPOOL_ATTR_RELEASE_THRESHOLD

/// Has the layout of CUmemPoolProps.
struct PoolProperties {
  int allocation_type = 1;  // CU_MEM_ALLOCATION_TYPE_PINNED
  int handle_types = 0;
  int location_type = 1;  // CU_MEM_LOCATION_TYPE_DEVICE
  int location_id = 0;
  std::array<std::uint64_t, 9> unused{};
};

int device_of(int index) {
  int device = 0;
  driver().device(&device, index);
  return device;
}

int attribute(int index, int which) {
  int value = 0;
  driver().device_attribute(&value, which, device_of(index));
  return value;
}

}  // namespace

int gpu_count() {
  int count = 0;
  driver().device_count(&count);
  return count;
}

std::string describe_gpu(int index) {
  std::array<char, 256> name{};
  driver().device_name(name.data(), static_cast<int>(name.size()), device_of(index));
  std::size_t bytes = 0;
  driver().device_memory(&bytes, device_of(index));
  return fmt::format("{} (compute capability {}.{}, {} MiB)", name.data(),
                     attribute(index, capability_major), attribute(index, capability_minor),
                     bytes >> 20U);
}

int compute_capability(int index) {
  return attribute(index, capability_major) * 10 + attribute(index, capability_minor);
}

bool has_tf32(int index) { return attribute(index, capability_major) >= 8; }

int multiprocessor_count(int index) { return attribute(index, multiprocessors); }

int shared_bytes_per_block(int index) { return attribute(index, max_shared_bytes); }

Gpu::Current::Current(const Gpu& gpu) { driver().push_context(gpu.context_); }

Gpu::Current::~Current() { driver().pop_context.unchecked(nullptr); }

// The context is never released, because the CUDA runtime also keeps it until the process exits.
Gpu::Gpu(int index) : index_(index) { driver().retain_context(&context_, device_of(index)); }

Handle Gpu::create_stream() const {
  void* stream = nullptr;
  driver().create_stream(&stream, non_blocking_stream);
  return own(stream, driver().destroy_stream.unchecked);
}

Handle Gpu::create_event() const {
  void* event = nullptr;
  driver().create_event(&event, event_without_timing);
  return own(event, driver().destroy_event.unchecked);
}

Handle Gpu::allocate(std::size_t bytes) const {
  void* memory = nullptr;
  driver().allocate(&memory, std::max<std::size_t>(bytes, 1));
  return own(memory, driver().free.unchecked);
}

Handle Gpu::allocate_pinned(std::size_t bytes) const {
  void* memory = nullptr;
  driver().allocate_pinned(&memory, std::max<std::size_t>(bytes, 1), pinned_for_every_gpu);
  return own(memory, driver().free_pinned.unchecked);
}

Handle Gpu::create_pool() const {
  const PoolProperties properties{.location_id = index_};
  void* pool = nullptr;
  driver().create_pool(&pool, &properties);
  Handle owner = own(pool, driver().destroy_pool.unchecked);
  std::uint64_t kept = std::uint64_t{256} << 20U;
  driver().set_pool_attribute(pool, pool_release_threshold, &kept);
  return owner;
}

}  // namespace shapelane::cuda
