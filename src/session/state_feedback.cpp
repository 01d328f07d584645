#include "session/state_feedback.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "graph/symbolic/inference.hpp"
#include "providers/device_slicer.hpp"
#include "setup/setup.hpp"
#include "tensor/elements.hpp"

namespace shapelane {
namespace {

constexpr const char* give_first_value = "give that input in the stream's first step";

/// Why a session whose executor takes device tensors must keep its state on the host, if it must.
std::optional<std::string_view> obstacle_to_device_state(const Setup& setup,
                                                         const Executor& executor, bool is_proven) {
  const auto is_copyable = [&](const StatePair& pair) {
    return can_pack(setup.model.inputs()[pair.input].type);
  };
  if (executor.slicer() == nullptr) {
    return "only the cuda provider keeps it on the GPU";
  }
  if (executor.gpu_indices().size() > 1) {
    return "a step may run on any of the GPUs";
  }
  if (!is_proven) {
    return "the sampled checks of merging and padding read it";
  }
  if (!std::ranges::all_of(setup.state, is_copyable)) {
    return "it holds strings, or numbers of under 8 bits";
  }
  return std::nullopt;
}

bool fits_declaration(const TensorInfo& info, const Shape& shape) {
  const auto fits = [](const Dimension& declared, std::int64_t size) {
    return declared.size.value_or(size) == size;
  };
  return !info.shape || std::ranges::equal(*info.shape, shape, fits);
}

}  // namespace

StateFeedback::StateFeedback(const Setup& setup, const Executor& executor, bool is_proven)
    : setup_(setup), executor_(executor) {
  if (setup.state.empty() || executor.device() == Device{}) {
    return;
  }
  if (const auto obstacle = obstacle_to_device_state(setup, executor, is_proven)) {
    setup.diagnostics.note(
        fmt::format("streams keep their state in host memory, because {}", *obstacle));
  } else {
    device_ = executor.device();
  }
}

StateFeedback::Step StateFeedback::add_state(const std::vector<Tensor>& state, Tensors& inputs,
                                             RunOptions& options) const {
  Step step;
  if (options.outputs.empty()) {
    options.outputs = setup_.options.outputs;
  }
  for (std::size_t i = 0; i < setup_.state.size(); ++i) {
    const TensorInfo& input = setup_.model.inputs()[setup_.state[i].input];
    const std::string& output = setup_.model.outputs()[setup_.state[i].output].name;
    const bool is_asked_for = std::ranges::count(options.outputs, output) > 0;
    if (options.buffers.contains(output) || (is_asked_for && options.output_device != Device{})) {
      fail(ErrorCode::bad_input,
           fmt::format("output {} is the stream's state, which a step returns only in new host "
                       "memory",
                       quote(output)),
           "give it no buffer, and ask for it with no output device");
    }
    if (is_asked_for) {
      step.returned.push_back(output);
    } else if (!options.outputs.empty()) {
      options.outputs.push_back(output);
    }
    if (!state.empty()) {
      inputs.try_emplace(input.name, state[i]);
    } else if (!input.optional && !inputs.contains(input.name)) {
      step.assumed.resize(setup_.state.size());
      inputs.emplace(input.name, zeros_for(setup_.state[i].input, inputs, step.assumed[i]));
    }
  }
  return step;
}

std::vector<Tensor> StateFeedback::take_state(const Step& step, Tensors& outputs) const {
  std::vector<Tensor> state;
  state.reserve(setup_.state.size());
  for (std::size_t i = 0; i < setup_.state.size(); ++i) {
    const TensorInfo& input = setup_.model.inputs()[setup_.state[i].input];
    const auto output = outputs.find(setup_.model.outputs()[setup_.state[i].output].name);
    const Tensor& value = output->second;
    // A state that changes its shape, such as a KV cache, had no batch size on the assumed axis.
    const bool was_misjudged =
        !step.assumed.empty() && step.assumed[i] && *step.assumed[i] != value.shape();
    if (was_misjudged || !fits_declaration(input, value.shape())) {
      fail(ErrorCode::bad_input,
           fmt::format("output {} has the shape {}, which does not fit the state {}: {}",
                       quote(output->first), describe(value.shape()), quote(input.name),
                       describe(input)));
    }
    // A GPU's host output may be a view, which would keep a whole batch's pinned memory alive.
    state.push_back(device_ == executor_.device() ? value : clone(value));
    if (std::ranges::count(step.returned, output->first) == 0) {
      outputs.erase(output);
    } else {
      output->second = device_ == Device{} ? clone(value) : executor_.slicer()->download(value);
    }
  }
  return state;
}

Failure StateFeedback::explain(const Step& step, Failure failure) const {
  for (std::size_t i = 0; i < step.assumed.size() && failure.code == ErrorCode::bad_input; ++i) {
    if (step.assumed[i]) {
      failure.what +=
          fmt::format("\n  the state {} started as zeros of shape {}; for another shape, {}",
                      quote(setup_.model.inputs()[setup_.state[i].input].name),
                      describe(*step.assumed[i]), give_first_value);
    }
  }
  return failure;
}

/// True if the axes' names, the graph or the option `batch` say that the two sizes are equal.
bool StateFeedback::have_one_size(InputAxis a, InputAxis b) const {
  const auto label_at = [&](InputAxis at) {
    return symbolic::label_of(setup_.model.inputs()[at.input], at.axis);
  };
  const auto symbol_at = [&](InputAxis at) {
    return setup_.analysis ? setup_.analysis->symbol_at(at.input, at.axis) : std::nullopt;
  };
  return label_at(a) == label_at(b) || (symbol_at(a) && symbol_at(a) == symbol_at(b)) ||
         (setup_.batched.contains(label_at(a)) && setup_.batched.contains(label_at(b)));
}

/// The size that the other inputs imply for a dynamic axis, if they imply one.
std::optional<std::int64_t> StateFeedback::size_in(const Tensors& inputs, InputAxis wanted) const {
  const std::vector<TensorInfo>& declared = setup_.model.inputs();
  for (std::size_t input = 0; input < declared.size(); ++input) {
    const auto given = inputs.find(declared[input].name);
    if (given == inputs.end() || !declared[input].shape ||
        declared[input].shape->size() != given->second.shape().size()) {
      continue;
    }
    for (std::size_t axis = 0; axis < given->second.shape().size(); ++axis) {
      if (have_one_size(wanted, {input, axis})) {
        return given->second.shape()[axis];
      }
    }
  }
  return std::nullopt;
}

/// The size of the first dynamic leading axis outside the state, or 1 if there is none.
std::int64_t StateFeedback::leading_size_in(const Tensors& inputs) const {
  for (const TensorInfo& info : setup_.model.inputs()) {
    const auto given = inputs.find(info.name);
    if (given != inputs.end() && !given->second.shape().empty() && info.shape &&
        !info.shape->empty() && !info.shape->front().size &&
        !setup_.options.state.contains(info.name)) {
      return given->second.shape().front();
    }
  }
  return 1;
}

/// Many exports leave their axes unnamed, so a state's only dynamic axis is assumed to be the batch
/// if nothing gives its size.
Tensor StateFeedback::zeros_for(std::size_t input, const Tensors& inputs,
                                std::optional<Shape>& assumed) const {
  const TensorInfo& info = setup_.model.inputs()[input];
  const auto refuse_unknown = [&](const std::string& what) {
    fail(ErrorCode::bad_input,
         fmt::format("the state {} cannot start as zeros, because nothing gives its {}: {}",
                     quote(info.name), what, describe(info)),
         give_first_value);
  };
  if (!info.shape) {
    refuse_unknown("rank");
  }
  const bool has_one_dynamic_axis =
      std::ranges::count_if(*info.shape, [](const Dimension& axis) { return !axis.size; }) == 1;
  Shape shape;
  bool is_assumed = false;
  for (const Dimension& axis : *info.shape) {
    const auto size = axis.size ? axis.size : size_in(inputs, {input, shape.size()});
    if (!size && !has_one_dynamic_axis) {
      refuse_unknown(fmt::format("size on axis {}", shape.size()));
    }
    is_assumed = is_assumed || !size;
    shape.push_back(size ? *size : leading_size_in(inputs));
  }
  // An empty input can claim any batch size.
  require_within_limits(info.type, shape);
  if (is_assumed) {
    assumed = shape;
  }
  return {info.type, std::move(shape)};
}

}  // namespace shapelane
