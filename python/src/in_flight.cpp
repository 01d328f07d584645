#include "in_flight.hpp"

namespace shapelane::python {

void InFlight::track(std::span<const Pending> requests) {
  if (requests.empty()) {
    return;
  }
  std::unique_lock lock(mutex_);
  const auto group = groups_.emplace(groups_.end(), requests);
  lock.unlock();
  for (const Pending& pending : requests) {
    pending.on_done([this, group](const Pending& /*ended*/) {
      if (--group->left > 0) {
        return;
      }
      const std::lock_guard held(mutex_);
      groups_.erase(group);
      if (groups_.empty()) {
        has_drained_.notify_all();
      }
    });
  }
}

bool InFlight::wait_for(Seconds time) {
  std::unique_lock lock(mutex_);
  const auto is_empty = [&] { return groups_.empty(); };
  return time.count() > 0 ? has_drained_.wait_for(lock, time, is_empty) : is_empty();
}

std::vector<Pending> InFlight::snapshot() {
  const std::lock_guard lock(mutex_);
  std::vector<Pending> all;
  for (const Group& group : groups_) {
    all.insert(all.end(), group.requests.begin(), group.requests.end());
  }
  return all;
}

}  // namespace shapelane::python
