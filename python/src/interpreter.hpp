// Handles the GIL, signals, forks and interpreter exit. The library's threads never take the GIL.
// They queue any work that needs the GIL here, and Python's own threads carry it out later.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace shapelane::python {

namespace nb = nanobind;
using Seconds = std::chrono::duration<double>;

/// Releases the GIL, which the caller must hold, for the duration of a call into the library. At
/// exit, the process waits until every such call has returned.
class GilRelease {
 public:
  GilRelease();
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;
  /// Retakes the GIL. If the interpreter is exiting, Python may end a daemon thread here by
  /// unwinding its stack. The destructor then puts the thread to sleep forever, because the process
  /// would abort at the first `noexcept` frame.
  ~GilRelease() noexcept(false);

 private:
  PyThreadState* state_;
};

/// Calls `step(*owner)` without the GIL. Another thread's `close` cannot free the object meanwhile.
template <class Object, class Step>
auto without_gil(std::shared_ptr<Object> owner, const Step& step) {
  const GilRelease released;
  // This is declared last, so that if it is the last owner, the model is freed without the GIL.
  const std::shared_ptr<Object> object = std::move(owner);
  return step(*object);
}

/// Calls `wait_for` repeatedly, and checks for Ctrl-C between calls, which throws. Every call that
/// may block runs without the GIL. Returns true when `wait_for` does, or false when `timeout` has
/// passed.
bool wait_interruptibly(const std::function<bool(Seconds)>& wait_for,
                        std::optional<Seconds> timeout = {});

/// Makes a Python string. Text from a model or a vendor may not be UTF-8, so bad bytes are escaped.
inline nb::object to_text(std::string_view text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

/// Calls into Python, in a way that is safe for a daemon thread while the interpreter exits.
nb::object call(nb::handle function, nb::handle first, nb::handle second = {});
/// Advances a Python iterator as safely as `call`. Returns an invalid object at the end.
nb::object next_of(nb::handle iterator);

/// Wraps `held`, whose destructor needs the GIL, in a pointer that any thread may release. A later
/// `run_deferred_work` then releases `held`.
std::shared_ptr<const void> defer_release(std::shared_ptr<const void> held);

/// Releases the objects that `defer_release` has queued, and passes the library's queued log
/// messages to `logging`. The caller must hold the GIL.
void run_deferred_work();

/// Announces, from any thread, that a request has ended. `token` is Python's id for the request.
void post_completion(std::uint64_t token);
/// Waits without the GIL for `post_completion`, and returns the ids that have been posted. Once the
/// process is exiting, the result may be empty.
std::vector<std::uint64_t> take_completions();

/// Creates this file's queues, and starts collecting the library's log messages. Call this at
/// import, and again in a forked child.
void init_process_state();

/// Returns an identifier that differs between a forked child and its parent.
const void* this_process();

/// Called at exit. Wakes `take_completions`, and waits until no Python thread is inside the
/// library.
void wait_for_callers();

}  // namespace shapelane::python
