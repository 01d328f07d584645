// How the module lives with the interpreter. The library's threads never take the GIL: they leave
// what needs it here, and Python's own threads pick it up.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

namespace shapelane::python {

namespace nb = nanobind;
using Seconds = std::chrono::duration<double>;

/// Releases the GIL for a call into the library. The process does not exit during one.
class Unlocked {
 public:
  Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() noexcept(false);

 private:
  PyThreadState* state_;
};

/// Repeats `wait_for` without the GIL until it returns true or the time is up. Ctrl-C throws.
bool wait_interruptibly(const std::function<bool(Seconds)>& wait_for,
                        std::optional<Seconds> timeout = {});

/// Calls into Python, in a way that is safe for a daemon thread while the interpreter exits.
nb::object call(nb::handle function, nb::handle first, nb::handle second = {});
/// Returns an invalid object at the end.
nb::object next_of(nb::handle iterator);

/// An owner that any thread may drop. `held` itself is dropped by a later `catch_up`.
std::shared_ptr<const void> drop_later(std::shared_ptr<const void> held);

/// Drops what `drop_later` has left, and passes the library's messages to `logging`.
void catch_up();

/// Any thread may post a token. `take_posted` waits for some, without the GIL.
void post(std::uint64_t token);
std::vector<std::uint64_t> take_posted();

/// Starts hearing the library's messages. Call it at import, and again in a forked child.
void attach();

/// Tells a forked child from its parent.
const void* this_process();

/// Returns once no thread is in the library.
void wait_for_callers();

}  // namespace shapelane::python
