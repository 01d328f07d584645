#include "interpreter.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include <shapelane/log.hpp>

namespace shapelane::python {
namespace {

constexpr Seconds signal_period(0.05);
constexpr std::size_t most_messages = 1000;

struct Shared {
  std::atomic<int> callers{};
  std::atomic<bool> has_chores{};
  std::mutex mutex;
  std::vector<std::shared_ptr<const void>> dropped;
  std::vector<std::pair<LogLevel, std::string>> messages;
  std::condition_variable has_tokens;
  std::vector<std::uint64_t> tokens;
  bool exiting{};
};

// Never destroyed, as the library's threads may outlast the statics.
Shared* shared = nullptr;

/// Before 3.14, an exiting interpreter unwinds a daemon thread that wants the GIL, which aborts at
/// the first `noexcept`. This leaves the thread asleep instead, as later versions do.
template <class Step>
auto or_sleep(const Step& step) {
  struct Trap {
    bool armed = true;
    ~Trap() {
      while (armed) {
        std::this_thread::sleep_for(std::chrono::hours(1));
      }
    }
  } trap;
  const auto result = step();
  trap.armed = false;
  return result;
}

nb::object checked(PyObject* result) {
  if (result == nullptr && PyErr_Occurred() != nullptr) {
    throw nb::python_error();
  }
  return nb::steal(result);
}

void hear(LogLevel level, std::string_view message) {
  const std::lock_guard lock(shared->mutex);
  if (shared->messages.size() < most_messages) {
    shared->messages.emplace_back(level, message);
    shared->has_chores = true;
  }
}

const char* method_for(LogLevel level) {
  return level == LogLevel::warning ? "warning" : level == LogLevel::info ? "info" : "debug";
}

}  // namespace

Unlocked::Unlocked() {
  ++shared->callers;
  state_ = PyEval_SaveThread();
}

Unlocked::~Unlocked() noexcept(false) {
  --shared->callers;
  or_sleep([&] {
    PyEval_RestoreThread(state_);
    return true;
  });
}

bool wait_interruptibly(const std::function<bool(Seconds)>& wait_for,
                        std::optional<Seconds> timeout) {
  const auto start = std::chrono::steady_clock::now();
  for (bool over = wait_for(Seconds(0)); !over;) {
    const Seconds left =
        timeout ? *timeout - Seconds(std::chrono::steady_clock::now() - start) : signal_period;
    if (!(left.count() > 0)) {
      return false;
    }
    {
      const Unlocked unlocked;
      over = wait_for(std::min(left, signal_period));
    }
    if (PyErr_CheckSignals() != 0) {
      throw nb::python_error();
    }
  }
  return true;
}

nb::object call(nb::handle function, nb::handle first, nb::handle second) {
  return checked(or_sleep([&] {
    return PyObject_CallFunctionObjArgs(function.ptr(), first.ptr(), second.ptr(), nullptr);
  }));
}

nb::object next_of(nb::handle iterator) {
  return checked(or_sleep([&] { return PyIter_Next(iterator.ptr()); }));
}

std::shared_ptr<const void> drop_later(std::shared_ptr<const void> held) {
  const void* const address = held.get();
  return {address, [held = std::move(held)](const void* /*address*/) mutable {
            const std::lock_guard lock(shared->mutex);
            shared->dropped.push_back(std::move(held));
            shared->has_chores = true;
          }};
}

void catch_up() {
  if (!shared->has_chores) {
    return;
  }
  std::unique_lock lock(shared->mutex);
  const auto dropped = std::exchange(shared->dropped, {});
  const auto messages = std::exchange(shared->messages, {});
  shared->has_chores = false;
  lock.unlock();
  for (const auto& [level, text] : messages) {
    const nb::object logger = nb::module_::import_("shapelane._runtime").attr("logger");
    call(logger.attr(method_for(level)),
         checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace")));
  }
}

void post(std::uint64_t token) {
  const std::lock_guard lock(shared->mutex);
  shared->tokens.push_back(token);
  shared->has_tokens.notify_one();
}

std::vector<std::uint64_t> take_posted() {
  const Unlocked unlocked;
  std::unique_lock lock(shared->mutex);
  shared->has_tokens.wait(lock, [] { return !shared->tokens.empty() || shared->exiting; });
  return std::exchange(shared->tokens, {});
}

void attach() {
  // A child starts afresh: the threads that held its parent's locks are not there.
  if (std::exchange(shared, new Shared) == nullptr) {
    set_log_callback(hear);
  }
}

const void* this_process() { return shared; }

void wait_for_callers() {
  {
    const std::lock_guard lock(shared->mutex);
    shared->exiting = true;
  }
  shared->has_tokens.notify_all();
  while (shared->callers > 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace shapelane::python
