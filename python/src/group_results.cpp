#include "group_results.hpp"

#include "tensor/elements.hpp"

namespace shapelane::python {

GroupResults::GroupResults(std::size_t requests, std::vector<std::string> names)
    : names_(std::move(names)), statuses_(requests), outputs_(requests * names_.size()) {}

void GroupResults::store(std::size_t index, const Pending& ended) noexcept {
  try {
    const Tensors all = ended.get();
    statuses_[index].bytes = bytes_of(all);
    for (std::size_t i = 0; i < names_.size(); ++i) {
      outputs_[index * names_.size() + i] = all.at(names_[i]);
    }
  } catch (...) {
    statuses_[index].error = std::current_exception();
  }
  const std::lock_guard lock(mutex_);
  statuses_[index].is_stored = true;
  has_stored_.notify_all();
}

bool GroupResults::wait_for(std::size_t index, Seconds time) {
  const auto is_stored = [&] { return statuses_[index].is_stored.load(); };
  if (is_stored() || time.count() <= 0) {
    return is_stored();
  }
  std::unique_lock lock(mutex_);
  return has_stored_.wait_for(lock, time, is_stored);
}

std::span<Tensor> GroupResults::outputs(std::size_t index) {
  if (statuses_[index].error) {
    std::rethrow_exception(statuses_[index].error);
  }
  return std::span(outputs_).subspan(index * names_.size(), names_.size());
}

}  // namespace shapelane::python
