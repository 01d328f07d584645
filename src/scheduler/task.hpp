#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include <shapelane/tensor.hpp>

#include "base/cancellation.hpp"
#include "base/failure.hpp"
#include "shapes/batch_cost.hpp"

namespace shapelane {

/// One request's work, as the scheduler sees it. The scheduler reads only the fields below, so any
/// kind of work can be batched by deriving from this class. The derived class owns the viewed data.
class Task {
 public:
  /// What the caller receives: the outputs, or the reason that there are none.
  struct Result {
    Tensors outputs;
    std::optional<Failure> failure;
  };

  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  /// Moves the result out. The scheduler calls this once, after the task has run.
  virtual Result take_result() = 0;
  /// The size of the derived object, as a hint for prefetching.
  virtual std::size_t object_bytes() const { return sizeof(Task); }

  /// Only tasks with equal keys share a batch. A task with an empty key always runs by itself.
  std::string_view batch_key;
  /// The sizes that the task is padded to. A task may also join a batch with a larger bucket.
  std::span<const std::int64_t> bucket;
  /// How much of `BatchCost::max_rows` the task takes, which is usually its own batch size.
  std::int64_t rows{1};
};

/// Runs the batches that the scheduler forms, and tells the scheduler their cost. Thread-safe.
class BatchHandler {
 public:
  /// The cost of batches of tasks like `task` that are padded to `bucket`. Returns nothing if such
  /// tasks must now run one at a time. The scheduler calls this with its lock held.
  virtual std::optional<BatchCost> cost_of(const Task& task, const Sizes& bucket) const = 0;

  /// True if a task may be padded beyond its own bucket to join another bucket's batch.
  virtual bool can_join_buckets() const = 0;

  /// Runs tasks that have one batch key. `saturated` is true if there is work for every worker.
  /// `cancellation` is requested once nobody wants the result of any of the tasks.
  virtual void run(std::span<Task* const> tasks, bool saturated,
                   Cancellation& cancellation) noexcept = 0;

 protected:
  ~BatchHandler() = default;
};

}  // namespace shapelane
