#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include <shapelane/export.hpp>
#include <shapelane/tensor.hpp>

namespace shapelane {

/// A submitted request. It ends exactly once, with an answer or an error.
/// Copies refer to the same request, any thread may use them, and they may outlive the session.
/// Dropping them neither waits nor cancels.
class SHAPELANE_API Pending {
 public:
  /// Waits for the end, then returns the outputs or throws the request's `Error`. May be repeated.
  Tensors get() const;

  /// Returns whether the request has ended, after waiting for that for at most `timeout`.
  bool wait_for(std::chrono::duration<double> timeout) const;

  /// Ends the request as `cancelled`, and returns true, unless it has already started or ended.
  bool cancel() const;

  /// Has `callback` called once the request has ended: by the thread that ends it, or now.
  /// It holds up one of the session's few threads, so it should be short. It may submit, but must
  /// not wait for another request. What it throws is logged as a warning.
  void on_done(std::function<void(const Pending&)> callback) const;

  /// For the library's own use.
  class Impl;
  explicit Pending(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

 private:
  std::shared_ptr<Impl> impl_;
};

}  // namespace shapelane
