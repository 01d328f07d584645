#pragma once

#include <deque>
#include <exception>
#include <optional>
#include <vector>

#include "arrays.hpp"
#include "group_results.hpp"
#include "session_wrapper.hpp"

namespace shapelane::python {

/// Implements Python's `Session.map`. The pipeline reads feeds (dicts of inputs) ahead of the
/// consumer, up to a limit on their count and bytes, submits them to the session in groups, and
/// returns their outputs in order. Call `next` until it returns `None`, and then `finish`. The
/// caller must hold the GIL.
class MapPipeline {
 public:
  /// `max_requests` limits how many feeds are read ahead. With `copy`, arrays in host memory are
  /// copied as they are read, so the iterator may reuse them.
  MapPipeline(SessionWrapper& wrapper, RunOptions options, std::size_t max_requests, bool copy);
  MapPipeline(const MapPipeline&) = delete;
  MapPipeline& operator=(const MapPipeline&) = delete;

  /// Returns a list of the next request's outputs, or `None` after the last. If that request
  /// failed, throws its error, and may then be called again. `feeds` is the Python iterator, and
  /// `converter` is the `shapelane._arrays.ArrayConverter` that converts arrays to and from
  /// tensors. Both are passed on each call, because the garbage collector would not see references
  /// that this class held.
  nb::object next(nb::handle feeds, nb::handle converter);

  /// Throws the error that ended the reading of feeds early, if there was one: the iterator raised
  /// an exception, the session was closed, or the process is a forked child.
  void finish() const;

  /// Cancels the requests that have not started, and discards all outputs that `next` has not
  /// returned.
  void cancel_remaining();

 private:
  /// A feed that has been read: where its request's result will be, or the error from converting
  /// it.
  struct Entry {
    std::shared_ptr<GroupResults> results;
    std::size_t index{};
    std::exception_ptr feed_error;
    std::size_t bytes{};
  };

  /// How much of the read-ahead limit is in use, where 1 is the limit.
  double load() const;
  void read_group(nb::handle feeds, nb::handle converter);
  /// Reads one feed and adds its entry. Returns nothing at the end, or if the feed is invalid.
  std::optional<Tensors> read_one(nb::handle feeds, nb::handle converter);

  SessionWrapper& wrapper_;
  RunOptions options_;
  std::size_t max_requests_;
  bool copy_;
  InputCopier copier_;
  /// The requests that are being read. Its elements are kept between groups, so that each is freed
  /// only when it is replaced.
  std::vector<Tensors> group_;
  std::deque<Entry> entries_;
  std::deque<std::weak_ptr<InFlight::Group>> groups_;  ///< For cancelling their requests.
  std::size_t bytes_{};
  /// The input and output bytes of the requests so far. Their ratio predicts the size of outputs.
  double input_bytes_seen_{};
  double output_bytes_seen_{};
  bool exhausted_{};
  std::exception_ptr early_error_;
};

}  // namespace shapelane::python
