#include "scheduler/batch_queue.hpp"

#include "scheduler/priority.hpp"

namespace shapelane {
namespace {

/// How many buckets on each side of the first request's bucket may join its batch.
constexpr int max_nearby_buckets = 16;

auto key_of(const Pending::Impl& request) {
  return std::pair(request.task->batch_key, request.task->bucket);
}

auto position_of(const Pending::Impl& request, auto& entries) {
  return std::ranges::lower_bound(entries, request.place, {},
                                  [](const auto& entry) { return entry.place; });
}

}  // namespace

/// Lets `edit` add or remove requests in a bucket that is not empty, and then updates `by_place_`.
template <class Edit>
void BatchQueue::edit_bucket(Buckets::iterator bucket, const Edit& edit) {
  auto entry = by_place_.extract(bucket->second.entries.front().place);
  edit(bucket->second);
  if (bucket->second.entries.empty()) {
    buckets_.erase(bucket);
  } else {
    entry.key() = bucket->second.entries.front().place;
    by_place_.insert(std::move(entry));
  }
}

// This searches every bucket, because a request that has left the queue may have no key any more.
bool BatchQueue::contains(const PendingPtr& request) const {
  return std::ranges::any_of(buckets_, [&](const auto& bucket) {
    const auto found = position_of(*request, bucket.second.entries);
    return found != bucket.second.entries.end() && found->request == request;
  });
}

void BatchQueue::push(const PendingPtr& request) {
  request->place = {rank_of(request->options.priority), arrivals_++};
  restore(request);
}

void BatchQueue::restore(const PendingPtr& request) {
  const auto key = key_of(*request);
  auto bucket = buckets_.find(key);
  if (bucket == buckets_.end()) {
    bucket =
        buckets_.try_emplace(Key(key.first, Sizes(key.second.begin(), key.second.end()))).first;
    by_place_.emplace(request->place, bucket);
  }
  std::deque<Entry>& entries = bucket->second.entries;
  Entry entry{request, request->place, request->task->rows, request->input_bytes};
  if (entries.empty() || entries.back().place < request->place) {
    entries.push_back(std::move(entry));
  } else {
    edit_bucket(bucket, [&](Bucket& /*same*/) {
      entries.insert(position_of(*request, entries), std::move(entry));
    });
  }
  bucket->second.rows += request->task->rows;
  bytes_ += request->input_bytes;
  size_.store(size() + 1, std::memory_order_relaxed);
}

void BatchQueue::remove(const PendingPtr& request) {
  edit_bucket(buckets_.find(key_of(*request)), [&](Bucket& bucket) {
    const auto entry = position_of(*request, bucket.entries);
    count_removal(bucket, *entry);
    bucket.entries.erase(entry);
  });
}

PendingPtr BatchQueue::last_refusable_after(std::uint64_t rank) const {
  PendingPtr last;
  QueuePlace bound = {rank, UINT64_MAX};
  for (const auto& [key, bucket] : buckets_) {
    for (auto each = bucket.entries.rbegin(); each != bucket.entries.rend() && bound < each->place;
         ++each) {
      if (each->request->options.refuse_when_full) {
        last = each->request;
        bound = last->place;
      }
    }
  }
  return last;
}

std::vector<PendingPtr> BatchQueue::pop_batch(const BatchHandler& costs) {
  const NextBatch next = plan_batch(costs);
  if (next.cost.capacity > 0) {
    return pop_to_capacity(next.buckets.front(), next.cost.capacity);
  }
  std::int64_t free_rows = next.rows;
  std::vector<PendingPtr> batch;
  const auto has_room_for = [&](const Entry& entry) {
    return batch.empty() || (free_rows > 0 && entry.rows <= free_rows);
  };
  for (const Buckets::iterator source : next.buckets) {
    edit_bucket(source, [&](Bucket& bucket) {
      while (!bucket.entries.empty() && has_room_for(bucket.entries.front())) {
        free_rows -= bucket.entries.front().rows;
        batch.push_back(pop_front(bucket));
      }
    });
  }
  return batch;
}

std::vector<PendingPtr> BatchQueue::pop_expired(Clock::time_point& next_deadline) {
  const Clock::time_point now = Clock::now();
  next_deadline = Clock::time_point::max();
  std::vector<PendingPtr> expired;
  for (const auto& [key, bucket] : buckets_) {
    for (const Entry& entry : bucket.entries) {
      const PendingPtr& request = entry.request;
      const Clock::time_point deadline =
          request->options.deadline.value_or(Clock::time_point::max());
      if (deadline <= now) {
        expired.push_back(request);
      } else {
        next_deadline = std::min(next_deadline, deadline);
      }
    }
  }
  for (const PendingPtr& request : expired) {
    remove(request);
  }
  return expired;
}

BatchQueue::NextBatch BatchQueue::plan_batch(const BatchHandler& costs) {
  const Buckets::iterator first = by_place_.begin()->second;
  const auto& [batch_key, sizes] = first->first;
  std::optional<BatchCost> cost = batch_key.empty() || size() == 1
                                      ? std::nullopt
                                      : costs.cost_of(first->second.first_task(), sizes);
  if (!cost || cost->capacity > 0) {
    return {.buckets = {first}, .cost = cost.value_or(BatchCost())};
  }
  const std::int64_t rows = std::min(first->second.rows, cost->max_rows);
  NextBatch next{{first}, sizes, std::move(*cost), rows};
  if (costs.can_join_buckets()) {
    add_nearby_buckets(next, costs);
  }
  // A device may accept only some batch sizes. If rounding up would waste more than a run costs,
  // round down instead, and leave the other requests waiting.
  const std::int64_t wasted_rows = next.cost.round_up(next.rows) - next.rows;
  if (const std::int64_t fewer = next.cost.round_down(next.rows);
      fewer > 0 && wasted_rows * next.cost.per_row > next.cost.per_run) {
    next.rows = fewer;
  }
  return next;
}

std::vector<PendingPtr> BatchQueue::pop_to_capacity(Buckets::iterator first,
                                                    std::int64_t capacity) {
  std::vector<PendingPtr> batch;
  for (auto source = first; source != buckets_.end();
       source = best_fit(batch.front()->task->batch_key, capacity, batch.front()->place.rank)) {
    capacity -= source->first.second.front();
    edit_bucket(source, [&](Bucket& bucket) { batch.push_back(pop_front(bucket)); });
  }
  return batch;
}

/// The largest of the buckets within `room` whose first request is the most urgent. No request is
/// more urgent than `top_rank`.
BatchQueue::Buckets::iterator BatchQueue::best_fit(std::string_view batch_key, std::int64_t room,
                                                   std::uint64_t top_rank) {
  const auto rank_in = [](Buckets::iterator each) {
    return each->second.entries.front().place.rank;
  };
  auto best = buckets_.end();
  auto each = buckets_.upper_bound(std::pair(batch_key, std::span<const std::int64_t>(&room, 1)));
  while (each != buckets_.begin() && (--each)->first.first == batch_key &&
         (best == buckets_.end() || rank_in(best) > top_rank)) {
    best = best == buckets_.end() || rank_in(each) < rank_in(best) ? each : best;
  }
  return best;
}

void BatchQueue::add_nearby_buckets(NextBatch& next, const BatchHandler& costs) {
  const Buckets::iterator first = next.buckets.front();
  const auto has_same_key = [&](Buckets::iterator other) {
    return other->first.first == first->first.first;
  };
  auto below = first;
  auto above = std::next(first);
  // The nearest buckets come first, because they need the least padding.
  for (int step = 0; step < max_nearby_buckets && next.rows < next.cost.max_rows; ++step) {
    if (below != buckets_.begin() && has_same_key(std::prev(below))) {
      add_if_cheaper(next, --below, costs);
    }
    if (above != buckets_.end() && has_same_key(above)) {
      add_if_cheaper(next, above++, costs);
    }
  }
}

/// Adds all of `other` to the batch, if one joint run costs no more than two separate runs.
void BatchQueue::add_if_cheaper(NextBatch& next, Buckets::iterator other,
                                const BatchHandler& costs) {
  const std::int64_t rows = next.rows + other->second.rows;
  if (rows > next.cost.max_rows) {
    return;
  }
  const Task& task = other->second.first_task();
  const Sizes& own_sizes = other->first.second;
  Sizes joint_sizes = next.sizes;
  std::ranges::transform(joint_sizes, own_sizes, joint_sizes.begin(), std::ranges::max);
  const std::optional<BatchCost> own = costs.cost_of(task, own_sizes);
  std::optional<BatchCost> joint = joint_sizes == next.sizes  ? next.cost
                                   : joint_sizes == own_sizes ? own
                                                              : costs.cost_of(task, joint_sizes);
  if (!own || !joint || rows > joint->max_rows) {
    return;
  }
  const std::int64_t separate_cost =
      next.rows * next.cost.per_row + other->second.rows * own->per_row + joint->per_run;
  if (rows * joint->per_row <= separate_cost) {
    next.buckets.push_back(other);
    next.sizes = std::move(joint_sizes);
    next.cost = std::move(*joint);
    next.rows = rows;
  }
}

PendingPtr BatchQueue::pop_front(Bucket& bucket) {
  count_removal(bucket, bucket.entries.front());
  PendingPtr request = std::move(bucket.entries.front().request);
  bucket.entries.pop_front();
  return request;
}

void BatchQueue::count_removal(Bucket& bucket, const Entry& entry) {
  bucket.rows -= entry.rows;
  bytes_ -= entry.bytes;
  size_.store(size() - 1, std::memory_order_relaxed);
}

}  // namespace shapelane
