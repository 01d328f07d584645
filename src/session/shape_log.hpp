#pragma once

#include <future>
#include <mutex>
#include <thread>

#include "base/diagnostics.hpp"
#include "model/request.hpp"
#include "shapes/shape_counts.hpp"

namespace shapelane {

/// Counts the input shapes of a session's requests, and adds the counts to the `shape_log` file
/// once a minute and on destruction, for `tune` to read. Thread-safe.
class ShapeLog {
 public:
  /// `model` and `diagnostics` must outlive the log.
  ShapeLog(const std::filesystem::path& file, const Model& model, Diagnostics& diagnostics);
  ~ShapeLog();

  /// Throws unless `file` is in an existing folder, and is absent, empty, or a shape log for the
  /// same inputs.
  static void check(const std::filesystem::path& file, const Model& model);

  void count(const Request& request);

  /// Adds the new counts to the file. If that fails, this warns and keeps them for the next flush.
  void flush();

 private:
  void keep_flushing(const std::future<void>& end);

  const Model& model_;
  Diagnostics& diagnostics_;
  std::filesystem::path file_;
  std::mutex mutex_;
  ShapeCounts unwritten_;
  std::promise<void> ending_;
  std::jthread writer_;
};

}  // namespace shapelane
