#pragma once

#include <optional>
#include <string>
#include <vector>

#include <shapelane/model.hpp>
#include <shapelane/profile.hpp>
#include <shapelane/tensor.hpp>

#include "support/faults.hpp"

namespace shapelane {

/// A profile, matched to a model's inputs.
struct Bounds {
  struct Axis {
    std::string label;           ///< The dimension's name, or `input:axis` if it has none.
    std::optional<Range> range;  ///< Unset for a dynamic axis that the profile leaves out.
  };

  /// By input, then by axis. An input of unknown rank has no axes.
  std::vector<std::vector<Axis>> inputs;

  /// The labels of the axes without a range.
  std::vector<std::string> left_out() const;

  /// An input's shape at `&Range::min`, `opt` or `max`. An axis without a range has size 1.
  Shape shape_at(std::size_t input, std::int64_t Range::*point) const;
};

/// Gives each axis its range, and adds all that does not match the model to `faults`.
Bounds match(const Profile& profile, const Model& model, Faults& faults);

}  // namespace shapelane
