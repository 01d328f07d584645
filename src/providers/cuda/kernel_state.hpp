#pragma once

#include <string_view>

#include "runtime/ort_session.hpp"

namespace shapelane::cuda {

/// What a model's CUDA kernels keep from one run to the next. A CUDA graph refers to that state, so
/// the state decides how long a graph stays valid.
struct KernelState {
  /// True if a kernel may free one of its buffers when a request is larger than all earlier ones.
  bool grows_buffers;
  /// True if a kernel may be compiled for each new shape, as cuDNN's 16-bit attention is. ONNX
  /// Runtime 1.32 keeps every such kernel until the thread that compiled it ends.
  bool compiles_for_each_shape;
};

/// Finds the state that the model's kernels keep in the given version of ONNX Runtime.
KernelState kernel_state_of(const OrtSessionConfig& config, std::string_view ort_version);

/// True if the graph has an attention operator or a softmax that ONNX Runtime's kernels would run.
bool has_ort_attention(const ir::Graph& graph);

}  // namespace shapelane::cuda
