#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/request.hpp"
#include "core/setup.hpp"

namespace shapelane {

/// The position of an output that sessions can return. Throws `bad_input`.
std::size_t find_output(const Model& model, std::string_view name);

/// Checks names, types, devices and shapes against the model and its profiles. Throws `bad_input`.
/// Tensors may be on the host or on `device`. With `batch`, a request on the host may have more
/// rows than the profiles allow, as it can be split.
Request check_request(const Setup& setup, Device device, const Tensors& inputs,
                      const RunOptions& options);

/// Two axes that have one name in the model, but two sizes in a request.
struct Disagreement {
  std::string dimension;
  std::string description;
};

std::optional<Disagreement> find_disagreement(const Model& model, const Request& request);

}  // namespace shapelane
