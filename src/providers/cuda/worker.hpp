#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "providers/backend.hpp"
#include "providers/cuda/executed_graph.hpp"
#include "providers/cuda/kernel_state.hpp"
#include "providers/cuda/lane_cache.hpp"
#include "providers/cuda/shared_weights.hpp"

namespace shapelane::kernels {
class CudaOperators;
}

namespace shapelane::cuda {

/// What all the CUDA workers of one model share. Everything that it refers to must outlive them.
struct WorkerContext {
  OrtSessionConfig ort;  ///< Describes the user's model, before any rewrite.
  KernelState kernels;
  const ExecutedGraph& graph;
  /// The fused operators for the worker's GPU, or null if `graph` uses none.
  const kernels::CudaOperators* fused_operators;
  const PinnedPool& pinned;
  Diagnostics& diagnostics;
  /// If true, it is an error when the user asks for CUDA graphs and the model cannot have them.
  bool strict;
};

/// One ONNX Runtime session on one GPU, with its own stream and its own cache of lanes (CUDA
/// graphs, one for each recurring shape). It answers a request by replaying a lane if it can, and
/// otherwise by a plain run, which uses no graph. It is thread-safe.
class Worker {
 public:
  /// A fallback worker has no lanes. It runs the requests for which regular workers have no lane,
  /// so that cuDNN does not compile attention kernels for every shape.
  enum class Role { regular, fallback };

  /// `settings` holds the CUDA provider's options. `weights` is a copy of the model's weights on
  /// this GPU for the session to share, and must outlive the worker. If it is null, the session
  /// loads its own.
  Worker(const WorkerContext& context, Settings settings, const Gpu& gpu,
         const SharedWeights* weights, Role role);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  int gpu_index() const { return streams_.gpu().index(); }
  const OrtSession& session() const { return *session_; }
  bool has_lanes() const { return lanes_.has_value(); }

  /// True if the worker runs one request at a time. If it runs requests concurrently, another
  /// worker on the same GPU would add no throughput.
  bool is_one_at_a_time() const { return one_at_a_time_; }

  /// Answers the request, on a lane if it gets one. The outputs are ready on return, unless all
  /// tensors are on the device and the caller set `user_compute_stream`. That stream then waits for
  /// them.
  std::vector<Tensor> run(const Request& request);
  /// Answers the request on a lane, or returns nothing if the request gets no lane.
  std::optional<std::vector<Tensor>> replay(const Request& request);
  /// Runs the request without a lane, to verify batching or padding. `add_to` omits these runs.
  std::vector<Tensor> run_for_check(const Request& request);
  /// Captures a lane for each sample that can have one, until the cache is full. A worker without
  /// lanes runs each sample once.
  void warm_up(std::span<const Request> samples);

  /// Adds this worker's run counts to `stats`, without waiting for a request that is running.
  void add_to(WorkerStats& stats) const;

 private:
  class RequestScope;

  std::optional<std::vector<Tensor>> answer(const Request& request, bool lane_only);
  void load(bool on_our_stream, const SharedWeights* weights);
  std::vector<Tensor> run_plainly(const Request& request);
  std::vector<Tensor> upload_inputs(Request& request) const;
  bool must_wait(const Request& request) const;

  WorkerContext context_;
  Settings settings_;
  Role role_;
  Streams streams_;
  Ort::RunOptions without_waiting_;
  std::optional<OrtSession> session_;
  std::vector<bool> inputs_read_on_host_;
  std::optional<LaneCache> lanes_;
  /// True if the session runs on this worker's CUDA stream. Its graphs and its plain runs then
  /// share scratch memory and library handles, so `mutex_` must serialize the requests.
  bool one_at_a_time_{};
  std::mutex mutex_;
  LaneStats plain_stats_;
  std::atomic<std::uint64_t> plain_warm_up_runs_{};
};

}  // namespace shapelane::cuda
