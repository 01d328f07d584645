#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <shapelane/model.hpp>
#include <shapelane/options.hpp>

namespace shapelane::serve {

/// Every model has just this version.
constexpr std::string_view model_version = "1";

/// The protocol's name for a type, such as `FP32`. Empty if the protocol lacks the type.
std::string_view datatype_name(DataType type);

/// A served model's name, inputs and outputs, as its clients see them.
struct Signature {
  /// Throws `bad_setup` if the protocol lacks the type of a required input or of a served output.
  /// An optional input of such a type is left out.
  Signature(std::string model_name, const Model& model, const SessionOptions& options);

  /// The signature as JSON: as the protocol's model metadata, and as Triton's model configuration.
  std::string metadata() const;
  std::string configuration() const;

  std::string name;
  std::vector<TensorInfo> inputs;  ///< The state's inputs are optional.
  std::vector<TensorInfo> outputs;
  /// The inputs that hold state. If there are any, the model has sequences.
  std::vector<std::string> state_inputs;
  /// The outputs that a step of a sequence gets only if it lists them.
  std::vector<std::string> state_outputs;
};

}  // namespace shapelane::serve
