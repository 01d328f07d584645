#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "generate/decoder.hpp"
#include "scheduler/pending.hpp"

namespace shapelane::generation {

/// One request to generate tokens, as the scheduler holds it.
struct Stream final : Task {
  Result take_result() override;

  Sequence sequence;
  std::function<bool(std::int64_t)> on_token;
  std::size_t delivered{};  ///< The number of generated tokens that have been passed on.
  bool has_started{};
};

/// Schedules generation with continuous batching. A stream is one request to generate tokens. In a
/// loop, one thread admits waiting streams in arrival order, runs a decoding step for all running
/// streams, and ends the finished ones. If their KV caches outgrow the memory budget, the newest
/// stream is preempted: it loses its cache and waits at the front of the queue.
///
/// A call on a `Pending`, the caller's handle to a stream, can keep the scheduler alive for longer
/// than the decoder. The owner must therefore call `stop` before it destroys the decoder.
class StreamScheduler final : public RequestQueue {
 public:
  StreamScheduler(Decoder& decoder, Diagnostics& diagnostics, std::size_t queue_limit);

  /// Queues a request whose task is a `Stream`. Blocks while the queue is full, unless it is called
  /// on the scheduler's thread, as from `on_token`.
  void submit(const PendingPtr& request);

  void try_run_here(const PendingPtr& /*request*/) override {}
  /// Cancels a stream that has not started. Returns false if it has.
  bool cancel(const PendingPtr& request) override;
  /// Stops a stream, even one that is running.
  void abandon(const PendingPtr& request) override;

  std::size_t queued() const;
  bool is_own_thread() const { return std::this_thread::get_id() == thread_id_; }

  /// Rejects all later streams. Except on the scheduler's thread, it waits for the earlier ones to
  /// end.
  void close();
  /// Closes the scheduler and joins its thread. Never call this from a callback.
  void stop();

 private:
  void work();
  /// Returns false once the scheduler is closed and has nothing left to run.
  bool wait_for_work();
  void end_abandoned();
  void preempt_until_there_is_room();
  /// Takes the first waiting stream, if the decoder has room for it.
  PendingPtr admit();
  /// Passes on each running stream's new token, and ends the streams that are done.
  void deliver();
  bool is_done(Stream& stream);
  void finish(const PendingPtr& request);
  /// Takes a request out of the queue and ends it. Returns false if it is not queued.
  bool cancel_queued(const PendingPtr& request, bool even_if_started);
  std::vector<Sequence*> running_sequences() const;

  Decoder& decoder_;
  Diagnostics& diagnostics_;
  std::size_t queue_limit_;
  std::vector<PendingPtr> running_;  ///< Oldest first. Only the scheduler's thread uses this.

  mutable std::mutex mutex_;
  std::deque<PendingPtr> waiting_;
  std::vector<PendingPtr> abandoned_;
  bool closed_{};
  bool is_drained_{};
  std::condition_variable has_work_;
  std::condition_variable has_room_;
  std::condition_variable has_drained_;
  std::jthread thread_;
  std::thread::id thread_id_;
};

}  // namespace shapelane::generation
