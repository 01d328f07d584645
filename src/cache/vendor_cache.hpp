#pragma once

#include <filesystem>
#include <optional>

#include <shapelane/error.hpp>

#include "cache/model_cache.hpp"

namespace shapelane::cache {

/// Provides the folder for a vendor's own cache, such as TensorRT's engine cache or OpenVINO's
/// `cache_dir`, and backs that folder with an entry in shapelane's on-disk cache (a `Store`).
///
/// Vendors write their caches in place, without checksums, and key them on too little to tell
/// models apart. So each session gives its vendor a private copy of a verified entry, and `save`
/// stores the copy again.
class VendorCache {
 public:
  /// `key` needs only what is specific to the vendor, because the model's digests are added to it.
  VendorCache(const ModelCache& cache, Store store, Key key);

  /// The folder to give the vendor. If the store cannot be written, the constructor warns, and this
  /// is an empty path.
  std::filesystem::path folder() const;

  /// True if the folder was filled from an existing entry.
  bool is_hit() const { return hit_; }

  /// Replaces the entry if the vendor has changed anything. Call it while the vendor is idle.
  void save() noexcept;

  /// Runs `load`. If that throws an `Error` after a cache hit, discards the entry and runs `load`
  /// again with an empty folder.
  template <class Load>
  auto load_with_retry(const Load& load) {
    try {
      return load();
    } catch (const Error&) {
      if (!hit_) {
        throw;
      }
    }
    discard_entry();
    return load();
  }

 private:
  void discard_entry();

  ModelCache cache_;
  Store store_;
  Key key_;
  std::optional<TemporaryFolder> copy_;
  Digests digests_;
  bool hit_{};
};

/// Returns a subfolder of `parent` whose name is unique to the model and `key`. It stands in for a
/// `VendorCache` when the caller owns the `Ort::Session`, because shapelane then cannot save a copy
/// when the session ends.
std::filesystem::path subfolder_for(const ModelCache& cache, const std::filesystem::path& parent,
                                    Key key);

}  // namespace shapelane::cache
