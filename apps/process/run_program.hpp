#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shapelane::os {

/// The outcome of a child process that `run_program` ran.
struct ProcessResult {
  int status;          ///< The exit status, or 128 plus the signal that ended the process.
  std::string output;  ///< Everything that the process wrote to stdout.
  bool killed;         ///< True if the process was killed because of `should_kill`.
};

/// Runs a program, given by path or by a bare name on PATH, without a shell, and waits for it to
/// end. `should_kill` is called about ten times a second, and the program is killed when it returns
/// true. Throws `failed` if the program cannot be started.
ProcessResult run_program(const std::filesystem::path& program,
                          const std::vector<std::string>& arguments,
                          const std::function<bool()>& should_kill = {});

/// A long-running child process, whose stdin and stdout are pipes to this process. The destructor
/// kills the child. Not thread-safe.
class PipedProgram {
 public:
  /// Starts a program, given by path or by a bare name on PATH, without a shell, or throws
  /// `failed`. The child inherits stderr, but no other file or socket. `timeout` applies to each
  /// `write` and `read`. Except on Windows, this process ignores SIGPIPE from then on.
  PipedProgram(const std::filesystem::path& program, const std::vector<std::string>& arguments,
               std::chrono::seconds timeout);
  ~PipedProgram();

  /// `write` sends all of `bytes` to the child's stdin, and `read` fills `bytes` from its stdout.
  /// Both block, and throw `failed` if the child ends first or the timeout passes. The object must
  /// not be used after that.
  void write(std::string_view bytes);
  void read(std::span<std::byte> bytes);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace shapelane::os
