#pragma once

#include <optional>
#include <vector>

#include "providers/cuda/streams.hpp"
#include "runtime/ort_session.hpp"

namespace shapelane::tensorrt {

/// Runs a session on GPU buffers that never move. With `trt_cuda_graph_enable`, ONNX Runtime
/// replays its first run's addresses, whatever tensors a later run is given.
/// Every request must have the same shapes, and one thread may use it at a time.
class Replay {
 public:
  /// `model` and `session` must outlive this.
  Replay(const Model& model, const OrtSession& session, int gpu, std::optional<void*> stream);

  std::vector<Tensor> run(const Request& request);

 private:
  /// Leaves all of the model's outputs in `outputs_`.
  void compute(const Request& request);

  const Model& model_;
  const OrtSession& session_;
  cuda::Streams streams_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
};

}  // namespace shapelane::tensorrt
