#pragma once

#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include <shapelane/report.hpp>

#include "cache/model_cache.hpp"

namespace shapelane {

/// Saves the results of verifying a model's batching and padding, so that a later session does not
/// have to verify them again. The results are an opaque text, kept in the cache or in a compiled
/// folder. The model is not hashed until a member function is called. Thread-safe.
class VerdictStore {
 public:
  /// `padded` has the names of the padded dimensions, with `input:axis` for an unnamed axis.
  /// `report` identifies the selected provider, its options, the runtime and the device, and only
  /// `load` and `save` use it.
  VerdictStore(const cache::ModelCache& cache, std::set<std::string> padded, Report report = {});

  /// Returns the text in the cache or, failing that, in the compiled folder (the output of
  /// `compile`). Empty if neither has an intact text.
  std::string load() const;

  /// Writes `text` to the cache unless it is empty, and ignores any failure.
  void save(std::string_view text) const noexcept;

  /// The most recently used text in `store` for this model and these options, from any provider.
  /// Empty if there is none.
  std::string latest_in(const cache::Store& store) const;

  /// Writes `text` to a compiled folder, where it applies to every provider and device.
  void write_to(const cache::Store& compiled, const std::string& text) const;

 private:
  cache::Key portable_key() const;
  void prepare() const;

  cache::ModelCache cache_;
  std::set<std::string> padded_;
  Report report_;
  mutable std::once_flag prepared_;
  mutable cache::Key key_;
  mutable std::string compiled_text_;
};

}  // namespace shapelane
