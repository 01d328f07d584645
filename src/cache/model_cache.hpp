#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <shapelane/model.hpp>
#include <shapelane/options.hpp>
#include <shapelane/provider.hpp>

#include "base/diagnostics.hpp"
#include "cache/store.hpp"

/// The on-disk cache of compiled models and verification results, and the compiled folders that
/// `compile` writes in the same format.
namespace shapelane::cache {

/// The cache that the options select. Nothing if they turn caching off, or if no folder is named
/// and the machine has no default.
std::optional<Store> cache_store(const SessionOptions& options);

/// A cache in `folder`, with the size limit from the options.
Store cache_in(const std::filesystem::path& folder, const SessionOptions& options);

/// The compiled folder that the options name, if any.
std::optional<Store> compiled_store(const SessionOptions& options);

/// The key of the entry in which a compiled folder keeps its model's outline (a copy without
/// weights, which cannot run), and the outline's file name in that entry.
inline const Key outline_key = {{"holds", "outline"}};
constexpr std::string_view outline_file = "outline.onnx";

/// Adds a provider's `options` and its `raw` (unvalidated) options to `key`, except those that only
/// control caching, logging, an output path or a CUDA stream. For an option that names a file, the
/// key gets a digest of the file's contents.
void add_options(Key& key, const OptionMap& options, const OptionMap& raw);

/// Reads and writes the cache entries of one session's model. It builds keys that cover the model's
/// contents, and warns about damaged entries. The caller reports a failed write with
/// `warn_write_failed`. It is cheap to copy, and refers to its constructor's arguments, which must
/// outlive every copy.
class ModelCache {
 public:
  ModelCache(const Model& model, const SessionOptions& options, Diagnostics& diagnostics)
      : model_(model), options_(options), diagnostics_(diagnostics) {}

  const Model& model() const { return model_; }
  const SessionOptions& options() const { return options_; }

  /// The start of every key: the kind of entry, and digests of the model and its custom operator
  /// libraries. If the cache is on, a large model is hashed again only after its files change.
  /// Throws `failed`.
  Key key_for(std::string_view kind) const;

  /// Returns the entry for `key` if it exists and its checksums match. Warns if it is damaged.
  std::optional<Entry> find(const Store& store, const Key& key) const;

  /// Turns the folder `staging` into the entry for `key`, and stores `text` and the model's path
  /// with it. Throws on failure.
  void commit(const Store& store, const TemporaryFolder& staging, const Key& key,
              const std::string& text = {}) const;

  /// Reports a failed write. It is only a warning, because it merely slows down the next start.
  void warn_write_failed(const Store& store, std::string_view cause) const;

 private:
  const Model& model_;
  const SessionOptions& options_;
  Diagnostics& diagnostics_;
};

}  // namespace shapelane::cache
