#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <utility>

#include "base/errors.hpp"

namespace shapelane {

/// A flag through which any thread can ask a running inference to stop, by calling `request`. The
/// inference either polls the flag, or sets a handler. The flag is never cleared. Thread-safe.
///
/// `std::stop_source` is not used, because removing one of its callbacks waits on a semaphore,
/// which loses wake-ups in MinGW's libstdc++ 12.
class Cancellation {
 public:
  void request() {
    const std::lock_guard lock(mutex_);
    requested_ = true;
    if (handler_) {
      handler_();
    }
  }

  bool is_requested() const { return requested_; }

  void throw_if_requested() const {
    if (requested_) {
      fail(ErrorCode::cancelled, "the request was abandoned, so its run was stopped");
    }
  }

  /// Sets the one function that `request` calls, and calls it now if the flag is already set. The
  /// handler runs under a lock, so it must not call `request` or `set_handler`. An empty function
  /// removes the handler, which is then not running on any thread.
  void set_handler(std::function<void()> handler) {
    const std::lock_guard lock(mutex_);
    handler_ = std::move(handler);
    if (requested_ && handler_) {
      handler_();
    }
  }

 private:
  std::mutex mutex_;
  std::atomic<bool> requested_{};
  std::function<void()> handler_;
};

}  // namespace shapelane
