#pragma once

#include <string>
#include <vector>

#include "providers/backend.hpp"
#include "runtime/plugins.hpp"

/// The two ways that OpenVINO comes: built into an ONNX Runtime library, or as a plugin.
namespace shapelane::openvino {

inline constexpr Plugin plugin{
    "openvino", "OpenVINOExecutionProvider",
    "onnxruntime_ep_openvino/libonnxruntime_providers_openvino_plugin.so", nullptr};

/// As in `CPU` and `GPU.1`. Throws `unavailable` if the provider does not load.
std::vector<std::string> list_devices(const OrtLibrary& ort);

/// Throws `unavailable` for an absent device, and `bad_setup` for what a device cannot take.
void require_usable(const OrtLibrary& ort, const OptionMap& options);

/// Adds the provider to `target`, for `model`. Returns the options as they were sent.
OptionMap append_provider(const OrtLibrary& ort, const Model& model, const Settings& settings,
                          Ort::SessionOptions& target);

}  // namespace shapelane::openvino
