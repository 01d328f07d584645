#pragma once

#include <memory>
#include <span>
#include <vector>

#include <shapelane/error.hpp>
#include <shapelane/session.hpp>

#include "in_flight.hpp"
#include "interpreter.hpp"

namespace shapelane::python {

/// Wraps a C++ `Session` for the Python class of that name. The wrapper releases the GIL during
/// calls, lets Ctrl-C interrupt long waits, and tracks the queued requests so that they can all be
/// cancelled. The caller must hold the GIL, except for the static functions.
class SessionWrapper {
 public:
  SessionWrapper(const Model& model, const SessionOptions& options);
  SessionWrapper(const SessionWrapper&) = delete;
  SessionWrapper& operator=(const SessionWrapper&) = delete;
  /// Cancels the queued requests, because nothing is left to receive their outputs.
  ~SessionWrapper() noexcept(false);

  Tensors run(const Tensors& inputs, const RunOptions& options);
  Pending submit(const Tensors& inputs, const RunOptions& options);
  /// `receive` is given each request as it ends, without the GIL. The inputs are moved out of
  /// `requests`, whose elements are left with unspecified contents for the caller to overwrite.
  std::weak_ptr<InFlight::Group> submit_all(std::span<Tensors> requests, const RunOptions& options,
                                            InFlight::Receiver receive);
  /// Without `samples`, warms up from the profiles, and ignores `options`.
  void warm_up(const std::optional<std::vector<Tensors>>& samples, const RunOptions& options);
  Stream open_stream() const;
  Report report() const;
  /// The outputs, with the shapes that ONNX Runtime has inferred where those are available.
  std::vector<TensorInfo> inferred_outputs() const;

  /// True in a child that was forked after the session was made, and so lacks its threads.
  bool is_inherited() const { return process_ != this_process(); }

  /// Waits for the queued requests, or cancels them if `cancel`, and frees the model. Ctrl-C during
  /// the wait cancels the remaining requests.
  void close(bool cancel);

  /// These cancel the queued requests of the sessions that Python never freed, and then free them.
  /// They are called after the interpreter has ended.
  static void cancel_all();
  static void free_all();

 private:
  void require_open() const;
  void cancel_queue();

  const void* process_ = this_process();
  bool merges_{};  ///< True if calls to `run` may be batched with other requests.
  bool closed_{};
  InFlight in_flight_;
  std::shared_ptr<Session> session_;
  /// The report from when the model was loaded or, after `session_` is freed, the final report.
  Report report_;
};

/// The `closed` error for work that needs the threads of a forked child's parent.
Error error_after_fork();

/// Waits for a request without the GIL, and returns whether it has ended. Ctrl-C throws.
bool wait(const Pending& pending, std::optional<Seconds> timeout = {});

}  // namespace shapelane::python
