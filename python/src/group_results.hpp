#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include <shapelane/pending.hpp>

#include "interpreter.hpp"

namespace shapelane::python {

/// Collects the outputs or the error of each request in a group that `map` has submitted. The
/// session's workers store them side by side, so that Python's thread can read them without
/// touching the requests, whose memory is by then in other cores' caches. Thread-safe, and needs no
/// GIL.
class GroupResults {
 public:
  /// Makes room for `requests` results, each of which has the outputs `names`.
  GroupResults(std::size_t requests, std::vector<std::string> names);

  /// Stores the result of the request at `index`, which has ended.
  void store(std::size_t index, const Pending& ended) noexcept;

  /// Waits up to `time`, and returns true if that request's result has been stored.
  bool wait_for(std::size_t index, Seconds time);

  /// Returns a stored result's outputs in the order of the names, or throws its error.
  std::span<Tensor> outputs(std::size_t index);

  /// The size of those outputs.
  std::size_t output_bytes(std::size_t index) const { return statuses_[index].bytes; }

 private:
  struct Status {
    std::atomic<bool> is_stored;
    std::size_t bytes{};
    std::exception_ptr error;
  };

  std::vector<std::string> names_;
  std::vector<Status> statuses_;
  std::vector<Tensor> outputs_;
  std::mutex mutex_;
  std::condition_variable has_stored_;
};

}  // namespace shapelane::python
