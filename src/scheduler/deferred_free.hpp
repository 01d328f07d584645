#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <span>
#include <vector>

#include "scheduler/pending.hpp"

namespace shapelane {

/// Owns a finished request that no caller refers to any more, so that another thread can free its
/// heap blocks later by destroying this object. The request no longer holds any tensor data or
/// callback, so the delay is harmless.
class DeferredFree {
 public:
  DeferredFree() = default;
  /// `request` must be the only owner of a request whose callbacks have run. Its outputs are
  /// released at once.
  explicit DeferredFree(PendingPtr request);

  /// Starts to load the blocks into this core's cache. A worker on another core wrote to them last,
  /// and freeing them would otherwise wait for one cache miss after another.
  void prefetch() const;

  /// Frees the request except for the map of its inputs, whose tensors are empty, and returns that.
  Tensors free_all_but_inputs() &&;

 private:
  PendingPtr request_;
  /// The request, its task, and the map nodes of its first inputs.
  std::array<std::span<const std::byte>, 6> blocks_{};
};

/// Hands ended requests' heap blocks back to the submitting threads, which free one `DeferredFree`
/// for each new request. Not thread-safe.
///
/// When a worker frees a block, glibc takes the arena lock of the thread that allocated the block,
/// and the contention stops that thread from keeping a GPU busy. Freeing one request for each new
/// one keeps the blocks in the submitting thread's malloc cache, which needs no lock. The list
/// never has more entries than the peak number of requests in flight.
class DeferredFreeList {
 public:
  void push(std::vector<DeferredFree> batch);

  /// Returns an empty `DeferredFree` if the list is empty. It also prefetches the next entry.
  DeferredFree pop();

  /// Moves the next `count` entries, or all if there are fewer, into a list of their own.
  DeferredFreeList take(std::size_t count);

 private:
  DeferredFree remove_next();

  /// No vector is empty. The oldest is emptied first.
  std::deque<std::vector<DeferredFree>> batches_;
};

}  // namespace shapelane
