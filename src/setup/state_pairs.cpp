#include "setup/state_pairs.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace shapelane {
namespace {

/// False if the declarations show that the two tensors never have the same shape.
bool may_have_one_shape(const TensorInfo& input, const TensorInfo& output) {
  const auto may_be_equal = [](const Dimension& a, const Dimension& b) {
    return !a.size || !b.size || a.size == b.size;
  };
  return !input.shape || !output.shape ||
         std::ranges::equal(*input.shape, *output.shape, may_be_equal);
}

StatePair find_state_pair(const Setup& setup, const std::string& input_name,
                          const std::string& output_name) {
  const Model& model = setup.model;
  const std::optional<std::size_t> input = index_of(model.inputs(), input_name);
  const std::optional<std::size_t> output = index_of(model.outputs(), output_name);
  if (!input) {
    const bool is_reversed =
        index_of(model.outputs(), input_name) && index_of(model.inputs(), output_name);
    fail(ErrorCode::bad_setup, fmt::format("the model has no input {}", quote(input_name)),
         is_reversed ? "name the input first, as in INPUT=OUTPUT"
                     : suggest(input_name, names_of(model.inputs())));
  }
  if (!output) {
    fail(ErrorCode::bad_setup, fmt::format("the model has no output {}", quote(output_name)),
         suggest(output_name, names_of(model.outputs())));
  }
  const TensorInfo& to = model.inputs()[*input];
  const TensorInfo& from = model.outputs()[*output];
  if (to.type == DataType::undefined || from.type == DataType::undefined) {
    fail(ErrorCode::bad_setup, "only a tensor can be state, not a sequence or a map");
  }
  if (to.type != from.type || !may_have_one_shape(to, from)) {
    fail(ErrorCode::bad_setup,
         fmt::format("their {} differ: the input is {}, and the output is {}",
                     to.type != from.type ? "types" : "shapes", describe(to), describe(from)));
  }
  if (const auto earlier = std::ranges::find(setup.state, *output, &StatePair::output);
      earlier != setup.state.end()) {
    fail(ErrorCode::bad_setup, fmt::format("that output is already the state of input {}",
                                           quote(model.inputs()[earlier->input].name)));
  }
  return {*input, *output};
}

}  // namespace

void check_state_pairs(Setup& setup, ErrorList& errors) {
  for (const auto& names : setup.options.state) {
    errors.attempt([&] {
      prefix_errors(
          fmt::format("the state {} cannot come from {}", quote(names.first), quote(names.second)),
          [&] { setup.state.push_back(find_state_pair(setup, names.first, names.second)); });
    });
  }
}

}  // namespace shapelane
