#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include <shapelane/export.hpp>

namespace shapelane {

/// One thing that is kept between starts. What does not apply to it is empty.
struct CacheEntry {
  std::filesystem::path folder{};
  std::string holds{};  ///< Such as `context`, `vendor cache`, `verdicts` or `damaged`.
  std::filesystem::path model{};
  std::string provider{};
  std::string device{};
  std::string shapes{};
  std::uint64_t bytes{};
  std::filesystem::file_time_type last_used{};
};

/// The cache of sessions that name none. Empty if the user has no folder for caches.
SHAPELANE_API std::filesystem::path default_cache_folder();

/// The entries in a cache, the latest used first.
SHAPELANE_API std::vector<CacheEntry> list_cache(const std::filesystem::path& folder);

/// Removes the entries, and nothing else in the folder. Sessions that use it carry on.
SHAPELANE_API void clear_cache(const std::filesystem::path& folder);

}  // namespace shapelane
