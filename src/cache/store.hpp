#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"

namespace shapelane::cache {

/// Everything that an entry depends on, as names and values, so that a cache miss can be explained.
using Key = std::map<std::string, std::string>;

/// The digest of `key`, which is the name of its entry.
std::string entry_name(const Key& key);

/// The digest of each file in a folder, by its relative path.
using Digests = std::map<std::string, std::string>;

Digests digests_under(const std::filesystem::path& folder);

/// Throws if a file under `folder` may have been truncated by a full disk or a quota, which shows
/// in that the file cannot grow. Some vendors do not check their writes, and a checksum taken
/// afterwards would make the truncated file look valid.
void require_not_truncated(const std::filesystem::path& folder);

/// One entry of a `Store`: a folder of files, and the contents of its manifest.
struct Entry {
  Key key;
  std::string label{};  ///< The model's path, for display.
  std::string text{};   ///< UTF-8 text that the writer stored with the files.
  std::filesystem::path folder{};
  Digests digests{};
  std::uint64_t bytes{};
  std::filesystem::file_time_type last_used{};
};

/// A key-value store on disk, in which each value is a folder of files with a manifest of
/// checksums. It holds both the run-time cache and the models that `shapelane compile` compiles
/// ahead of time.
///
/// An entry is added or removed by one rename, and never changes in between, so any number of
/// processes can share a store without locks. Nothing is flushed to the disk: an entry that a crash
/// damages fails its checksums, as does one that is being removed in place from a full disk.
class Store {
 public:
  /// A store with a `limit`, in bytes, is a cache: it evicts the least recently used entries beyond
  /// that size or beyond 2048 entries, and removes damaged entries when it finds them.
  explicit Store(const std::filesystem::path& folder, std::optional<std::uint64_t> limit = {});

  const std::filesystem::path& folder() const { return folder_; }

  /// True if there is an entry for `key`, even a damaged entry.
  bool has(const Key& key) const;

  /// Returns the entry if it exists and all of its checksums match. In a cache, this counts as a
  /// use.
  std::optional<Entry> find(const Key& key) const;

  /// Creates a folder in which to write an entry's files before `commit`. Throws `failed`.
  TemporaryFolder make_staging_folder() const;

  /// Turns `staging` into the entry for `key`, unless another process has already added that entry.
  /// Throws on failure, or if the entry alone is above the limit.
  void commit(const TemporaryFolder& staging, const Key& key, const std::string& label,
              const std::string& text = {}) const;

  void remove(const Key& key) const;

  /// Lists the entries, most recently used first, without checking their files. An entry whose
  /// manifest is damaged has an empty key.
  std::vector<Entry> list() const;

  /// Removes every entry and any abandoned staging folder, and leaves other files alone.
  void clear() const;

 private:
  std::filesystem::path entry_folder(const Key& key) const;
  void remove_folder(const std::filesystem::path& entry) const;
  void evict_to_limit() const;

  std::filesystem::path folder_;
  std::optional<std::uint64_t> limit_;
};

}  // namespace shapelane::cache
