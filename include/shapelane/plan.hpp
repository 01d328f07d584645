#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <shapelane/export.hpp>
#include <shapelane/options.hpp>

namespace shapelane {

/// A model's path and its session options, which can be saved to a JSON file and loaded again.
/// docs/files.md describes the format.
struct SHAPELANE_API Plan {
  std::filesystem::path model{};
  SessionOptions options{};
  /// The model that `model` was rewritten from, if any. `compare` and `tune` take it as their
  /// reference, and `serve` looks for a tokenizer beside it. A session does not use it.
  std::filesystem::path original{};
  /// Remarks for the plan's reader, such as what `tune` measured. Sessions ignore them.
  std::vector<std::string> notes{};

  /// Reads a plan file. Relative paths in the file are resolved against the file's folder. If the
  /// plan has a `compiled_folder` and its ONNX file is missing, `model` is set to the copy of the
  /// graph without weights that the compiled folder holds. Throws `bad_setup`.
  static Plan load(const std::filesystem::path& file);

  /// Writes the plan atomically, so a failure leaves `file` unchanged. Throws `bad_setup` if a
  /// provider option holds a pointer, such as a CUDA stream, or if `model` is empty.
  void save(const std::filesystem::path& file) const;
};

}  // namespace shapelane
