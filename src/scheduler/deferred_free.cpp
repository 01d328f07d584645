#include "scheduler/deferred_free.hpp"

#include <utility>

namespace shapelane {
namespace {

constexpr std::size_t cache_line_bytes = 64;

/// The bytes of an object, and the two words before it, where its allocator or its container keeps
/// a size, a count or links. They are only prefetched, and never read.
std::span<const std::byte> block_at(const void* object, std::size_t bytes) {
  constexpr std::size_t header = 2 * sizeof(void*);
  return {static_cast<const std::byte*>(object) - header, header + bytes};
}

}  // namespace

DeferredFree::DeferredFree(PendingPtr request) : request_(std::move(request)) {
  request_->release_result();
  auto block = blocks_.begin();
  *block++ = block_at(request_.get(), sizeof(Pending::Impl));
  if (request_->task) {
    *block++ = block_at(request_->task.get(), request_->task->object_bytes());
  }
  for (auto input = request_->inputs.begin();
       input != request_->inputs.end() && block != blocks_.end(); ++input) {
    *block++ = block_at(&*input, sizeof *input);
  }
}

void DeferredFree::prefetch() const {
#ifdef __GNUC__
  for (const std::span<const std::byte> block : blocks_) {
    for (std::size_t offset = 0; offset < block.size(); offset += cache_line_bytes) {
      __builtin_prefetch(&block[offset], 1);
    }
    if (!block.empty()) {
      __builtin_prefetch(&block.back(), 1);
    }
  }
#endif
}

Tensors DeferredFree::free_all_but_inputs() && {
  const PendingPtr request = std::move(request_);
  return request ? std::move(request->inputs) : Tensors();
}

void DeferredFreeList::push(std::vector<DeferredFree> batch) {
  if (!batch.empty()) {
    batches_.push_back(std::move(batch));
  }
}

DeferredFree DeferredFreeList::pop() {
  if (batches_.empty()) {
    return {};
  }
  DeferredFree blocks = remove_next();
  if (!batches_.empty()) {
    batches_.front().back().prefetch();
  }
  return blocks;
}

DeferredFreeList DeferredFreeList::take(std::size_t count) {
  std::vector<DeferredFree> entries;
  entries.reserve(batches_.empty() ? 0 : count);
  while (entries.size() < count && !batches_.empty()) {
    entries.push_back(remove_next());
  }
  DeferredFreeList taken;
  taken.push(std::move(entries));
  return taken;
}

DeferredFree DeferredFreeList::remove_next() {
  DeferredFree blocks = std::move(batches_.front().back());
  batches_.front().pop_back();
  if (batches_.front().empty()) {
    batches_.pop_front();
  }
  return blocks;
}

}  // namespace shapelane
