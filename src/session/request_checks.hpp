#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <shapelane/options.hpp>

#include "model/request.hpp"

namespace shapelane {

struct Setup;

/// The index of the output with this name. Throws `bad_input` if it is missing or is not a tensor.
std::size_t find_output(const Model& model, std::string_view name);

/// True if the request fits a profile as it is, or if there are no profiles.
bool fits_a_profile(const Setup& setup, const Request& request);

/// Checks the inputs' names, types, devices and shapes against the model alone, and returns the
/// inputs in the model's order. Throws `bad_input`.
std::vector<const Tensor*> check_inputs(const Model& model, Device device, const Tensors& given);

/// Checks names, types, devices and shapes against the model and its profiles. Throws `bad_input`.
/// Tensors may be on the host or on `device`. If `SessionOptions::batch` is set, a request on the
/// host may have a larger batch size than the profiles allow, because it can be split. If
/// `SessionOptions::pad` is set, such a request may be shorter than the profiles allow.
Request check_request(const Setup& setup, Device device, const Tensors& inputs,
                      const RunOptions& options);

/// Describes an axis whose size is outside the range that the model's graph is built for, which is
/// the likely cause if the request fails. Empty if there is no such axis.
std::string describe_exceeded_limit(const Setup& setup, const Request& request);

/// Two axes that have one name in the model, but two sizes in a request.
struct SizeConflict {
  std::string dimension;
  std::string description;  ///< An error message that names both axes and their sizes.
};

/// Finds requests that give different sizes to input axes that have the same name in the model.
class SharedDimensions {
 public:
  /// `model` must outlive this object.
  explicit SharedDimensions(const Model& model);

  std::optional<SizeConflict> find_conflict(const Request& request) const;

 private:
  /// One axis of one of the model's inputs.
  struct InputAxis {
    std::size_t input;
    std::size_t axis;
  };

  const Model& model_;
  std::vector<std::pair<InputAxis, InputAxis>> pairs_;
};

}  // namespace shapelane
