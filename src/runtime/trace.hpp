#pragma once

#include <atomic>
#include <filesystem>

#include "base/files.hpp"
#include "runtime/ort.hpp"

namespace shapelane {

/// Turns on ONNX Runtime's profiler for one session, and saves the trace under the user's file
/// name.
///
/// The profiler adds a timestamp to the file name that it is given, and leaves that file behind
/// when loading fails. So the profiler writes into a temporary folder that this object owns.
class ProfilerTrace {
 public:
  /// Enables profiling in `options`. `traces_written` counts the traces of all the sessions that
  /// share `file`, and must outlive this object.
  ProfilerTrace(const std::filesystem::path& file, std::atomic<std::size_t>& traces_written,
                Ort::SessionOptions& options);

  /// Ends profiling, and moves the trace to the user's file. A failure is only logged.
  ///
  /// Several sessions may share that file, as when each shape is compiled into its own session. If
  /// it is `trace.json`, the first session to finish writes that name, the second `trace.2.json`,
  /// and so on. A session that never ran takes no number: its trace is kept as `trace.json` only if
  /// no session that ran has written one, and a later trace replaces it.
  void finish(Ort::Session& session, bool has_run) const noexcept;

 private:
  std::atomic<std::size_t>& traces_written_;
  std::filesystem::path file_;
  TemporaryFolder folder_;
};

}  // namespace shapelane
