#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/os.hpp"

namespace shapelane {

/// An ONNX file or an external data file, as it was when its model was opened. A read returns those
/// contents, or throws `failed` if the file has changed. Unless the file is `copied`, a change is
/// detected by its size and timestamps, which can miss a write just after the previous one.
/// Thread-safe.
class ModelFile {
 public:
  /// How the contents stay within reach.
  enum class Access {
    copied,    ///< They are in memory, so nothing that happens to the file matters.
    held,      ///< The file stays open, so it may be replaced or removed, but not written to.
    reopened,  ///< The file is opened for each read, so it must stay where it is.
  };

  /// All the bytes of a file, and what keeps them in memory.
  struct Contents {
    std::string_view bytes;
    std::shared_ptr<const void> owner;
  };

  /// `opened` is the file at `path`, which is absolute.
  ModelFile(std::filesystem::path path, const os::OpenFile& opened, Access access);

  const std::filesystem::path& path() const { return path_; }
  std::uint64_t size() const { return original_.size; }
  Access access() const { return access_; }

  /// The file's original status as text, which identifies its contents. Empty if the file was too
  /// new for that: see `os::is_settled`.
  std::string stamp() const;

  /// True if another reader that opens `path()` gets the original contents.
  bool is_in_place() const;

  /// Throws `bad_model` if the range is not within the original file.
  void read(std::uint64_t offset, std::span<char> buffer) const;

  /// Calls `take` with each piece of the contents, in order.
  void stream(const std::function<void(std::string_view)>& take) const;

  /// Brings the whole file into memory. A file of over 2 GiB is mapped, so that loading it does not
  /// take twice its size. Call `require_unchanged` after using the result.
  Contents contents() const;
  void require_unchanged() const;

  /// The `digest` of the contents, which is computed once.
  std::string digest() const;

 private:
  os::OpenFile open() const;
  /// Returns the current status of `file`, or throws if its contents are not the original ones.
  os::FileStatus verify(const os::OpenFile& file) const;
  void read_from_disk(const os::OpenFile& file, std::uint64_t offset, std::span<char> buffer) const;

  std::filesystem::path path_;
  Access access_;
  os::FileStatus original_;
  bool was_settled_;
  std::optional<os::OpenFile> held_;
  std::shared_ptr<char[]> copy_;

  mutable std::mutex mutex_;
  mutable std::string digest_;
  /// The last status that `verify` saw, and whether the file then had its original contents.
  mutable os::FileStatus last_seen_;
  mutable bool was_intact_{true};
};

}  // namespace shapelane
