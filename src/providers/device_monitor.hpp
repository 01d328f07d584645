#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/diagnostics.hpp"
#include "base/failure.hpp"
#include "providers/executor.hpp"
#include "runtime/cuda_gpu.hpp"

namespace shapelane {

/// Finds out whether a failed run means that the device has failed. ONNX Runtime's error does not
/// distinguish a broken device from a node that rejects its input, so the monitor tests the device.
/// For an NVIDIA GPU it asks the driver. On any other device, it reruns a request that has
/// succeeded before. Thread-safe.
class DeviceMonitor {
 public:
  /// Both references must outlive the monitor. A model on the CPU is monitored only if
  /// `has_custom_ops` is true, because custom operators may drive a device of their own.
  DeviceMonitor(Executor& executor, Diagnostics& diagnostics, bool has_custom_ops);

  /// Call this after each successful run. The monitor may keep a copy of `request` to rerun.
  void note_success(const Request& request);

  /// Tests the device after `request` has ended in `failure`. If the device is at fault, this warns
  /// and returns a failure with `ErrorCode::failed` that says so. Otherwise it returns `failure`.
  Failure diagnose(Failure failure, const Request& request);

  /// How the device has failed, or an empty string if it works.
  std::string error() const;

 private:
  /// A copy of a request that has succeeded.
  struct KnownGood {
    std::vector<Tensor> inputs;
    Request request;
  };

  std::optional<std::string> test_gpus();
  std::optional<std::string> rerun_known_good(const Failure& failure, Cancellation* cancellation);

  Executor& executor_;
  Diagnostics& diagnostics_;
  std::vector<int> gpu_indices_;
  bool reruns_;  ///< True if the device is tested by rerunning a request.
  std::once_flag gpus_opened_;
  std::vector<cuda::Gpu> gpus_;
  std::atomic<std::size_t> bytes_to_keep_;  ///< A smaller request replaces `known_good_`.
  std::atomic<int> failures_in_a_row_{};
  mutable std::mutex mutex_;
  std::shared_ptr<const KnownGood> known_good_;
  std::string error_;
};

}  // namespace shapelane
