#include "session/request_checks.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "session/length_masks.hpp"
#include "session/stream.hpp"
#include "setup/buckets.hpp"
#include "setup/setup.hpp"
#include "shapes/points.hpp"
#include "tensor/elements.hpp"

namespace shapelane {
namespace {

[[noreturn]] void refuse(std::string_view what, std::string_view hint = {}) {
  fail(ErrorCode::bad_input, what, hint);
}

void check_device(std::string_view role, const TensorInfo& info, Device given, Device allowed) {
  if (given == Device{}) {
    return;
  }
  if (given != allowed) {
    refuse(fmt::format("{} {} is on {}, but the session runs on {}", role, quote(info.name),
                       describe(given), describe(allowed)));
  }
  if (info.type == DataType::string) {
    refuse(fmt::format("{} {} holds strings, which stay on the host", role, quote(info.name)));
  }
}

void check_type(std::string_view role, const TensorInfo& info, const Tensor& tensor) {
  if (tensor.type() != info.type || info.type == DataType::undefined) {
    refuse(fmt::format("{} {} is {}, but the model's is {}", role, quote(info.name),
                       to_string(tensor.type()), describe(info)));
  }
}

void check_shape(const TensorInfo& info, const Shape& shape) {
  if (!info.shape) {
    return;
  }
  if (shape.size() != info.shape->size()) {
    refuse(fmt::format("input {} has rank {} (shape {}), but the model takes rank {}: {}",
                       quote(info.name), shape.size(), describe(shape), info.shape->size(),
                       describe(info)),
           shape.size() + 1 == info.shape->size() ? "if it is one item, add its batch axis" : "");
  }
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (const auto size = (*info.shape)[axis].size; size && *size != shape[axis]) {
      refuse(fmt::format("input {} has {} on axis {}, but the model takes only {}: {}",
                         quote(info.name), shape[axis], axis, *size, describe(info)));
    }
  }
}

/// As in `input 'x' has 9 on axis 1 (length)`.
std::string describe_outlier(const Model& model, const Bounds& bounds, const OutOfRange& outlier) {
  const std::string place =
      outlier.is_value ? fmt::format("as element {}", outlier.index)
                       : fmt::format("on axis {} ({})", outlier.index,
                                     printable(bounds.inputs[outlier.input][outlier.index].label));
  return fmt::format("input {} has {} {}", quote(model.inputs()[outlier.input].name),
                     outlier.number, place);
}

/// The entry that a profile would need to accept the outlier.
Profile widened(const Model& model, Bounds bounds, const OutOfRange& outlier) {
  const Range wider = {std::min(outlier.range.min, outlier.number), outlier.range.opt,
                       std::max(outlier.range.max, outlier.number)};
  Profile profile;
  if (!outlier.is_value) {
    return profile.set_range(bounds.inputs[outlier.input][outlier.index].label, wider);
  }
  bounds.values[outlier.input][outlier.index] = wider;
  for (std::size_t i = 0; i < selectors.size(); ++i) {
    profile.set_shape_values(model.inputs()[outlier.input].name, selectors[i],
                             bounds.values_at(outlier.input, range_points[i]));
  }
  return profile;
}

void check_shape_tensors_on_host(const Setup& setup, const Request& request) {
  for (const Bounds& bounds : setup.bounds) {
    for (const auto& [input, ranges] : bounds.values) {
      if (const Tensor* const tensor = request.inputs[input]; is_on_device(tensor)) {
        refuse(fmt::format("input {} is on {}, where its values cannot be held to the profile",
                           quote(setup.model.inputs()[input].name), describe(tensor->device())),
               "keep shape tensors on the host");
      }
    }
  }
}

/// Widens `bounds` to the requests on the host that can be split or padded until they fit.
Bounds after_splitting_and_padding(const Setup& setup, Bounds bounds) {
  const bool pads_up = pads_up_to_profiles(setup);
  for (std::vector<Bounds::Axis>& axes : bounds.inputs) {
    for (Bounds::Axis& axis : axes) {
      if (axis.range && !setup.options.batch.empty() && setup.batched.contains(axis.label)) {
        axis.range->max = INT64_MAX;
      }
      if (axis.range && pads_up && setup.padded.contains(axis.label)) {
        axis.range->min = std::min<std::int64_t>(axis.range->min, 1);
      }
    }
  }
  return bounds;
}

void check_profiles(const Setup& setup, const Request& request) {
  check_shape_tensors_on_host(setup, request);
  const auto can_fit = [&](const Bounds& bounds) {
    return !first_out_of_range(after_splitting_and_padding(setup, bounds), request.inputs);
  };
  if (fits_a_profile(setup, request) ||
      (is_on_host(request) && std::ranges::any_of(setup.bounds, can_fit))) {
    return;
  }
  std::vector<std::string> lines;
  std::string hint;
  for (const Bounds& bounds : setup.bounds) {
    const OutOfRange outlier = first_out_of_range(bounds, request.inputs).value();
    lines.push_back(fmt::format(
        "{}, but {} allows {} to {}", describe_outlier(setup.model, bounds, outlier),
        setup.bounds.size() == 1 ? "the profile" : fmt::format("profile {}", lines.size() + 1),
        outlier.range.min, outlier.range.max));
    hint = fmt::format("widen it to {} in --profile, or change the input",
                       shell_quote(widened(setup.model, bounds, outlier).to_string()));
  }
  if (lines.size() == 1) {
    refuse(lines.front(), hint);
  }
  refuse("the request fits none of the profiles", fmt::to_string(fmt::join(lines, "\n")));
}

void check_buffers_apart(const Tensors& buffers) {
  for (auto first = buffers.begin(); first != buffers.end(); ++first) {
    for (auto second = std::next(first); second != buffers.end(); ++second) {
      if (overlap(first->second, second->second)) {
        refuse(fmt::format("the buffers for outputs {} and {} overlap", quote(first->first),
                           quote(second->first)));
      }
    }
  }
}

/// Lists each chosen output once and in the model's order, so that equal choices share a lane.
std::vector<Request::Output> check_outputs(const Setup& setup, Device device,
                                           const RunOptions& options) {
  const Model& model = setup.model;
  const auto& named = options.outputs.empty() ? setup.options.outputs : options.outputs;
  for (const std::string& name : named) {
    find_output(model, name);
  }
  for (const auto& [name, buffer] : options.buffers) {
    find_output(model, name);
  }
  check_buffers_apart(options.buffers);
  std::vector<Request::Output> outputs;
  for (std::size_t index = 0; index < model.outputs().size(); ++index) {
    const TensorInfo& info = model.outputs()[index];
    if (!named.empty() && std::ranges::find(named, info.name) == named.end() &&
        !options.buffers.contains(info.name)) {
      continue;
    }
    if (info.type == DataType::undefined) {
      find_output(model, info.name);
    }
    Request::Output output{index, options.output_device, nullptr};
    if (const auto buffer = options.buffers.find(info.name); buffer != options.buffers.end()) {
      check_type("the buffer for output", info, buffer->second);
      output = {index, buffer->second.device(), &buffer->second};
    }
    if (options.stream && setup.is_state_output(index)) {
      output.device = options.stream->impl().device;
    }
    check_device("output", info, output.device, device);
    outputs.push_back(output);
  }
  return outputs;
}

}  // namespace

std::vector<const Tensor*> check_inputs(const Model& model, Device device, const Tensors& given) {
  std::vector<const Tensor*> inputs(model.inputs().size());
  for (const auto& [name, tensor] : given) {
    const std::optional<std::size_t> index = index_of(model.inputs(), name);
    if (!index) {
      refuse(fmt::format("the model has no input {}", quote(name)),
             suggest(name, names_of(model.inputs())));
    }
    const TensorInfo& info = model.inputs()[*index];
    check_type("input", info, tensor);
    check_device("input", info, tensor.device(), device);
    check_shape(info, tensor.shape());
    inputs[*index] = &tensor;
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (const TensorInfo& info = model.inputs()[i]; inputs[i] == nullptr && !info.optional) {
      refuse(fmt::format("input {} is missing: {}", quote(info.name), describe(info)));
    }
  }
  return inputs;
}

std::size_t find_output(const Model& model, std::string_view name) {
  const std::optional<std::size_t> index = index_of(model.outputs(), name);
  if (!index) {
    refuse(fmt::format("the model has no output {}", quote(name)),
           suggest(name, names_of(model.outputs())));
  }
  if (model.outputs()[*index].type == DataType::undefined) {
    refuse(fmt::format("output {} is not a tensor, and only tensors are supported", quote(name)),
           "name the other outputs with --output, or export the model without sequences and maps");
  }
  return *index;
}

bool fits_a_profile(const Setup& setup, const Request& request) {
  return setup.bounds.empty() || std::ranges::any_of(setup.bounds, [&](const Bounds& bounds) {
           return !first_out_of_range(bounds, request.inputs);
         });
}

Request check_request(const Setup& setup, Device device, const Tensors& inputs,
                      const RunOptions& options) {
  Request request{check_inputs(setup.model, device, inputs), check_outputs(setup, device, options)};
  request.has_device_state = options.stream && options.stream->impl().device != Device{};
  check_profiles(setup, request);
  check_length_masks(setup.model, request);
  return request;
}

std::string describe_exceeded_limit(const Setup& setup, const Request& request) {
  if (!setup.analysis) {
    return {};
  }
  for (const auto& [input, axis, least, most] : setup.analysis->size_limits()) {
    if (const std::int64_t size = request.inputs[input]->shape()[axis];
        size < least || size > most) {
      const TensorInfo& info = setup.model.inputs()[input];
      const std::string& name = info.shape.value()[axis].name;
      return fmt::format("input {} has {} on axis {}{}, but the model takes at {} {}",
                         quote(info.name), size, axis,
                         name.empty() ? "" : fmt::format(" ({})", printable(name)),
                         size < least ? "least" : "most", size < least ? least : most);
    }
  }
  return {};
}

SharedDimensions::SharedDimensions(const Model& model) : model_(model) {
  // For each name, the axes that later axes are compared with: every earlier axis, up to the first
  // that belongs to a required input.
  std::map<std::string_view, std::vector<InputAxis>> leaders;
  for (std::size_t input = 0; input < model.inputs().size(); ++input) {
    const auto& declared = model.inputs()[input].shape;
    for (std::size_t axis = 0; declared && axis < declared->size(); ++axis) {
      if ((*declared)[axis].name.empty()) {
        continue;
      }
      std::vector<InputAxis>& earlier = leaders[(*declared)[axis].name];
      for (const InputAxis leader : earlier) {
        pairs_.emplace_back(leader, InputAxis{input, axis});
      }
      if (earlier.empty() || model.inputs()[earlier.back().input].optional) {
        earlier.push_back({input, axis});
      }
    }
  }
}

std::optional<SizeConflict> SharedDimensions::find_conflict(const Request& request) const {
  const auto size_at = [&](InputAxis at) { return request.inputs[at.input]->shape()[at.axis]; };
  const auto describe_axis = [&](InputAxis at) {
    return fmt::format("{} on axis {} of input {}", size_at(at), at.axis,
                       quote(model_.inputs()[at.input].name));
  };
  for (const auto& [first, second] : pairs_) {
    if (request.inputs[first.input] != nullptr && request.inputs[second.input] != nullptr &&
        size_at(first) != size_at(second)) {
      const std::string& name = (*model_.inputs()[first.input].shape)[first.axis].name;
      return SizeConflict{name, fmt::format("dimension {} is {}, but {}", quote(name),
                                            describe_axis(first), describe_axis(second))};
    }
  }
  return std::nullopt;
}

}  // namespace shapelane
