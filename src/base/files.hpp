#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

namespace shapelane {

/// Throws `bad_setup` if the folder of `file` is missing, or if `file` names something other than a
/// regular file. `file` need not exist. Call this before long work whose result goes to `file`.
void require_writable(const std::filesystem::path& file);

/// `file` with a number before its extension, as in `trace.2.json`.
std::filesystem::path numbered_path(std::filesystem::path file, std::size_t number);

/// `path` if it is a file, every file under it if it is a folder, and otherwise nothing.
std::vector<std::filesystem::path> files_at(const std::filesystem::path& path);

/// Creates a folder in `parent`, with a unique name that starts with a dot, and removes it with its
/// contents on destruction. If the file system has locks, the folder is locked meanwhile, so that
/// `remove_abandoned_folders` leaves it alone. The constructor throws `failed` if it cannot create
/// the folder.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(const std::filesystem::path& parent);
  TemporaryFolder(TemporaryFolder&& other) noexcept;
  TemporaryFolder& operator=(TemporaryFolder&&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  std::shared_ptr<void> lock_;
};

/// Removes each `TemporaryFolder` in `parent` that a killed process has left behind.
void remove_abandoned_folders(const std::filesystem::path& parent);
/// The same, for the folder in which `file` is written.
void remove_abandoned_folders_beside(const std::filesystem::path& file);

/// Calls `fill` to write a file in a `TemporaryFolder`, and then atomically replaces `file` with
/// that file. After a failure, `file` is unchanged.
void write_atomically(const std::filesystem::path& file,
                      const std::function<void(const std::filesystem::path&)>& fill);

/// A function that passes some contents to `take`, one piece at a time.
using PieceSource = std::function<void(const std::function<void(std::string_view)>& take)>;

/// These two also write atomically, and first remove the abandoned folders beside `file`.
void write_in_pieces(const std::filesystem::path& file, const PieceSource& produce);
void write_atomically(const std::filesystem::path& file, std::string_view contents);

}  // namespace shapelane
