#pragma once

#include <string>
#include <vector>

#include "providers/backend.hpp"
#include "runtime/cuda_gpu.hpp"
#include "runtime/ort.hpp"

namespace shapelane::cuda {

/// One copy, on a GPU, of the large weights that ONNX Runtime uses as they are in the file. It must
/// outlive the sessions that it is added to.
class SharedWeights {
 public:
  SharedWeights(const Model& model, const Settings& settings, const Gpu& gpu);

  std::size_t bytes() const { return bytes_; }
  void add_to(Ort::SessionOptions& options) const;

 private:
  struct Shared {
    std::string name;
    Handle memory;
    Ort::Value value;
  };

  std::vector<Shared> weights_;
  std::size_t bytes_{};
};

}  // namespace shapelane::cuda
