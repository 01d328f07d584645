#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <shapelane/runtime.hpp>

namespace shapelane {

struct Runtime::Impl {
  std::filesystem::path library;
  std::string version;
  std::vector<std::string> built_in;  ///< Its providers, by ONNX Runtime's names.

  bool has(std::string_view ort_name) const;

  /// The folder that the library's Python package is in, beside the vendors' own packages.
  std::filesystem::path packages() const;

  /// Throws `unavailable` if a built-in provider would bind to another ONNX Runtime, and crash.
  void require_own_provider_bridge() const;
};

using OrtLibrary = Runtime::Impl;

/// Where the runtime with this name is once `make` has installed it.
std::filesystem::path runtime_folder(std::string_view name);

/// The process's ONNX Runtime. The first call loads it, from a `preferred` runtime if it can.
const OrtLibrary& load_ort(std::span<const std::string_view> preferred = {});

}  // namespace shapelane
