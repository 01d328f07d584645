#pragma once

#include <map>
#include <string>

#include <shapelane/export.hpp>
#include <shapelane/providers/cpu.hpp>
#include <shapelane/providers/cuda.hpp>
#include <shapelane/providers/openvino.hpp>
#include <shapelane/providers/qnn.hpp>
#include <shapelane/providers/tensorrt.hpp>
#include <shapelane/providers/tensorrt_rtx.hpp>

namespace shapelane {

/// A provider's options as text, by key.
using OptionMap = std::map<std::string, std::string, std::less<>>;

/// Names an ONNX Runtime execution provider, such as `cuda`, and holds the options for it. The
/// options are not validated until the provider is used, as by `Session`, `inspect` or `apply_to`.
class SHAPELANE_API Provider {
 public:
  // NOLINTBEGIN(google-explicit-constructor): a list of providers reads {Cuda{}, Cpu{}}.
  Provider(const Cpu& options);
  Provider(const Cuda& options);
  Provider(const TensorRt& options);
  Provider(const TensorRtRtx& options);
  Provider(const OpenVino& options);
  Provider(const Qnn& options);
  // NOLINTEND(google-explicit-constructor)

  /// Takes a provider's name, and options with the keys that docs/options.md lists. The name `auto`
  /// chooses a GPU or NPU that works, or else the CPU.
  explicit Provider(std::string name, OptionMap options = {});

  /// Returns a copy with one more option, whose value is passed to ONNX Runtime without validation.
  /// A key that contains a dot, such as `session.disable_prepacking`, is a session configuration
  /// entry. Any other key is a provider option. A key that shapelane must control, or that the
  /// provider would ignore, may be refused.
  Provider with_raw_option(const std::string& key, std::string value) const;

  const std::string& name() const noexcept { return name_; }
  const OptionMap& options() const noexcept { return options_; }
  const OptionMap& raw_options() const noexcept { return raw_options_; }

  bool operator==(const Provider&) const = default;

 private:
  std::string name_;
  OptionMap options_;
  OptionMap raw_options_;
};

}  // namespace shapelane
