#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <shapelane/profile.hpp>
#include <shapelane/provider.hpp>
#include <shapelane/tensor.hpp>

namespace shapelane {

/// As with every options struct, set the fields by name: later releases add more.
struct SessionOptions {
  /// In order of preference. None means `auto`: a GPU that works, else the CPU.
  std::vector<Provider> providers{};
  /// Each request must fit one of them. None means any shape that the model takes.
  std::vector<Profile> profiles{};
  /// Dimensions that may be padded, so that a device which needs static shapes serves every size
  /// from a few buckets. Padding is checked first, and left out if it changes the answers.
  std::vector<std::string> pad{};
  /// What to pad an input with, by its name, where that is not 0.
  std::map<std::string, double> pad_values{};
  /// Pads without that check, for a model whose answers the user knows to hold.
  bool trust_padding{};
  /// The error that such checks allow, relative to an output's largest value. By default 1e-4 for
  /// float32, and more for narrower types.
  std::optional<double> tolerance{};
  /// The outputs of a request that names none. None means all.
  std::vector<std::string> outputs{};
  /// Makes an error of what would be a warning about placement or answers.
  bool strict{};
  /// Libraries that export ONNX Runtime's `RegisterCustomOps`.
  std::vector<std::filesystem::path> custom_op_libraries{};
  /// Switches on ONNX Runtime's per-node profiler. The file, in Chrome's trace format, is written
  /// when the session is destroyed.
  std::filesystem::path trace_file{};
};

struct RunOptions {
  /// The outputs to compute, beside those in `buffers`. None means the session's.
  std::vector<std::string> outputs{};
  /// The caller's memory for outputs, by name, each of the exact type and shape.
  /// A buffer may also be an input of the same request.
  Tensors buffers{};
  /// Where outputs without a buffer go: the host, or the session's device.
  Device output_device{};
  /// On QNN, the performance mode for this request alone.
  std::optional<Qnn::PerformanceMode> performance_mode{};
};

}  // namespace shapelane
