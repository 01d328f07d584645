#pragma once

#include <string>
#include <vector>

#include "providers/backend.hpp"
#include "runtime/cuda_gpu.hpp"
#include "runtime/ort.hpp"

namespace shapelane::cuda {

/// One copy of a model's large weights on a GPU, which one executor's ONNX Runtime sessions on that
/// GPU share. It holds only weights that ONNX Runtime uses unchanged, and it must outlive the
/// sessions.
class SharedWeights {
 public:
  /// `graph` is the graph that the sessions run, which is `model`'s or a rewrite of it.
  SharedWeights(const Model& model, const ir::Graph& graph, const Settings& settings,
                const Gpu& gpu);

  std::size_t bytes() const { return bytes_; }
  /// Makes a session that is created with `options` use these weights instead of its own copies.
  void add_to(Ort::SessionOptions& options) const;

 private:
  /// One weight in device memory.
  struct Shared {
    std::string name;
    Handle memory;
    Ort::Value value;
  };

  std::vector<Shared> weights_;
  std::size_t bytes_{};
};

}  // namespace shapelane::cuda
