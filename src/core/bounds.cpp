#include "core/bounds.hpp"

#include <algorithm>
#include <map>

#include "core/model.hpp"
#include "support/text.hpp"

namespace shapelane {
namespace {

/// Fixed axes with their one size, and dynamic axes with no range yet.
Bounds declared_bounds(const Model& model) {
  Bounds bounds;
  for (const TensorInfo& input : model.inputs()) {
    std::vector<Bounds::Axis>& axes = bounds.inputs.emplace_back();
    for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>())) {
      axes.push_back({axis.name.empty() ? fmt::format("{}:{}", input.name, axes.size()) : axis.name,
                      std::nullopt});
      if (axis.size) {
        axes.back().range = {*axis.size, *axis.size, *axis.size};
      }
    }
  }
  return bounds;
}

/// The label of the axes that a profile means by `name`.
std::string label_for(const std::string& name, const Model& model, const Bounds& declared) {
  const std::vector<std::string> dynamic = declared.left_out();
  if (std::ranges::count(dynamic, name) > 0) {
    return name;
  }
  const std::size_t colon = name.rfind(':');
  const auto input = index_of(model.inputs(), std::string_view(name).substr(0, colon));
  const auto axis = parse_integer(std::string_view(name).substr(colon + 1));
  if (colon == std::string::npos || !input || !axis) {
    fail(ErrorCode::bad_setup,
         fmt::format("the model's inputs have no dynamic dimension {}", quote(name)),
         suggest(name, dynamic));
  }
  if (*axis < 0 || *axis >= std::ssize(declared.inputs[*input])) {
    const TensorInfo& info = model.inputs()[*input];
    fail(ErrorCode::bad_setup,
         fmt::format("input {} has no axis {}: it is {}", quote(info.name), *axis, describe(info)));
  }
  return declared.inputs[*input][static_cast<std::size_t>(*axis)].label;
}

void set_range(Bounds& bounds, const std::string& label, Range range) {
  for (std::vector<Bounds::Axis>& axes : bounds.inputs) {
    for (Bounds::Axis& axis : axes) {
      if (axis.label != label) {
        continue;
      }
      if (axis.range && axis.range != range) {
        const Range had = *axis.range;
        fail(ErrorCode::bad_setup,
             fmt::format("{} cannot be {}:{}:{}, as it is already {}", quote(label), range.min,
                         range.opt, range.max,
                         had.min == had.max ? fmt::format("fixed at {}", had.min)
                                            : fmt::format("{}:{}:{}", had.min, had.opt, had.max)));
      }
      axis.range = range;
    }
  }
}

}  // namespace

std::vector<std::string> Bounds::left_out() const {
  std::vector<std::string> labels;
  for (const std::vector<Axis>& axes : inputs) {
    for (const Axis& axis : axes) {
      if (!axis.range && std::ranges::count(labels, axis.label) == 0) {
        labels.push_back(axis.label);
      }
    }
  }
  return labels;
}

Shape Bounds::shape_at(std::size_t input, std::int64_t Range::*point) const {
  Shape shape;
  for (const Axis& axis : inputs[input]) {
    shape.push_back(axis.range ? *axis.range.*point : 1);
  }
  return shape;
}

Bounds match(const Profile& profile, const Model& model, Faults& faults) {
  const Bounds declared = declared_bounds(model);
  Bounds bounds = declared;
  for (const auto& entry : profile.ranges()) {
    faults.attempt(
        [&] { set_range(bounds, label_for(entry.first, model, declared), entry.second); });
  }
  return bounds;
}

}  // namespace shapelane
