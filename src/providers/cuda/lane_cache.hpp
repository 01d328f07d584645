#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/dedicated_thread.hpp"
#include "base/diagnostics.hpp"
#include "providers/cuda/kernel_state.hpp"
#include "providers/cuda/lane.hpp"
#include "providers/cuda/shape_history.hpp"
#include "providers/lane_stats.hpp"

namespace shapelane::cuda {

/// The run counts for the report, summed over all the ONNX Runtime sessions on CUDA.
struct WorkerStats {
  /// The counts of the CUDA graphs for one combination of input shapes and requested outputs.
  struct Graph {
    std::string shapes;
    LaneStats stats;
  };

  LaneStats plain;  ///< The runs without a CUDA graph.
  std::map<LaneKey, Graph> graphs;
  std::uint64_t executions{};
  std::uint64_t warm_up_runs{};
};

/// A bounded cache of the lanes of one ONNX Runtime session. A lane is a CUDA graph for one
/// combination of input shapes and requested outputs. The cache captures a lane for shapes that
/// recur, unless the inputs and outputs exceed 256 MiB. When it is full, a much more frequent shape
/// evicts the least frequently used lane. Not thread-safe.
///
/// A graph refers to buffers and compiled code that the model's kernels keep between runs. If those
/// may be freed, all lanes become stale, and are captured again on demand. No lane is created or
/// rebuilt after a run turns out not to be replayable, or after three captures in a row fail.
class LaneCache {
 public:
  /// Runs a request on the session without a lane. Host outputs must be ready when it returns.
  using PlainRun = std::function<std::vector<Tensor>(const Request&)>;

  /// `capacity` is the largest number of lanes. `kernels` says whether the model's kernels
  /// reallocate buffers for larger requests, and whether they are compiled for each shape.
  LaneCache(LaneResources resources, PlainRun plain, std::size_t capacity, KernelState kernels,
            Diagnostics& diagnostics);

  /// Answers the request on its lane, which is captured first if the request's shapes recur.
  /// Returns nothing if the request gets no lane. Use `run_plainly` or another session in that
  /// case.
  std::optional<std::vector<Tensor>> run(const Request& request);

  /// Captures a lane for each of `samples` that can have one, until the cache is full.
  void warm_up(std::span<const Request> samples);

  /// Runs the request without a lane. Every such run of the session must go through this function,
  /// because a request that is larger than all earlier requests may make the lanes stale.
  std::vector<Tensor> run_plainly(const Request& request);

  /// Adds this cache's run counts to `total`. Any thread may call this function at any time.
  void add_to(WorkerStats& total) const;

 private:
  /// A lane and its counts. The entry stays in the cache when its lane becomes stale.
  struct Entry {
    std::optional<Lane> lane;  ///< Empty while the lane is stale.
    std::string shapes;
    LaneStats stats;
    std::uint32_t misses{};  ///< The batches that have arrived since the lane became stale.
  };

  std::vector<Tensor> run_for_expected_outputs(const Request& request);
  bool is_too_large(const LaneKey& key, const Request& request) const;
  bool should_capture(const LaneKey& key, const Request& request);
  bool make_room(const LaneKey& key);
  void make_lanes_stale();
  void limit_compiled_kernels(const LaneKey& key);
  void prepare(const LaneKey& key, const Request& request);
  void on_capture_thread(const std::function<void()>& work);
  void stop_capturing(const std::string& reason);

  LaneResources resources_;
  PlainRun plain_run_;
  /// Every capture runs on this thread. ONNX Runtime 1.32 keeps cuDNN's attention kernels in a
  /// thread-local cache, so a graph that outlived its capturing thread would launch unloaded code.
  std::optional<DedicatedThread> capture_thread_{std::in_place};
  /// The shapes for which the capture thread may hold compiled kernels.
  std::set<LaneKey> compiled_;
  std::size_t capacity_;
  KernelState kernels_;
  Diagnostics& diagnostics_;
  /// Held to add or remove an entry, and by `add_to`. It is never held during a call to the GPU.
  mutable std::mutex entries_mutex_;
  std::map<LaneKey, Entry> entries_;
  ShapeFrequency frequency_;
  LargestShapes largest_shapes_;
  bool capturing_{true};
  int failures_in_a_row_{};
  /// Recent shapes whose outputs turned out to be too large for a lane.
  std::set<LaneKey> too_large_;
  std::atomic<std::uint64_t> executions_{};
  std::atomic<std::uint64_t> warm_up_runs_{};
};

}  // namespace shapelane::cuda
