#include "serve/sequences.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace shapelane::serve {
namespace {

constexpr std::size_t max_remembered_expired = 1024;

}  // namespace

Stream Sequences::begin_step(const SequenceStep& step, const Session& session) {
  const std::lock_guard lock(mutex_);
  expire();
  const auto found = step.starts ? start(step.id, session) : open_.find(step.id);
  if (found == open_.end() || found->second.is_ending) {
    refuse_unopened(step.id);
  }
  Sequence& sequence = found->second;
  stop_idling(sequence);
  ++sequence.steps;
  sequence.is_ending = step.ends;
  return sequence.stream;
}

void Sequences::end_step(const SequenceStep& step, const Stream& stream, bool succeeded) {
  const std::lock_guard lock(mutex_);
  const auto found = open_.find(step.id);
  // The sequence may have been closed or started again while the step was under way.
  if (found == open_.end() || &found->second.stream.impl() != &stream.impl()) {
    return;
  }
  if (succeeded ? step.ends : step.starts) {
    open_.erase(found);
    return;
  }
  Sequence& sequence = found->second;
  sequence.is_ending = sequence.is_ending && !step.ends;
  if (--sequence.steps == 0) {
    sequence.idle = idle_.insert(idle_.end(), {step.id, Clock::now()});
  }
}

SequenceCounts Sequences::counts() {
  const std::lock_guard lock(mutex_);
  expire();
  counts_.open = open_.size();
  return counts_;
}

void Sequences::expire() {
  const Clock::time_point now = Clock::now();
  while (!idle_.empty() && now - idle_.front().since > limits_.idle_time) {
    open_.erase(idle_.front().id);
    expired_.splice(expired_.end(), idle_, idle_.begin());
    if (expired_.size() > max_remembered_expired) {
      expired_.pop_front();
    }
    ++counts_.expired;
  }
}

/// As in Triton, a sequence that is already open starts again.
Sequences::Table::iterator Sequences::start(const std::string& id, const Session& session) {
  if (const auto earlier = open_.find(id); earlier != open_.end()) {
    stop_idling(earlier->second);
    open_.erase(earlier);
  }
  if (open_.size() >= limits_.open) {
    ++counts_.refused;
    fail(
        ErrorCode::busy,
        fmt::format("sequence {} cannot start, as the model already has {} open", id, open_.size()),
        "end sequences with 'sequence_end', or raise --max-sequences");
  }
  std::erase_if(expired_, [&](const Idle& each) { return each.id == id; });
  ++counts_.started;
  return open_.emplace(id, Sequence{session.open_stream()}).first;
}

void Sequences::refuse_unopened(const std::string& id) const {
  if (std::ranges::find(expired_, id, &Idle::id) != expired_.end()) {
    fail(ErrorCode::bad_input,
         fmt::format("sequence {} has expired, as it was idle for over {} s", id,
                     limits_.idle_time.count()),
         "start it again with 'sequence_start', or raise --sequence-timeout");
  }
  fail(ErrorCode::bad_input, fmt::format("sequence {} has not been started, or has ended", id),
       "set 'sequence_start' in a sequence's first request");
}

void Sequences::stop_idling(Sequence& sequence) {
  if (sequence.idle) {
    idle_.erase(*sequence.idle);
    sequence.idle.reset();
  }
}

}  // namespace shapelane::serve
