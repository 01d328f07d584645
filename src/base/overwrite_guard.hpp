#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "base/os.hpp"

namespace shapelane {

/// Stops a command or a session from overwriting its own files. Add each file that will be read or
/// written, in any order, before writing anything. A call throws `bad_setup` if an output is also
/// an input or another output. Empty paths are ignored.
///
/// Inputs are compared with outputs by file identity, so no link or spelling of a path hides a
/// clash. Outputs need not exist yet, so they are compared with each other by canonical path.
class OverwriteGuard {
 public:
  void add_input(const std::filesystem::path& path);
  void add_output(const std::filesystem::path& path);

  /// Adds a file that an execution provider's option names, and that the provider may read or
  /// write. It counts as an output, but several options may name the same file. The path is ignored
  /// unless it is an existing regular file.
  void add_vendor_file(const std::filesystem::path& path);

  /// Checks an output against what has been added so far, without remembering the output.
  void check_output(const std::filesystem::path& path);

 private:
  /// A file that is written, and need not exist yet.
  struct Output {
    std::filesystem::path given;
    std::filesystem::path resolved;
    std::optional<os::FileId> id;
    bool is_vendors;
  };

  Output check(const std::filesystem::path& path, bool is_vendors);

  /// A folder of requests can add millions of inputs, so each takes only its identity.
  std::vector<os::FileId> inputs_;
  bool inputs_are_sorted_{true};
  std::vector<Output> outputs_;
};

}  // namespace shapelane
