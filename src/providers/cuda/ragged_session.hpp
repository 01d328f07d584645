#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "base/dedicated_thread.hpp"
#include "kernels/cuda/cuda_operators.hpp"
#include "providers/backend.hpp"
#include "providers/cuda/staging.hpp"
#include "runtime/ort_session.hpp"

namespace shapelane::cuda {

/// Runs a model with sequence packing on one GPU. Each run takes a row: the tokens of several
/// sequences, concatenated without padding between them. The model is ragged, which means that it
/// accepts any number of tokens. A row's size is that number, including the unused tokens at its
/// end, and is read from `Request::load.elements`.
///
/// Several workers share one ONNX Runtime session. A worker holds what one row in flight needs: a
/// CUDA stream, input and output buffers, and a CUDA graph over those for each row size. All the
/// graphs keep their intermediate tensors in the session's one arena, so an event makes them run in
/// turn. That costs little, because a full row fills the GPU, and one worker's copies still overlap
/// another's kernels.
class RaggedSession {
 public:
  /// `setup` holds the ragged model and its options, and must have a `ragged_layout`. `setup` and
  /// `pinned` must outlive this object.
  RaggedSession(const Setup& setup, Settings settings, const Gpu& gpu, const PinnedPool& pinned,
                std::size_t workers);
  RaggedSession(const RaggedSession&) = delete;
  RaggedSession& operator=(const RaggedSession&) = delete;
  ~RaggedSession();

  const Placement& placement() const { return session_->placement(); }

  /// Creates every worker's buffers and CUDA graph for the size of `row`, and returns how many runs
  /// of the model that took. Prepare the longest row first, so that the others reuse its memory. An
  /// input that is on the device, such as a KV cache, must be the same tensor in every run. Not
  /// thread-safe.
  std::uint64_t prepare(const Request& row);

  /// True if rows of this prepared size run as a CUDA graph.
  bool has_graphs(std::int64_t tokens) const;
  /// The most bytes of output that a run of `row`, or of a row of its size, copies to the host.
  std::size_t output_bytes(const Request& row) const;

  /// Runs a row of a prepared size on the worker with this index. Outputs on the host are views of
  /// pinned memory, and the others are new tensors on this GPU. Each output is trimmed to the
  /// tokens or sequences that the row uses. Threads may call this concurrently, each with a
  /// different worker.
  std::vector<Tensor> run(std::size_t worker, const Request& row);

 private:
  /// One worker's buffers and CUDA graph for one row size.
  struct RowLane {
    StagingBuffers inputs;
    /// The model's last outputs are small, and serve to detect a NaN or an infinity. The buffers
    /// are in reverse order, so that one copy covers those outputs and the used part of the first
    /// output.
    StagingBuffers outputs;
    /// For each input, the device tensor that every run uses in place, or else an empty tensor.
    std::vector<Tensor> resident{};
    Handle graph{};  ///< Null if ONNX Runtime has to launch the kernels.
  };

  /// What one row in flight needs.
  struct RowWorker {
    RowWorker(const Gpu& gpu, std::optional<void*> caller_stream) : streams(gpu, caller_stream) {}

    Streams streams;
    StagingMemory inputs{};
    StagingMemory outputs{};
    StagingMemory gathered_inputs{};
    std::map<std::int64_t, RowLane> lanes{};  ///< By the number of tokens.
  };

  void add_lanes(const Request& row);
  void capture_and_check(std::size_t worker, const Request& row, std::span<const Tensor> expected);
  void stop_capturing(const std::string& reason);
  void compute(const RowLane& lane, const Streams& streams);
  void queue_kernels(const RowLane& lane) const;
  void copy_outputs(const RowLane& lane, const Request& row, const Streams& streams,
                    std::span<Tensor> outputs) const;
  StagingBuffers::Part used_part(const RowLane& lane, const Request& row, std::size_t output) const;

  const Setup& setup_;
  const PinnedPool& pinned_;
  Streams streams_;  ///< ONNX Runtime's stream, on which the graphs are also captured.
  kernels::CudaOperators operators_;
  Ort::RunOptions without_waiting_;
  std::optional<OrtSession> session_;
  /// Outlives the graphs, because ONNX Runtime keeps some kernels' state for each thread.
  DedicatedThread capture_thread_;
  bool capturing_{};
  std::deque<RowWorker> workers_;
  std::mutex arena_mutex_;  ///< Held while work that uses the arena is queued.
  Handle arena_is_free_;    ///< An event that follows the last such work.
};

}  // namespace shapelane::cuda
