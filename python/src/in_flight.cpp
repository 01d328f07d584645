#include "in_flight.hpp"

#include <algorithm>

namespace shapelane::python {

std::vector<Pending> InFlight::Group::unfinished() {
  const std::lock_guard lock(mutex_);
  std::vector<Pending> all;
  for (const std::optional<Pending>& request : requests_) {
    if (request) {
      all.push_back(*request);
    }
  }
  return all;
}

void InFlight::Group::end(std::size_t index, const Pending& ended) {
  if (receive_) {
    receive_(index, ended);
  }
  std::unique_lock lock(mutex_);
  requests_[index].reset();
  if (--left_ == 0) {
    lock.unlock();
    owner_->remove(*this);
  }
}

std::weak_ptr<InFlight::Group> InFlight::track(std::span<const Pending> requests,
                                               Receiver receive) {
  if (requests.empty()) {
    return {};
  }
  const auto group = std::make_shared<Group>();
  group->owner_ = this;
  group->receive_ = std::move(receive);
  group->requests_.assign(requests.begin(), requests.end());
  group->left_ = requests.size();
  std::unique_lock lock(mutex_);
  group->place_ = groups_.insert(groups_.end(), group);
  lock.unlock();
  for (std::size_t index = 0; index < requests.size(); ++index) {
    // A callback of two words needs no allocation.
    requests[index].on_done(
        [own = group.get(), index](const Pending& ended) { own->end(index, ended); });
  }
  return group;
}

bool InFlight::wait_for(Seconds time) {
  std::unique_lock lock(mutex_);
  const auto is_empty = [&] { return groups_.empty(); };
  return time.count() > 0 ? has_drained_.wait_for(lock, time, is_empty) : is_empty();
}

std::vector<Pending> InFlight::snapshot() {
  const std::lock_guard lock(mutex_);
  std::vector<Pending> all;
  for (const std::shared_ptr<Group>& group : groups_) {
    std::ranges::move(group->unfinished(), std::back_inserter(all));
  }
  return all;
}

void InFlight::remove(const Group& group) {
  // This is declared first, so that the group is freed after the lock is released.
  std::list<std::shared_ptr<Group>> removed;
  const std::lock_guard lock(mutex_);
  removed.splice(removed.end(), groups_, group.place_);
  if (groups_.empty()) {
    has_drained_.notify_all();
  }
}

}  // namespace shapelane::python
