#include "providers/cuda/traffic.hpp"

#include <algorithm>
#include <tuple>

namespace shapelane::cuda {
namespace {

constexpr std::uint32_t halving_period = 4096;
constexpr std::uint32_t sightings_to_capture = 3;
constexpr std::uint32_t margin_to_evict = 8;
constexpr std::size_t most_peaks = 64;

bool covers(const LaneKey& large, const LaneKey& small) {
  return large.form == small.form &&
         std::ranges::equal(large.sizes, small.sizes, std::ranges::greater_equal());
}

}  // namespace

LaneKey::LaneKey(const Request& request) {
  for (const Tensor* input : request.inputs) {
    form.push_back(input == nullptr ? -1 : std::ssize(input->shape()));
    if (input != nullptr) {
      sizes.insert(sizes.end(), input->shape().begin(), input->shape().end());
    }
  }
  for (const Request::Output& output : request.outputs) {
    form.push_back(static_cast<std::int64_t>(output.index));
  }
}

bool LaneKey::operator<(const LaneKey& other) const {
  return std::tie(sizes, form) < std::tie(other.sizes, other.form);
}

void Popularity::count(const LaneKey& key) {
  if (++since_halving_ == halving_period) {
    since_halving_ = 0;
    for (auto entry = counts_.begin(); entry != counts_.end();) {
      entry->second /= 2;
      entry = entry->second == 0 ? counts_.erase(entry) : std::next(entry);
    }
  }
  ++counts_[key];
}

std::uint32_t Popularity::of(const LaneKey& key) const {
  const auto found = counts_.find(key);
  return found == counts_.end() ? 0 : found->second;
}

bool Popularity::recurs(const LaneKey& key) const { return of(key) >= sightings_to_capture; }

bool Popularity::outranks(const LaneKey& key, const LaneKey& holder) const {
  return of(key) > 2 * of(holder) + margin_to_evict;
}

bool HighWater::is_passed_by(const LaneKey& key) const {
  return std::ranges::none_of(peaks_, [&](const LaneKey& peak) { return covers(peak, key); });
}

void HighWater::raise(const LaneKey& key) {
  std::erase_if(peaks_, [&](const LaneKey& peak) { return covers(key, peak); });
  if (peaks_.size() == most_peaks) {
    peaks_.erase(peaks_.begin());
  }
  peaks_.push_back(key);
}

}  // namespace shapelane::cuda
