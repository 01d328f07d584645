#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>
#include <span>
#include <vector>

#include <shapelane/pending.hpp>

#include "interpreter.hpp"

namespace shapelane::python {

/// Tracks submitted requests until they end, so that they can all be awaited or cancelled. It must
/// outlive those requests. Thread-safe, and needs no GIL.
class InFlight {
 public:
  /// Tracks the requests as one group, which is removed when all of them have ended. The lock is
  /// thus taken twice for each group, and not for each request.
  void track(std::span<const Pending> requests);

  /// Waits up to `time`, and returns true if every request has ended.
  bool wait_for(Seconds time);

  /// Returns the tracked requests. Some of them may already have ended.
  std::vector<Pending> snapshot();

 private:
  /// Requests that were submitted together.
  struct Group {
    explicit Group(std::span<const Pending> all)
        : requests(all.begin(), all.end()), left(all.size()) {}

    std::vector<Pending> requests;
    std::atomic<std::size_t> left;  ///< How many have not ended.
  };

  std::mutex mutex_;
  std::condition_variable has_drained_;
  std::list<Group> groups_;
};

}  // namespace shapelane::python
