#pragma once

#include <deque>
#include <exception>
#include <optional>

#include "engine.hpp"

namespace shapelane::python {

/// The loop behind `Session.map`. It reads feeds ahead, within a count and a number of bytes, hands
/// them to the session in groups, and gives the answers back in order.
class Pipeline {
 public:
  Pipeline(Engine& engine, RunOptions options, std::size_t most_requests, bool copy);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  /// The next answer, or `None` after the last. Throws that request's error, and can then go on.
  /// The Python objects are passed each time, so that this holds none for the collector to miss.
  nb::object next(nb::handle feeds, nb::handle bridge);

  /// Throws whatever ended the feeds early.
  void finish() const;

  /// Cancels the requests that have not started.
  void abandon();

 private:
  struct Entry {
    std::optional<Pending> pending;
    std::exception_ptr refusal;
    std::size_t bytes{};
  };

  /// How full it is, where 1 is the limit.
  double load() const;
  void read_group(nb::handle feeds, nb::handle bridge);
  /// Adds an entry, and returns its request if the feed makes one.
  std::optional<Tensors> read_one(nb::handle feeds, nb::handle bridge);

  Engine& engine_;
  RunOptions options_;
  std::size_t most_requests_;
  bool copy_;
  std::deque<Entry> entries_;
  std::size_t bytes_{};
  /// The bytes of the requests answered so far, and of their answers, which foretell the rest.
  double bytes_asked_{};
  double bytes_answered_{};
  bool exhausted_{};
  std::exception_ptr early_end_;
};

}  // namespace shapelane::python
