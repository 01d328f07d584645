#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <vector>

#include <shapelane/generator.hpp>
#include <shapelane/model.hpp>

#include "in_flight.hpp"
#include "interpreter.hpp"

namespace shapelane::python {

/// A thread-safe queue that carries the tokens generated for one request from the generator's
/// thread to a Python thread. Copies refer to the same queue.
class TokenQueue {
 public:
  void push(std::int64_t token) const;
  /// Says that no more tokens will be pushed.
  void end() const;

  /// Waits for a token or for `end`, and then removes and returns all the queued tokens. The result
  /// is empty only after `end`. The caller must hold the GIL, which is released during the wait.
  /// Throws on Ctrl-C, and in a forked child. Only one thread may take at a time.
  std::vector<std::int64_t> take() const;

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable has_changed;
    std::vector<std::int64_t> tokens;
    bool has_ended{};
  };

  const void* process_ = this_process();
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

/// Wraps a C++ `Generator` for the Python class of that name, and releases the GIL while it loads,
/// submits or waits. A *stream* is the generation of tokens for one request. Destroying the wrapper
/// stops all streams, even the running ones, which could otherwise take minutes. The caller must
/// hold the GIL, except for the static functions.
class GeneratorWrapper {
 public:
  GeneratorWrapper(const std::filesystem::path& model, const SessionOptions& session,
                   const GeneratorOptions& options);
  GeneratorWrapper(const GeneratorWrapper&) = delete;
  GeneratorWrapper& operator=(const GeneratorWrapper&) = delete;
  ~GeneratorWrapper() noexcept(false);

  /// Returns a `Model` that serves only to list the names and types of the inputs of `submit`.
  Model request_signature() const;
  /// Starts one stream. Unless `tokens` is null, each token is also pushed there as it is
  /// generated.
  Pending submit(const Tensors& inputs, StreamOptions options, const TokenQueue* tokens);
  Report report() const;

  /// Waits for the streams, or stops them if `cancel`, and frees the model. Ctrl-C stops them.
  void close(bool cancel);

  /// These stop the streams of the generators that Python never freed, and then free them. They are
  /// called after the interpreter has ended.
  static void cancel_all();
  static void free_all();

 private:
  bool is_inherited() const { return process_ != this_process(); }
  /// Throws `closed` if this process can no longer use the generator.
  std::shared_ptr<Generator> open_generator() const;
  /// Stops every stream, including those whose `submit` is still waiting for room in the queue.
  void abandon_streams();

  const void* process_ = this_process();
  bool closed_{};
  std::atomic<bool> abandoned_{};
  InFlight in_flight_;
  std::shared_ptr<Generator> generator_;
  Report final_report_;  ///< Set when `generator_` is freed.
};

}  // namespace shapelane::python
