#pragma once

#include "kernels/cuda/cuda_kernels.hpp"
#include "kernels/operators.hpp"

namespace shapelane::kernels {

/// shapelane's float16 custom operators (fused linear layers, norms, attention and so on) for ONNX
/// Runtime's CUDA provider on one GPU. `add_to` registers them for a session. Nothing is compiled
/// or loaded until an operator runs. This object must outlive the sessions that use it.
class CudaOperators {
 public:
  /// Compiled kernels are kept in `cache`. `diagnostics` must outlive this object.
  CudaOperators(const cuda::Gpu& gpu, std::optional<cache::Store> cache, Diagnostics& diagnostics)
      : library_(gpu, std::move(cache), diagnostics), kernels_(library_, traits_of(gpu)) {}

  void add_to(Ort::SessionOptions& options) const { operators_.add_to(options); }

 private:
  KernelLibrary library_;
  CudaKernels kernels_;
  Operators operators_{kernels_, "CUDAExecutionProvider"};
};

}  // namespace shapelane::kernels
