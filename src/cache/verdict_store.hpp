#pragma once

#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include <shapelane/report.hpp>

#include "cache/model_cache.hpp"

namespace shapelane {

/// Saves the *verdicts* on whether batching and padding change a model's outputs, so that a later
/// session does not have to verify that again. The verdicts are opaque text from `BatchVerifier`.
/// They are kept in the cache, or in a *compiled folder*, which is the output of `compile`. The
/// constructor is cheap, because the model is hashed only on first use. Thread-safe.
class VerdictStore {
 public:
  /// `padded` has the names of the padded dimensions, with `input:axis` for an unnamed axis.
  /// `report` identifies the selected provider, its options, the runtime and the device, and only
  /// `load` and `save` use it.
  VerdictStore(const cache::ModelCache& cache, std::set<std::string> padded, Report report = {});

  /// Returns the text in the cache or, failing that, in the compiled folder that the session's
  /// options name. Empty if neither has an intact text.
  std::string load() const;

  /// Writes `text` to the cache, and ignores any failure. Does nothing if `text` is empty.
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
