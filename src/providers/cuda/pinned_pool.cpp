#include "providers/cuda/pinned_pool.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>
#include <vector>

#include "tensor/elements.hpp"

namespace shapelane::cuda {
namespace {

constexpr std::size_t min_block_bytes = std::size_t{64} << 10U;
constexpr std::size_t max_view_bytes = std::size_t{512} << 20U;
constexpr std::size_t max_pool_bytes = 2 * max_view_bytes;

}  // namespace

struct PinnedPool::State {
  Gpu gpu;
  std::mutex mutex{};
  std::multimap<std::size_t, Handle> idle{};
  std::map<std::uintptr_t, std::size_t> in_use{};
  std::size_t in_use_bytes{};
  std::size_t idle_bytes{};
  bool open{true};

  /// Keeps the block for reuse. If the pool is full or destroyed, this returns the block instead,
  /// so that it is freed outside the lock.
  Handle release(Handle block, std::size_t size) {
    const std::lock_guard lock(mutex);
    in_use.erase(reinterpret_cast<std::uintptr_t>(block.get()));
    in_use_bytes -= size;
    if (!open || in_use_bytes + idle_bytes + size > max_pool_bytes) {
      return block;
    }
    idle.emplace(size, std::move(block));
    idle_bytes += size;
    return nullptr;
  }
};

PinnedPool::PinnedPool(const Gpu& gpu) : state_(new State{gpu}) {}

PinnedPool::~PinnedPool() {
  const std::lock_guard lock(state_->mutex);
  state_->open = false;
  state_->idle.clear();
}

Handle PinnedPool::acquire(std::size_t bytes) const {
  const std::size_t size = std::bit_ceil(std::max(bytes, min_block_bytes));
  Handle block;
  std::unique_lock lock(state_->mutex);
  if (const auto found = state_->idle.find(size); found != state_->idle.end()) {
    block = std::move(state_->idle.extract(found).mapped());
    state_->idle_bytes -= size;
  } else {
    lock.unlock();
    const Gpu::Current current(state_->gpu);
    block = state_->gpu.allocate_pinned(size);
    lock.lock();
  }
  void* const address = block.get();
  state_->in_use.emplace(reinterpret_cast<std::uintptr_t>(address), size);
  state_->in_use_bytes += size;
  lock.unlock();
  return {address, [state = state_, block = std::move(block), size](void* /*address*/) mutable {
            state->release(std::move(block), size);
          }};
}

Tensor PinnedPool::allocate(DataType type, Shape shape) const {
  const Handle block = acquire(byte_count(type, element_count(shape)));
  return Tensor::borrow(type, std::move(shape), block.get(), {}, block);
}

void PinnedPool::reserve(std::size_t bytes, std::size_t count) const {
  std::vector<Handle> blocks;
  while (blocks.size() < count && allows_output_views()) {
    blocks.push_back(acquire(bytes));
  }
}

bool PinnedPool::contains(const void* address) const {
  const auto place = reinterpret_cast<std::uintptr_t>(address);
  const std::lock_guard lock(state_->mutex);
  const auto after = state_->in_use.upper_bound(place);
  return after != state_->in_use.begin() &&
         place < std::prev(after)->first + std::prev(after)->second;
}

bool PinnedPool::allows_output_views() const {
  const std::lock_guard lock(state_->mutex);
  return state_->in_use_bytes <= max_view_bytes;
}

}  // namespace shapelane::cuda
