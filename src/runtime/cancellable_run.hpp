#pragma once

#include "base/cancellation.hpp"
#include "runtime/ort.hpp"

namespace shapelane {

/// Lets another thread stop one ONNX Runtime run. While this object lives, a request to
/// `cancellation` sets the terminate flag in `options()`, which the run must use. ONNX Runtime
/// reads that flag before each node, also inside a `Loop` or a `Scan`. The destructor clears the
/// flag.
class CancellableRun {
 public:
  /// If `cancellation` is null, this object does nothing. Otherwise no other run may use `options`
  /// meanwhile. `options` may be `Ort::RunOptions{nullptr}`, which stands for the default options.
  CancellableRun(Cancellation* cancellation, const Ort::RunOptions& options)
      : cancellation_(cancellation), options_(&options) {
    if (cancellation == nullptr) {
      return;
    }
    if (options == nullptr) {
      own_options_ = Ort::RunOptions();
      options_ = &own_options_;
    }
    cancellation->set_handler(
        [this] { const Ort::Status ignored(Ort::GetApi().RunOptionsSetTerminate(*options_)); });
  }
  CancellableRun(const CancellableRun&) = delete;
  CancellableRun& operator=(const CancellableRun&) = delete;

  ~CancellableRun() {
    if (cancellation_ == nullptr) {
      return;
    }
    cancellation_->set_handler({});
    if (cancellation_->is_requested()) {
      const Ort::Status ignored(Ort::GetApi().RunOptionsUnsetTerminate(*options_));
    }
  }

  /// The options to run with.
  const Ort::RunOptions& options() const { return *options_; }

 private:
  Cancellation* cancellation_;
  Ort::RunOptions own_options_{nullptr};
  const Ort::RunOptions* options_;
};

}  // namespace shapelane
