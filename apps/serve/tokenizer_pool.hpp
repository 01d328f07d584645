#pragma once

#include <condition_variable>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "requests/tokenizer.hpp"

namespace shapelane::serve {

/// A thread pool for tasks that need a model's tokenizer, so that the server's I/O threads never
/// wait for one. Each thread has its own `Tokenizer`, which runs in a child process. The pool
/// starts with one thread. When tasks pile up it adds more, up to one for every four cores and at
/// most four in all. Thread-safe.
class TokenizerPool {
 public:
  /// A task must not throw.
  using Task = std::function<void(Tokenizer&)>;

  /// Starts the first tokenizer from the model's `folder`, and waits until it is ready. Throws
  /// `unavailable` if it cannot start.
  explicit TokenizerPool(std::filesystem::path folder);
  /// Waits for the tasks that have started, and drops the others.
  ~TokenizerPool();

  /// Queues a task. Tasks start in order of `priority`, and then of arrival. Priority 1 is the most
  /// urgent, 2 is the next, and 0 comes last.
  void submit(std::uint64_t priority, Task task);

 private:
  void add_thread();
  void run_tasks(Tokenizer& tokenizer);

  std::filesystem::path folder_;
  std::size_t max_threads_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::multimap<std::uint64_t, Task> tasks_;  ///< By the rank of their priority.
  bool is_stopping_{};
  std::vector<std::jthread> threads_;
};

}  // namespace shapelane::serve
