#include "generate/stream_scheduler.hpp"

#include <algorithm>
#include <exception>
#include <span>
#include <utility>

#include "base/text.hpp"

namespace shapelane::generation {
namespace {

/// A stream is admitted only if all streams could then run this many steps. That keeps a stream
/// from being preempted as soon as it has started.
constexpr std::int64_t admission_spare_tokens = 64;

Stream& stream_of(const PendingPtr& request) { return dynamic_cast<Stream&>(*request->task); }

Failure cancellation() { return {ErrorCode::cancelled, "the stream was cancelled"}; }

}  // namespace

Task::Result Stream::take_result() {
  if (sequence.failure) {
    return {{}, sequence.failure};
  }
  const std::span<const std::int64_t> answer = sequence.answer();
  return {{{"tokens", Tensor({1, std::ssize(answer)}, std::vector(answer.begin(), answer.end()))}},
          std::nullopt};
}

StreamScheduler::StreamScheduler(Decoder& decoder, Diagnostics& diagnostics,
                                 std::size_t queue_limit)
    : decoder_(decoder),
      diagnostics_(diagnostics),
      queue_limit_(queue_limit),
      thread_([this] { work(); }),
      thread_id_(thread_.get_id()) {}

void StreamScheduler::submit(const PendingPtr& request) {
  request->scheduler = weak_from_this();
  std::unique_lock lock(mutex_);
  if (!is_own_thread()) {
    has_room_.wait(lock, [&] { return closed_ || waiting_.size() < queue_limit_; });
  }
  if (closed_) {
    lock.unlock();
    reject(request, {ErrorCode::closed, "the generator is closed"});
    return;
  }
  waiting_.push_back(request);
  has_work_.notify_one();
}

bool StreamScheduler::cancel(const PendingPtr& request) { return cancel_queued(request, false); }

void StreamScheduler::abandon(const PendingPtr& request) {
  if (!cancel_queued(request, true)) {
    const std::lock_guard lock(mutex_);
    abandoned_.push_back(request);
  }
}

bool StreamScheduler::cancel_queued(const PendingPtr& request, bool even_if_started) {
  std::unique_lock lock(mutex_);
  const auto place = std::ranges::find(waiting_, request);
  if (place == waiting_.end() || (stream_of(request).has_started && !even_if_started)) {
    return false;
  }
  waiting_.erase(place);
  has_room_.notify_one();
  lock.unlock();
  reject(request, cancellation());
  return true;
}

std::size_t StreamScheduler::queued() const {
  const std::lock_guard lock(mutex_);
  return waiting_.size();
}

void StreamScheduler::close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  has_work_.notify_one();
  has_room_.notify_all();
  if (!is_own_thread()) {
    has_drained_.wait(lock, [&] { return is_drained_; });
  }
}

void StreamScheduler::stop() {
  close();
  thread_.join();
}

void StreamScheduler::work() {
  while (wait_for_work()) {
    end_abandoned();
    // Streams that end at once make room for more, so a bound keeps the others from starving.
    for (std::size_t left = queued(); left > 0; --left) {
      const PendingPtr request = admit();
      if (!request) {
        break;
      }
      Sequence& sequence = stream_of(running_.emplace_back(request)).sequence;
      try {
        decoder_.start(sequence);
      } catch (const std::exception&) {
        sequence.failure = Failure::current();
      }
      deliver();
      end_abandoned();
    }
    preempt_until_there_is_room();
    if (const std::vector<Sequence*> sequences = running_sequences(); !sequences.empty()) {
      try {
        decoder_.step(sequences);
      } catch (const std::exception&) {
        for (Sequence* const sequence : sequences) {
          sequence->failure = Failure::current();
        }
      }
      deliver();
    }
  }
}

bool StreamScheduler::wait_for_work() {
  std::unique_lock lock(mutex_);
  const auto has_streams = [&] { return !running_.empty() || !waiting_.empty(); };
  has_work_.wait(lock, [&] { return closed_ || has_streams(); });
  if (has_streams()) {
    return true;
  }
  is_drained_ = true;
  has_drained_.notify_all();
  return false;
}

void StreamScheduler::end_abandoned() {
  std::unique_lock lock(mutex_);
  const std::vector<PendingPtr> abandoned = std::exchange(abandoned_, {});
  lock.unlock();
  for (const PendingPtr& request : abandoned) {
    // A stream may have been preempted, or have ended, since it was abandoned.
    if (std::erase(running_, request) > 0) {
      stream_of(request).sequence.failure = cancellation();
      finish(request);
    } else {
      cancel_queued(request, true);
    }
  }
}

void StreamScheduler::preempt_until_there_is_room() {
  while (running_.size() > 1 && !decoder_.has_room_for(running_sequences(), 0)) {
    diagnostics_.note(
        "the KV caches outgrew the memory budget, so a stream waited and then rebuilt its cache");
    decoder_.release(stream_of(running_.back()).sequence);
    const std::lock_guard lock(mutex_);
    waiting_.push_front(std::move(running_.back()));
    running_.pop_back();
  }
}

PendingPtr StreamScheduler::admit() {
  std::vector<Sequence*> sequences = running_sequences();
  const std::lock_guard lock(mutex_);
  if (waiting_.empty()) {
    return nullptr;
  }
  Stream& stream = stream_of(waiting_.front());
  sequences.push_back(&stream.sequence);
  if (!running_.empty() && !decoder_.has_room_for(sequences, admission_spare_tokens)) {
    return nullptr;
  }
  stream.has_started = true;
  PendingPtr request = std::move(waiting_.front());
  waiting_.pop_front();
  has_room_.notify_one();
  return request;
}

void StreamScheduler::deliver() {
  for (std::size_t i = 0; i < running_.size();) {
    if (const PendingPtr request = running_[i]; is_done(stream_of(request))) {
      std::erase(running_, request);
      finish(request);
    } else {
      ++i;
    }
  }
}

bool StreamScheduler::is_done(Stream& stream) {
  Sequence& sequence = stream.sequence;
  if (sequence.failure || stream.delivered == sequence.answer().size()) {
    return sequence.failure.has_value();
  }
  ++stream.delivered;
  try {
    if ((stream.on_token && !stream.on_token(sequence.tokens.back())) || sequence.has_stopped()) {
      return true;
    }
  } catch (...) {
    sequence.failure = Failure::current();
    return true;
  }
  const bool is_full = std::ssize(sequence.answer()) >= sequence.max_tokens;
  if (is_full && sequence.is_cut_by_context) {
    diagnostics_.warn(fmt::format("a stream was cut off before a stop token, at the limit of {}",
                                  decoder_.context_length()
                                      ? fmt::format("{} positions", sequence.length() - 1)
                                      : fmt::format("{} tokens", sequence.max_tokens)));
  }
  return is_full;
}

void StreamScheduler::finish(const PendingPtr& request) {
  decoder_.release(stream_of(request).sequence);
  end_request(request);
}

std::vector<Sequence*> StreamScheduler::running_sequences() const {
  std::vector<Sequence*> sequences;
  sequences.reserve(running_.size() + 1);
  for (const PendingPtr& request : running_) {
    sequences.push_back(&stream_of(request).sequence);
  }
  return sequences;
}

}  // namespace shapelane::generation
