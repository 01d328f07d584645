#pragma once

#include <optional>
#include <string>

#include "base/diagnostics.hpp"
#include "model/model.hpp"

namespace shapelane::cuda {

/// A model that is rewritten to compute in float16 on CUDA.
struct Float16Model {
  /// Has the original's inputs and outputs, and then some small outputs called *probes*. If a probe
  /// holds an infinity or a NaN, the other outputs may be wrong.
  Model model;
  std::string summary;  ///< Says which operators compute in which type, for the report.
};

/// Fuses a transformer's layers if `may_fuse`, and converts the rest of the model as far as that is
/// safe. Returns nothing if no node changes its type. Notes say why nodes stay in float32.
std::optional<Float16Model> convert_to_float16(const Model& model, bool may_fuse,
                                               Diagnostics& diagnostics);

}  // namespace shapelane::cuda
