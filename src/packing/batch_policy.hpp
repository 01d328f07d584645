#pragma once

#include <atomic>
#include <mutex>
#include <string>

#include "packing/batch.hpp"

namespace shapelane {

class Diagnostics;

/// The error that `strict` raises when merging or padding is found to change answers. A batch that
/// fails with this error is not retried.
struct UnsafeBatchError : Error {
  using Error::Error;
};

/// Records whether a session may merge requests into a batch and whether it may pad them, and on
/// what basis: a proof from the graph, the user's trust, or sampled checks against requests run
/// alone. A failed check turns its feature off for the rest of the session or, with the option
/// `strict`, makes the batches that need the feature fail. Thread-safe.
class BatchPolicy {
 public:
  /// The state of merging, or of padding. Only the policy changes it.
  struct Feature {
    /// True if the feature's answers must be compared with those of requests run alone.
    bool needs_checks() const { return !proven && !trusted; }

    const char* name;         ///< `merging` or `padding`.
    const char* flag;         ///< The command-line flag that asks for the feature.
    const char* consequence;  ///< What happens once the feature is off, for the warning.
    bool configured;          ///< True if there is a dimension to merge along, or to pad.
    bool proven;              ///< True if the graph analysis has proven the feature safe.
    bool trusted;             ///< True if the user has set `trust_merging` or `trust_padding`.
    /// With `strict`, an unsafe feature stays in use, so that its batches fail.
    std::atomic<bool> in_use{configured};
    std::atomic<bool> safe{true};  ///< False once `disable` has marked the feature.
    std::string why_unsafe{};
  };

  /// `setup` has the session's options and the graph analysis, and `layout` the batched and padded
  /// axes. If the graph itself rules out a configured feature, this warns or, with `strict`,
  /// throws.
  BatchPolicy(const Setup& setup, const BatchLayout& layout);

  bool merges() const { return merging.in_use; }
  bool pads() const { return padding.in_use; }
  /// True if every feature in use is proven, so that no batch needs a sampled check.
  bool is_proven() const { return (!merges() || merging.proven) && (!pads() || padding.proven); }

  /// False if `batch` is merged or padded, and that feature is marked unsafe. With `strict`, this
  /// throws `UnsafeBatchError` instead of returning false.
  bool allows(const Batch& batch) const;

  /// Marks a feature as unsafe and, without `strict`, turns it off with a warning. Does nothing to
  /// a feature that is proven or not configured.
  void disable(Feature& feature, const std::string& reason);
  /// Returns an empty string if the feature has not been disabled.
  std::string why_disabled(const Feature& feature) const;

  /// Fills in the report's `merging` and `padding`.
  void describe(Report& report) const;

  Feature merging;
  Feature padding;

 private:
  bool allows(const Feature& feature) const;

  Diagnostics& diagnostics_;
  bool strict_;
  mutable std::mutex mutex_;
};

}  // namespace shapelane
