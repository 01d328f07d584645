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
/// convolution, an embedding table, or the matrix products that share an input. Nodes that share a
/// weight are one layer too. A layer at the higher precision stays in float32 or, for QNN, has
/// 16-bit weights.
struct Layer {
  std::string op;
  std::vector<std::string> nodes;
  std::uint64_t weights{};  ///< The number of elements in its weights.
};

/// Calibrates a model once, and then writes 8-bit versions of it in which chosen layers keep a
/// higher precision. ONNX Runtime's quantizer does the work in a Python child process, driven by
/// the modules in quantizer/.
class Quantizer {
 public:
  /// Prepares the model file `plan.model` for the execution provider named `provider`, and
  /// calibrates it on the requests in `samples`. Working files go in the existing folder `scratch`.
  /// Throws `unavailable` if Python or a package that it needs is missing.
  Quantizer(const Plan& plan, const std::string& provider, const std::vector<Tensors>& samples,
            const std::filesystem::path& scratch);

  const std::vector<Layer>& layers() const { return layers_; }

  /// Measures how much quantizing each layer alone changes the outputs. Returns the indices into
  /// `layers()`, starting with the layer that changes them most.
  std::vector<std::size_t> most_sensitive_first();

  /// Writes a quantized model to `file`. `wide` holds the indices of the layers that keep the
  /// higher precision.
  void build(std::span<const std::size_t> wide, const std::filesystem::path& file);

 private:
  Json call(const char* step, const Json& arguments = Json::object());

  std::unique_ptr<os::PipedProgram> process_;
  std::vector<Layer> layers_;
};

}  // namespace shapelane::quantize
