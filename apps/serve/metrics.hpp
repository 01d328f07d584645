#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include <shapelane/report.hpp>

#include "serve/http.hpp"
#include "serve/sequences.hpp"

namespace shapelane::serve {

/// Counts the server's requests and their latencies, and formats the counts for Prometheus.
/// Thread-safe. No label holds text from a client, so the number of series stays small.
class Metrics {
 public:
  using Clock = std::chrono::steady_clock;

  void count_response(Status status);

  /// Call `begin` when an inference request arrives, and pass its result to `end` when the response
  /// is ready.
  Clock::time_point begin(const std::string& model);
  void end(const std::string& model, Clock::time_point start, Status status);

  /// The response to `/metrics`. `reports` has each model's session report, and `sequences` has the
  /// counts of each model with state. Both are keyed by the model's name.
  Response expose(const std::map<std::string, Report>& reports,
                  const std::map<std::string, SequenceCounts>& sequences);

 private:
  static constexpr std::array bucket_seconds = {
      0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0};
  using Counts = std::map<Status, std::uint64_t>;

  /// The counts for one model.
  struct Inferences {
    Counts ended{{Status::ok, 0}};
    std::uint64_t in_flight{};
    /// For successful requests: how many took at most each of `bucket_seconds`, and their total
    /// time.
    std::array<std::uint64_t, bucket_seconds.size()> within{};
    double seconds{};
  };

  std::mutex mutex_;
  Counts responses_;
  std::map<std::string, Inferences> models_;
};

}  // namespace shapelane::serve
