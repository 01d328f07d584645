#pragma once

#include <span>
#include <vector>

#include "providers/cuda/direct_graph.hpp"
#include "providers/cuda/staging.hpp"
#include "runtime/ort_session.hpp"

namespace shapelane::cuda {

/// The ONNX Runtime session, CUDA streams and staging memory that all the lanes (CUDA graphs) of
/// that session share. Only one thread may use them at a time.
struct LaneResources {
  const Model& model;
  const OrtSession& session;
  const Streams& streams;
  const PinnedPool& pinned;
  /// Run options that make ONNX Runtime return as soon as its work is queued on the stream.
  const Ort::RunOptions& without_waiting;
  StagingMemory inputs{};   ///< Device memory for the lanes' inputs.
  StagingMemory outputs{};  ///< Device memory for the lanes' outputs.
  /// Pinned memory in which host inputs are gathered for upload. It is kept between runs, because
  /// the last copy from it may still be queued.
  StagingMemory gathered_inputs{};
};

/// A CUDA graph of one run of the model, with fixed device buffers for its inputs and outputs. It
/// answers every request that has the same input shapes and asks for the same outputs.
///
/// Inputs are copied into the fixed buffers and outputs are copied out. So the caller's memory may
/// move between requests, and one tensor may be both an input and an output. If the caller keeps
/// passing the same device buffers, a second graph, the direct graph, uses them without the copies.
class Lane {
 public:
  /// Constructing a lane runs the model three times: to warm up, to capture, and to check a replay.
  static constexpr int runs_to_prepare = 3;

  /// Captures `request`, and checks that a replay gives `expected`, the host outputs of a run
  /// without a graph. Throws `NotReplayable` if a graph cannot reproduce the run, or an `Error` for
  /// a failure that may be temporary. `resources` must outlive the lane.
  Lane(LaneResources& resources, const Request& request, std::span<const Tensor> expected);

  /// Answers `request` with the direct graph if that was captured on this request's buffers, and
  /// otherwise with the main graph. This waits for the GPU only if an output goes to the host.
  ///
  /// Before every run, call `direct_graph().should_record(request)`, and then
  /// `direct_graph().record` if it returns true. `should_record` notes the request's buffers, so if
  /// it is skipped, the direct graph may be launched on an earlier request's buffers.
  std::vector<Tensor> run(const Request& request) const;

  DirectGraph& direct_graph() { return direct_graph_; }

 private:
  void upload(const Request& request) const;

  LaneResources* resources_;
  StagingBuffers inputs_;
  StagingBuffers outputs_;
  Handle graph_;
  DirectGraph direct_graph_;
};

}  // namespace shapelane::cuda
