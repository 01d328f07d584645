#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/request.hpp"
#include "core/setup.hpp"

namespace shapelane {

/// A shape for each of a model's inputs; unset for an input that is left out.
using Shapes = std::vector<std::optional<Shape>>;

Shapes shapes_of(const Request& request);

/// Checks `pad`, `pad_values` and `tolerance`, and fills in the setup's padded axes.
void check_padding(Setup& setup, Faults& faults);

/// The sizes that a padded dimension is rounded up to: the powers of two from 8 within its range,
/// its opt and its max, and 1 if that is its min.
std::vector<std::int64_t> bucket_sizes(const Range& range);

/// The smallest bucket that holds `shapes`. A padded dimension without a range goes to a power of
/// two.
Shapes bucket_for(const Setup& setup, const Shapes& shapes);

/// Every bucket of every profile. Nothing if they are more than `most`, or if a dimension that
/// is not padded may have several sizes.
std::optional<std::vector<Shapes>> all_buckets(const Setup& setup, std::size_t most);

}  // namespace shapelane
