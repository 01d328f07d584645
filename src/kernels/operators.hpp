#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/ir.hpp"
#include "kernels/kernels.hpp"
#include "runtime/ort.hpp"

namespace shapelane::kernels {

/// Wraps shapelane's fused transformer operators (linear layers, norms, attention and so on, which
/// graph/fused_operators.hpp specifies) as ONNX Runtime custom operators. Each checks its tensors'
/// shapes, allocates its outputs, and leaves the computation to the given CPU or CUDA kernels.
/// `add_to` registers them for a session.
class Operators {
 public:
  /// `provider` is ONNX Runtime's name for the execution provider in whose memory `kernels` works.
  /// `kernels` must outlive this object, and this object must outlive the sessions that use it.
  Operators(const Kernels& kernels, const char* provider);
  Operators(const Operators&) = delete;
  Operators& operator=(const Operators&) = delete;
  ~Operators();

  void add_to(Ort::SessionOptions& options) const { options.Add(domain_); }

 private:
  struct Operator;

  std::vector<std::unique_ptr<Operator>> operators_;
  Ort::CustomOpDomain domain_{fused::domain};
};

/// True if the model may call one of those operators.
inline bool has_fused_operators(const ir::Model& model) {
  return model.opsets.contains(fused::domain);
}

/// Lets a session run the fused operators on the CPU, with `reference_kernels`.
void add_reference_operators(Ort::SessionOptions& options);

}  // namespace shapelane::kernels
