#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include <shapelane/export.hpp>
#include <shapelane/tensor.hpp>

namespace shapelane {

/// A handle to a request from `Session::submit` or `Generator::submit`, similar to a
/// `std::shared_future`. The request ends exactly once, with outputs or with an error. Copies of a
/// handle refer to the same request, are thread-safe, and may outlive the session or generator.
/// Destroying a handle neither waits nor cancels.
class SHAPELANE_API Pending {
 public:
  /// Waits for the request to end, then returns its outputs or throws its `Error`. A session's
  /// request that is still queued may run on the calling thread. This may be called more than once.
  Tensors get() const;

  /// Waits up to `timeout` for the request to end. Returns true if it has ended.
  bool wait_for(std::chrono::duration<double> timeout) const;

  /// Ends the request with the error `cancelled` and returns true. If the request has already
  /// started or ended, does nothing and returns false.
  bool cancel() const;

  /// Says that nobody wants the result. A queued request is cancelled. Once all the requests of a
  /// running batch are abandoned, the batch stops before the graph's next node, and they end with
  /// `cancelled`. A generator's request stops before its next step. This does not wait, so the
  /// request may still be using its inputs, and may still succeed.
  void abandon() const;

  /// Calls `callback` when the request ends, on the thread that ends it, or immediately if it has
  /// already ended. The callback should be short, because it blocks one of the session's few
  /// threads. It may submit requests, but must not wait for another request. An exception from the
  /// callback is logged as a warning.
  void on_done(std::function<void(const Pending&)> callback) const;

  /// For the library's own use.
  class Impl;
  explicit Pending(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

 private:
  std::shared_ptr<Impl> impl_;
};

}  // namespace shapelane
