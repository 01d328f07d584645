#include "process/run_program.hpp"

// Version 1 of Boost.Process is header-only, and version 2 is not.
#define BOOST_PROCESS_USE_STD_FS
#include <boost/asio/io_context.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/streambuf.hpp>
#include <boost/asio/write.hpp>
#include <boost/process/v1/args.hpp>
#include <boost/process/v1/async_pipe.hpp>
#include <boost/process/v1/child.hpp>
#include <boost/process/v1/cmd.hpp>
#include <boost/process/v1/error.hpp>
#include <boost/process/v1/exe.hpp>
#include <boost/process/v1/handles.hpp>
#include <boost/process/v1/io.hpp>
#include <boost/process/v1/search_path.hpp>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <utility>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace shapelane::os {
namespace {

namespace asio = boost::asio;
namespace bp = boost::process::v1;
namespace fs = std::filesystem;

constexpr int signal_base = 128;
constexpr int killed_status = signal_base + 9;

#ifdef _WIN32

/// Quotes an argument as the C runtime expects: backslashes are special only before a quote.
/// Boost 1.91's own quoting breaks an argument that has a space and ends in a backslash.
std::wstring quote_argument(const std::wstring& text) {
  std::wstring word = L"\"";
  std::size_t backslashes = 0;
  for (const wchar_t letter : text) {
    word.append(letter == L'"' ? backslashes + 1 : 0, L'\\') += letter;
    backslashes = letter == L'\\' ? backslashes + 1 : 0;
  }
  return word.append(backslashes, L'\\') += L'"';
}

template <class... Properties>
bp::child launch(const fs::path& file, const std::vector<std::string>& arguments,
                 Properties&&... properties) {
  std::wstring line = quote_argument(file.native());
  for (const std::string& argument : arguments) {
    line += L' ' + quote_argument(path_from_utf8(argument).native());
  }
  return bp::child(bp::cmd = line, bp::std_err > stderr, std::forward<Properties>(properties)...);
}

/// Windows has no signal for this.
void survive_broken_pipes() {}

/// A crash ends a process with the code of its exception, which this maps to the nearest signal.
int status_of(const bp::child& child) {
  const auto code = static_cast<DWORD>(child.native_exit_code());
  return code == STATUS_ACCESS_VIOLATION ? signal_base + SIGSEGV
         : code == STATUS_CONTROL_C_EXIT ? signal_base + SIGINT
         : code >= 0x80000000            ? signal_base + SIGABRT
                                         : static_cast<int>(code);
}

#else

template <class... Properties>
bp::child launch(const fs::path& file, const std::vector<std::string>& arguments,
                 Properties&&... properties) {
  return bp::child(bp::exe = file.native(), bp::args = arguments, bp::std_err > stderr,
                   std::forward<Properties>(properties)...);
}

/// Makes a write to a program that has ended fail, instead of killing this process.
void survive_broken_pipes() { std::signal(SIGPIPE, SIG_IGN); }

int status_of(const bp::child& child) {
  const int status = child.native_exit_code();
  return WIFEXITED(status) ? WEXITSTATUS(status) : signal_base + WTERMSIG(status);
}

#endif

/// `bp::limit_handles` is a global object that each launch writes to, so launches must take turns.
std::mutex launching;

template <class... Properties>
bp::child start(const fs::path& program, const std::vector<std::string>& arguments,
                Properties&&... properties) {
  const fs::path file = program.has_parent_path() ? program : bp::search_path(program);
  if (file.empty()) {
    fail(ErrorCode::failed, fmt::format("cannot start {}: it is not on PATH", quote_path(program)));
  }
  std::error_code error;
  const std::lock_guard lock(launching);
  bp::child child = launch(file, arguments, std::forward<Properties>(properties)..., error);
  if (error) {
    fail(ErrorCode::failed,
         fmt::format("cannot start {}: {}", quote_path(program), error.message()));
  }
  return child;
}

}  // namespace

ProcessResult run_program(const fs::path& program, const std::vector<std::string>& arguments,
                          const std::function<bool()>& should_kill) {
  asio::streambuf output;
  asio::io_context context;
  bp::async_pipe pipe(context);
  bp::child child = start(program, arguments, bp::std_out > pipe);
  // The context stops when the read ends, which is when the child closes its stdout.
  asio::async_read(pipe, output, [](const boost::system::error_code&, std::size_t) {});
  bool killed = false;
  while (!context.stopped() && !killed) {
    context.run_for(std::chrono::milliseconds(100));
    killed = should_kill && should_kill() && !context.stopped();
  }
  if (killed) {
    std::error_code ignored;
    child.terminate(ignored);
  } else {
    child.wait();
  }
  return {killed ? killed_status : status_of(child),
          std::string(static_cast<const char*>(output.data().data()), output.size()), killed};
}

struct PipedProgram::Impl {
  explicit Impl(std::chrono::seconds limit) : timeout(limit) {}

  /// The completion handler for a transfer.
  auto on_transferred() {
    return
        [this](const boost::system::error_code& error, std::size_t) { is_broken = error.failed(); };
  }

  void await_transfer() {
    context.restart();
    context.run_for(timeout);
    if (!context.stopped()) {
      fail(ErrorCode::failed, fmt::format("it did not answer within {} s", timeout.count()));
    }
    if (is_broken) {
      fail(ErrorCode::failed, "its process has ended");
    }
  }

  std::chrono::seconds timeout;
  asio::io_context context{};
  bp::async_pipe input{context};
  bp::async_pipe output{context};
  bp::child child{};
  bool is_broken{};
};

PipedProgram::PipedProgram(const fs::path& program, const std::vector<std::string>& arguments,
                           std::chrono::seconds timeout)
    : impl_(std::make_unique<Impl>(timeout)) {
  survive_broken_pipes();
  // A child that inherited a server's sockets would keep them open after the server closes them.
  impl_->child = start(program, arguments, (bp::std_in < impl_->input),
                       (bp::std_out > impl_->output), bp::limit_handles);
}

PipedProgram::~PipedProgram() = default;

void PipedProgram::write(std::string_view bytes) {
  asio::async_write(impl_->input, asio::buffer(bytes), impl_->on_transferred());
  impl_->await_transfer();
}

void PipedProgram::read(std::span<std::byte> bytes) {
  asio::async_read(impl_->output, asio::buffer(bytes.data(), bytes.size()),
                   impl_->on_transferred());
  impl_->await_transfer();
}

}  // namespace shapelane::os
