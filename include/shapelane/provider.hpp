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

/// Options as text, by key.
using OptionMap = std::map<std::string, std::string, std::less<>>;

/// Where to run, and with which options. `Session` and `inspect` check it.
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

  /// By name (`auto` included) and by the keys of docs/options.md.
  explicit Provider(std::string name, OptionMap options = {});

  /// A copy with one more option that goes to ONNX Runtime unchecked. A key with a dot in it,
  /// such as `session.disable_prepacking`, is a session setting; any other goes to the provider.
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
