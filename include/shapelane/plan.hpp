#pragma once

#include <filesystem>

#include <shapelane/export.hpp>
#include <shapelane/options.hpp>

namespace shapelane {

/// A session's whole configuration, as kept in a JSON file; docs/files.md has the format.
struct SHAPELANE_API Plan {
  std::filesystem::path model{};
  SessionOptions options{};

  /// Paths in the file count from its own folder. Throws `bad_setup`.
  /// Where a compiled folder's ONNX file is gone, `model` becomes the folder's outline of it.
  static Plan load(const std::filesystem::path& file);

  /// Writes the whole file or leaves it as it was. Refuses options that hold a pointer.
  void save(const std::filesystem::path& file) const;
};

}  // namespace shapelane
