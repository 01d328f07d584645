#pragma once

#include <span>
#include <vector>

#include "providers/cuda/shortcut.hpp"
#include "providers/cuda/staging.hpp"
#include "runtime/ort_session.hpp"

namespace shapelane::cuda {

/// What all the lanes of a worker share. One thread uses it at a time.
struct LaneResources {
  const Model& model;
  const OrtSession& session;
  const Streams& streams;
  const PinnedPool& pinned;
  /// Makes a run return once its work is on the stream.
  const Ort::RunOptions& without_waiting;
  StagingMemory inputs{};
  StagingMemory outputs{};
  /// Pinned. It is kept from run to run, as its last copy may still be queued.
  StagingMemory gathered_inputs{};
};

/// One CUDA graph over fixed buffers, for requests with the same shapes and outputs.
/// The caller's memory is copied, so it may move, and be both input and output.
class Lane {
 public:
  /// The runs that making a lane takes.
  static constexpr int runs_to_prepare = 3;

  /// Captures `request`, and checks that a replay gives `answer`: its plain outputs, on the host.
  /// Throws `NotReplayable`, or an `Error` that may pass.
  Lane(LaneResources& resources, const Request& request, std::span<const Tensor> answer);

  /// Takes the shortcut if it has a graph, so that must have noted `request` first.
  std::vector<Tensor> run(const Request& request) const;

  Shortcut& shortcut() { return shortcut_; }

 private:
  void upload(const Request& request) const;

  LaneResources* resources_;
  Staging inputs_;
  Staging outputs_;
  Handle graph_;
  Shortcut shortcut_;
};

}  // namespace shapelane::cuda
