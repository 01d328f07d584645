#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "providers/cuda/lane_key.hpp"

namespace shapelane::cuda {

/// Counts how often each key, a request's input shapes and requested outputs, has arrived recently.
/// `LaneCache` uses the counts to decide which keys get a lane (a CUDA graph), and which lane to
/// evict. Memory use is bounded.
class ShapeFrequency {
 public:
  /// Counts one request. Every 4096 requests, all counts are halved and zero counts are dropped.
  void record(const LaneKey& key);
  std::uint32_t count_of(const LaneKey& key) const;

  /// True if `key` arrives often enough to repay the cost of a capture.
  bool recurs(const LaneKey& key) const;

  /// True if `key` is so much more frequent than `cached` that it should take that key's lane. The
  /// margin keeps equally frequent shapes from evicting each other again and again.
  bool should_evict(const LaneKey& key, const LaneKey& cached) const;

  /// The number of keys that have a count.
  std::size_t size() const { return counts_.size(); }

 private:
  std::map<LaneKey, std::uint32_t> counts_;
  std::uint32_t since_halving_{};
};

/// Remembers the largest request shapes that a session has run. A still larger request may make a
/// kernel reallocate a buffer that existing CUDA graphs use. Its memory use is bounded.
class LargestShapes {
 public:
  /// True if no remembered key covers `key`. One key covers another if both have the same inputs,
  /// ranks and outputs, and the first is at least as large on every axis.
  bool is_exceeded_by(const LaneKey& key) const;
  /// Remembers `key`, and forgets the keys that `key` covers. Only the newest 64 keys are kept.
  void add(const LaneKey& key);

 private:
  std::vector<LaneKey> largest_;
};

}  // namespace shapelane::cuda
