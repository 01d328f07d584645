#include "map_pipeline.hpp"

#include <algorithm>
#include <utility>

#include <shapelane/error.hpp>

#include "tensor/elements.hpp"

namespace shapelane::python {
namespace {

/// The read-ahead limit, for inputs and their predicted outputs together. A slow consumer lets
/// that many outputs pile up. Even in half-empty blocks, they then stay under the amount of pinned
/// memory at which a CUDA session starts to copy its outputs.
constexpr double max_bytes = 256 << 20;
/// The read-ahead limit until the first request has shown how large the outputs are.
constexpr std::size_t max_initial_requests = 16;

constexpr std::size_t copy_block_bytes = 32 << 10;
constexpr std::size_t max_group_size = 128;
/// While outputs are ready, more feeds are read only below this load, so that they form a group.
constexpr double refill_load = 1 - 1.0 / 64;
/// A group is submitted after this time, so that a slow iterator does not delay earlier feeds.
constexpr Seconds max_read_time(0.001);

}  // namespace

MapPipeline::MapPipeline(SessionWrapper& wrapper, RunOptions options, std::size_t max_requests,
                         bool copy)
    : wrapper_(wrapper),
      options_(std::move(options)),
      max_requests_(max_requests),
      copy_(copy),
      copier_(copy_block_bytes) {}

nb::object MapPipeline::next(nb::handle feeds, nb::handle converter) {
  if (wrapper_.is_inherited()) {
    // The error ends the generator, even if the generator yields its requests' errors.
    entries_.clear();
    exhausted_ = true;
    early_error_ = std::make_exception_ptr(error_after_fork());
  }
  const auto is_ready = [&](Seconds time) {
    const Entry& first = entries_.front();
    return !first.results || first.results->wait_for(first.index, time);
  };
  const auto must_wait = [&] { return entries_.empty() || !is_ready(Seconds(0)); };
  if (!exhausted_ && load() <= refill_load) {
    read_group(feeds, converter);
  }
  while (!exhausted_ && load() < 1 && must_wait()) {
    read_group(feeds, converter);
  }
  if (entries_.empty()) {
    return nb::none();
  }
  if (must_wait()) {
    wait_interruptibly(is_ready);
  }
  const Entry entry = std::move(entries_.front());
  entries_.pop_front();
  bytes_ -= entry.bytes;
  run_deferred_work();
  if (!entry.results) {
    std::rethrow_exception(entry.feed_error);
  }
  nb::list arrays;
  for (Tensor& output : entry.results->outputs(entry.index)) {
    arrays.append(to_output(std::move(output), converter));
  }
  input_bytes_seen_ += static_cast<double>(entry.bytes);
  output_bytes_seen_ += static_cast<double>(entry.results->output_bytes(entry.index));
  return arrays;
}

void MapPipeline::finish() const {
  if (early_error_) {
    std::rethrow_exception(early_error_);
  }
}

void MapPipeline::cancel_remaining() {
  for (const std::weak_ptr<InFlight::Group>& each : std::exchange(groups_, {})) {
    if (const auto group = each.lock(); group && !wrapper_.is_inherited()) {
      std::ranges::for_each(group->unfinished(), &Pending::cancel);
    }
  }
  entries_.clear();
  group_.clear();
  run_deferred_work();
}

double MapPipeline::load() const {
  const bool has_estimate = input_bytes_seen_ > 0;
  const std::size_t limit =
      has_estimate ? max_requests_ : std::min(max_requests_, max_initial_requests);
  const double growth = has_estimate ? 1 + output_bytes_seen_ / input_bytes_seen_ : 1;
  return std::max(static_cast<double>(entries_.size()) / static_cast<double>(limit),
                  static_cast<double>(bytes_) * growth / max_bytes);
}

void MapPipeline::read_group(nb::handle feeds, nb::handle converter) {
  const auto end = std::chrono::steady_clock::now() + max_read_time;
  const std::size_t first = entries_.size();
  std::size_t size = 0;
  do {
    if (std::optional<Tensors> request = read_one(feeds, converter)) {
      group_.resize(std::max(group_.size(), size + 1));
      group_[size++] = std::move(*request);
    }
  } while (!exhausted_ && load() < 1 && size < max_group_size &&
           std::chrono::steady_clock::now() < end);
  if (size == 0) {
    return;
  }
  try {
    const auto results = std::make_shared<GroupResults>(size, options_.outputs);
    for (std::size_t place = first, index = 0; place < entries_.size(); ++place) {
      if (!entries_[place].feed_error) {
        entries_[place].results = results;
        entries_[place].index = index++;
      }
    }
    while (!groups_.empty() && groups_.front().expired()) {
      groups_.pop_front();
    }
    groups_.push_back(wrapper_.submit_all(std::span(group_).first(size), options_,
                                          std::bind_front(&GroupResults::store, results)));
  } catch (const Error&) {
    // The session has closed. The outputs of earlier requests are returned before this error.
    entries_.resize(first);
    group_.clear();
    exhausted_ = true;
    early_error_ = std::current_exception();
  }
  if (PyErr_CheckSignals() != 0) {
    throw nb::python_error();
  }
}

std::optional<Tensors> MapPipeline::read_one(nb::handle feeds, nb::handle converter) {
  nb::object feed;
  try {
    feed = next_of(feeds);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) {
      throw;
    }
    early_error_ = std::current_exception();
  }
  if (!feed.is_valid()) {
    exhausted_ = true;
    return std::nullopt;
  }
  try {
    Tensors request = to_request(feed, converter, copy_ ? &copier_ : nullptr);
    // The extra byte makes the sum safe to divide by.
    bytes_ += entries_.emplace_back(Entry{.bytes = 1 + bytes_of(request)}).bytes;
    return request;
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) {
      throw;
    }
    entries_.push_back({.feed_error = std::current_exception()});
  } catch (const Error&) {
    entries_.push_back({.feed_error = std::current_exception()});
  }
  return std::nullopt;
}

}  // namespace shapelane::python
