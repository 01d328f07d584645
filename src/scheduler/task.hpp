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

/// One request's work, as the scheduler sees it. The scheduler forms batches from the fields below
/// alone, so any kind of work can be batched by deriving from this class. The derived class owns
/// the data that `batch_key` and `bucket` point to.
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
  /// The size that each padded dimension, such as the sequence length, is rounded up to. A task may
  /// also join a batch with a larger bucket. If batches have a fixed `BatchCost::capacity`, this
  /// instead holds one number: how much of that capacity the task takes.
  std::span<const std::int64_t> bucket;
  /// How much the task counts towards the maximum batch size. This is its own batch size or, with
  /// sequence packing, the number of tokens that it takes.
  std::int64_t rows{1};
};

/// Runs the batches that the scheduler forms, and tells the scheduler their cost. Thread-safe.
class BatchHandler {
 public:
  /// The accepted batch sizes and the estimated cost of a run, for tasks with the batch key of
  /// `task` that are padded to the sizes in `bucket`. Returns nothing if such tasks must now run
  /// one at a time. The scheduler calls this with its lock held.
  virtual std::optional<BatchCost> cost_of(const Task& task, const Sizes& bucket) const = 0;

  /// True if a task may be padded beyond its own bucket to join another bucket's batch.
  virtual bool can_join_buckets() const = 0;

  /// Runs tasks that have one batch key as a batch, and stores each result in its task. `saturated`
  /// is true if there is enough work for all the batches that may run concurrently. `cancellation`
  /// is requested once nobody wants the result of any of the tasks.
  virtual void run(std::span<Task* const> tasks, bool saturated,
                   Cancellation& cancellation) noexcept = 0;

 protected:
  ~BatchHandler() = default;
};

}  // namespace shapelane
