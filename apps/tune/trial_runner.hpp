#pragma once

#include <chrono>
#include <filesystem>
#include <string>

#include <shapelane/error.hpp>

#include "base/files.hpp"
#include "tune/child_task.hpp"
#include "tune/tune.hpp"

namespace shapelane::tune {

/// How a child process ended. `hung` means that the child exceeded its own timeout. `out_of_time`
/// means that the time for all of tuning ran out, or that the user interrupted.
enum class ChildStatus { finished, failed, crashed, hung, out_of_time };

/// How a child process ended, and the results that it had printed by then.
struct ChildResult {
  ChildStatus status{};
  Message results = Message::object();  ///< All of the child's lines of JSON, merged.
  std::string error_message{};          ///< Why the status is not `finished`.
  /// The code of the error that the child reported, if it reported one.
  ErrorCode code = ErrorCode::failed;
};

/// Runs the tasks of `shapelane tune`, such as timing one configuration, in child processes, one at
/// a time. The *budget* is the wall-clock time for all of tuning. A child is killed when the budget
/// runs out, or after its own timeout, which is a third of the budget but at least 3 seconds. The
/// runner owns the temporary folder that the children share.
class TrialRunner {
 public:
  /// Starts the budget's clock. Both references must outlive the runner.
  TrialRunner(const TuneOptions& tune_options, const TuneCallbacks& callbacks);

  const std::filesystem::path& folder() const { return folder_.path(); }

  Seconds spent() const;
  /// The rest of the budget, which is zero once the user has interrupted.
  Seconds left() const;

  /// Runs `task` in a new copy of this program, with the model and session options of `plan`, and
  /// waits for the result. The child uses a cache in `folder()`, and writes no shape log or trace.
  ChildResult run_task(const ChildTask& task, Plan plan) const;

  /// Runs any program that prints its results as lines of JSON, under the same time limits. `words`
  /// are its command-line arguments.
  ChildResult run(const std::filesystem::path& program,
                  const std::vector<std::string>& words) const;

 private:
  const TuneOptions& tune_options_;
  const TuneCallbacks& callbacks_;
  std::chrono::steady_clock::time_point start_;
  TemporaryFolder folder_;
};

}  // namespace shapelane::tune
