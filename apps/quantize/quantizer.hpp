#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <shapelane/plan.hpp>

#include "base/json.hpp"
#include "process/run_program.hpp"

namespace shapelane::quantize {

/// A group of nodes that is quantized to 8 bits, or kept at a higher precision, as a whole: a
/// convolution, an embedding table, or the matrix products that share an input. A layer at the
/// higher precision is *wide*. It stays in float32 or, for QNN, has 16-bit weights.
struct Layer {
  std::string op;
  std::vector<std::string> nodes;
  std::uint64_t weights{};  ///< The number of elements in its weights.
};

/// ONNX Runtime's quantizer with a calibrated model. It runs in a child process of Python, and the
/// modules in quantizer/ drive it.
class Quantizer {
 public:
  /// Prepares the plan's model for `provider`, and calibrates it on `samples`. The quantizer keeps
  /// its files in `scratch`. Throws `unavailable` if no Python has the packages.
  Quantizer(const Plan& plan, const std::string& provider, const std::vector<Tensors>& samples,
            const std::filesystem::path& scratch);

  const std::vector<Layer>& layers() const { return layers_; }

  /// The indices of the layers, starting with the layer whose rounding changes the outputs most.
  std::vector<std::size_t> most_sensitive_first();

  /// Writes the quantized model in which the layers with these indices are kept wide.
  void build(std::span<const std::size_t> wide, const std::filesystem::path& file);

 private:
  Json call(const char* step, const Json& arguments = Json::object());

  std::unique_ptr<os::PipedProgram> process_;
  std::vector<Layer> layers_;
};

}  // namespace shapelane::quantize
