#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <shapelane/export.hpp>
#include <shapelane/options.hpp>

namespace shapelane {

/// A session's whole configuration, as kept in a JSON file; docs/files.md has the format.
struct SHAPELANE_API Plan {
  std::filesystem::path model{};
  SessionOptions options{};
  /// The model that `model` was rewritten from, if any. Only `compare` and `tune` read it.
  std::filesystem::path original{};
  /// For people, such as what `tune` measured. Sessions do not heed them.
  std::vector<std::string> notes{};

  /// Paths in the file count from its own folder. Throws `bad_setup`.
  /// Where a compiled folder's ONNX file is gone, `model` becomes the folder's outline of it.
  static Plan load(const std::filesystem::path& file);

  /// Writes the whole file or leaves it as it was. Refuses options that hold a pointer.
  void save(const std::filesystem::path& file) const;
};

}  // namespace shapelane
