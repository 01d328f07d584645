#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/kernels.hpp"
#include "runtime/ort.hpp"

namespace shapelane::kernels {

/// The attributes of a fused operator's node. Each operator reads only its own.
struct Attributes {
  explicit Attributes(const Ort::ConstKernelInfo& node);

  fused::Activation activation;
  bool is_gated;
  float epsilon;
  bool is_rms;
  fused::WideOutput wide;
  int heads;
  int kv_heads;
  bool is_interleaved;
  float scale;
  int head_size;
  int column;
  int vocabulary;
  fused::SequenceReduction reduction;
};

/// One run of a fused operator's node.
struct OperatorCall {
  Ort::KernelContext context;
  const Attributes& attributes;
  const Kernels& kernels;
  void* stream;
};

/// How ONNX Runtime sees one fused operator.
struct OperatorSchema {
  const char* name;
  /// `UNDEFINED` stands for an input that may have several types.
  std::vector<ONNXTensorElementDataType> inputs;
  std::size_t required_inputs;  ///< The inputs after these are optional.
  std::vector<ONNXTensorElementDataType> outputs;
  /// Reads the node's tensors into the kernel's arguments, and runs the kernel. Throws if the
  /// shapes do not fit.
  void (*run)(const OperatorCall& call);
};

std::span<const OperatorSchema> operator_schemas();

}  // namespace shapelane::kernels
