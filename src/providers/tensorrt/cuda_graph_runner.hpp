#pragma once

#include <optional>
#include <vector>

#include "providers/cuda/streams.hpp"
#include "runtime/ort_session.hpp"

namespace shapelane::tensorrt {

/// Runs a session that has `trt_cuda_graph_enable`, copying inputs and outputs through GPU buffers
/// at fixed addresses. That is necessary because ONNX Runtime replays the addresses of the first
/// run, whatever tensors a later run passes. Every request must supply every input, with the same
/// shapes. Not thread-safe.
class CudaGraphRunner {
 public:
  /// `model` and `session` must outlive this object. `gpu` is the device index. `stream` is the
  /// caller's CUDA stream, if any: each run starts after the work that is already queued there.
  CudaGraphRunner(const Model& model, const OrtSession& session, int gpu,
                  std::optional<void*> stream);

  /// Returns the requested outputs, and waits until they are ready.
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
