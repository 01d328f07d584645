#pragma once

#include <string>

#include "providers/backend.hpp"
#include "runtime/plugins.hpp"

/// TensorRT-RTX's two routes: NVIDIA's plugin, and an ONNX Runtime that has it built in.
namespace shapelane::tensorrt {

extern const Plugin rtx_plugin;

ProviderStatus probe_rtx(const OrtLibrary& ort);

/// The GPU that `device_id` picks, on the route that `probe_rtx` found usable.
class RtxDevice {
 public:
  /// Throws `unavailable`.
  explicit RtxDevice(const Settings& settings);

  Device memory() const { return memory_; }
  const std::string& name() const { return name_; }

  void append(OptionMap sent, Ort::SessionOptions& options) const;

 private:
  std::optional<Ort::ConstEpDevice> offered_;  ///< Unset on the built-in route.
  Device memory_;
  std::string name_;
};

}  // namespace shapelane::tensorrt
