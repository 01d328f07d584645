#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "packing/batch_layout.hpp"

namespace shapelane {

/// Watches a session's first requests, and warns if the option `pad` never lets requests of
/// different sizes share a batch. That happens when a dimension that is not padded varies along
/// with a padded dimension, as the length of a decoder's mask does with the length of its KV cache.
/// Thread-safe.
class PaddingAdvisor {
 public:
  /// `setup` has the session's options and receives the warning, and must outlive the advisor.
  /// `layout` has the batched and padded axes.
  PaddingAdvisor(const Setup& setup, const BatchLayout& layout);

  /// Records one request's shapes. This does nothing once the advisor has warned, has seen padding
  /// help, or has seen 4096 requests that can be batched.
  void observe(const Job& job);

 private:
  void note_unpadded_sizes(const Job& job);
  void warn() const;

  const Setup& setup_;
  Bounds bounds_;
  std::atomic<bool> is_watching_;
  std::mutex mutex_;
  std::size_t observed_{};
  std::map<std::size_t, Sizes> sizes_by_key_;  ///< By the hash of the batch key.
  std::set<Sizes> distinct_sizes_;
  /// The first size of each dimension that is neither merged along nor padded, by its label.
  std::map<std::string, std::int64_t> first_sizes_;
  std::set<std::string> varying_;  ///< The labels that have since had another size.
};

}  // namespace shapelane
