#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "packing/batch_layout.hpp"

namespace shapelane {

/// Tracks the kinds of request whose answers padding can change, even in a model that masks the
/// padding correctly. A request is such an *edge case* if one of its padded inputs is empty, has a
/// batch item that holds only the pad value (as an all-zero mask does), or holds a float that could
/// outweigh an additive mask (NaN, or a magnitude above 1e5).
///
/// `BatchVerifier` checks each kind against an unpadded run, and records the result here. If the
/// edge case itself causes a mismatch, only requests of that kind run alone. Any other mismatch
/// turns padding off. A `Job` is one request. Thread-safe.
class EdgeCases {
 public:
  /// Bit `i` is set if input `i` makes the request an edge case, so an ordinary request has kind 0.
  /// Only the first 64 inputs are examined.
  using Kind = std::uint64_t;

  /// `layout` says which inputs are padded and with what value. It must outlive this object.
  explicit EdgeCases(const BatchLayout& layout) : layout_(layout) {}

  Kind kind_of(const Job& job) const;

  /// A copy of one of the job's inputs, in which the values that make it an edge case are replaced
  /// by 0, or by 1 if the pad value is 0.
  Tensor ordinary_copy(const Job& job, std::size_t input) const;

  /// True until three padded requests of this kind have passed a check. Always false for kind 0.
  bool needs_check(Kind kind) const;
  void record_pass(Kind kind);

  /// Records that the requests of this kind must run alone. If 256 kinds are already excluded,
  /// those are forgotten first, and need checks again.
  void exclude(Kind kind);
  bool is_excluded(const Job& job) const;
  std::set<Kind> excluded() const;

 private:
  const BatchLayout& layout_;
  std::atomic<bool> excludes_any_{};
  mutable std::mutex mutex_;
  std::map<Kind, int> passes_;
  std::set<Kind> excluded_;
};

}  // namespace shapelane
