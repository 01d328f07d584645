#pragma once

#include <algorithm>
#include <atomic>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "scheduler/pending.hpp"

namespace shapelane {

/// The scheduler's waiting requests, grouped by batch key and bucket. A *batch key* is a string
/// that is equal for requests that may share a batch. A *bucket* is the set of sizes, such as a
/// sequence length, that a request is padded to. The queue decides which requests form the next
/// batch, from their priority, their age and the cost of padding them. Only `size` is thread-safe.
class BatchQueue {
 public:
  using Clock = std::chrono::steady_clock;

  std::size_t size() const { return size_.load(std::memory_order_relaxed); }
  /// The total size of the waiting requests' inputs.
  std::size_t bytes() const { return bytes_; }

  bool contains(const PendingPtr& request) const;

  /// Queues a request behind all those that are at least as urgent.
  void push(const PendingPtr& request);
  /// Puts a removed request back in its old place.
  void restore(const PendingPtr& request);
  /// The request must be in the queue.
  void remove(const PendingPtr& request);

  /// The last request in the queue that has set `refuse_when_full` and is less urgent than `rank`,
  /// or null if there is none. A rank is `rank_of(priority)`, and a lower rank is more urgent.
  PendingPtr last_refusable_after(std::uint64_t rank) const;

  /// Removes and returns the next batch; the queue must not be empty. The batch always holds the
  /// oldest of the most urgent requests, so that no bucket starves. It is filled from that
  /// request's bucket, and then, if `costs.can_join_buckets()`, from nearby buckets whose extra
  /// padding costs less than a run of their own.
  ///
  /// With sequence packing, `costs` may give the batch a fixed capacity in tokens. The batch is
  /// then filled with the most urgent requests that fit, the largest first.
  std::vector<PendingPtr> pop_batch(const BatchHandler& costs);

  /// Removes and returns the requests whose deadline has passed. Sets `next_deadline` to the
  /// earliest deadline that is left, or to `time_point::max()` if there is none.
  std::vector<PendingPtr> pop_expired(Clock::time_point& next_deadline);

 private:
  /// A batch key and a bucket's sizes.
  using Key = std::pair<std::string, Sizes>;

  /// Orders keys, and lets a task's views be looked up without copying them.
  struct KeyOrder {
    using is_transparent = void;
    template <class A, class B>
    bool operator()(const A& a, const B& b) const {
      const int order = std::string_view(a.first).compare(b.first);
      return order != 0 ? order < 0 : std::ranges::lexicographical_compare(a.second, b.second);
    }
  };

  /// A waiting request, with copies of the fields that forming a batch needs. Reading them from
  /// each request would be a cache miss, during which the scheduler's lock is held.
  struct Entry {
    PendingPtr request;
    QueuePlace place;
    std::int64_t rows;  ///< `Task::rows`: what the request adds to the batch size.
    std::size_t bytes;
  };

  /// The requests that have one key, by priority and then by age.
  struct Bucket {
    const Task& first_task() const { return *entries.front().request->task; }

    std::deque<Entry> entries;
    std::int64_t rows{};
  };

  using Buckets = std::map<Key, Bucket, KeyOrder>;

  /// The buckets that the next batch is drawn from, and that batch's extents.
  struct NextBatch {
    std::vector<Buckets::iterator> buckets;
    Sizes sizes{};
    BatchCost cost{};
    std::int64_t rows{};
  };

  NextBatch plan_batch(const BatchHandler& costs);
  std::vector<PendingPtr> pop_to_capacity(Buckets::iterator first, std::int64_t capacity);
  Buckets::iterator best_fit(std::string_view batch_key, std::int64_t room, std::uint64_t top_rank);
  void add_nearby_buckets(NextBatch& next, const BatchHandler& costs);
  static void add_if_cheaper(NextBatch& next, Buckets::iterator other, const BatchHandler& costs);
  template <class Edit>
  void edit_bucket(Buckets::iterator bucket, const Edit& edit);
  PendingPtr pop_front(Bucket& bucket);
  void count_removal(Bucket& bucket, const Entry& entry);

  Buckets buckets_;
  /// Every bucket, by the place of its first request.
  std::map<QueuePlace, Buckets::iterator> by_place_;
  std::uint64_t arrivals_{};
  std::atomic<std::size_t> size_{};  ///< It has one writer, so plain loads and stores suffice.
  std::size_t bytes_{};
};

}  // namespace shapelane
