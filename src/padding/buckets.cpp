#include "padding/buckets.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <set>

#include "support/elements.hpp"
#include "support/numeric.hpp"
#include "support/text.hpp"

namespace shapelane {
namespace {

constexpr std::int64_t smallest_power = 8;

bool is_padded(const Setup& setup, const Bounds::Axis& axis) {
  return setup.padded.contains(axis.label);
}

std::string padded_label(const std::string& name, const Model& model) {
  // A profile knows the ways to name a dimension, and how to refuse a wrong one.
  const Range mark = {0, 1, 2};
  Faults faults;
  const Bounds marked = match(Profile().set_range(name, mark), model, faults);
  const std::vector<std::string> dynamic = match({}, model, faults).left_out();
  faults.raise();
  const std::vector<std::string> others = marked.left_out();
  return *std::ranges::find_if(
      dynamic, [&](const std::string& label) { return std::ranges::count(others, label) == 0; });
}

void check_pad_value(const Setup& setup, const std::string& name, double value) {
  const std::optional<std::size_t> input = index_of(setup.model.inputs(), name);
  if (!input) {
    fail(ErrorCode::bad_setup, "there is no such input",
         suggest(name, names_of(setup.model.inputs())));
  }
  Faults none;
  const auto padded = [&](const Bounds::Axis& axis) { return is_padded(setup, axis); };
  if (std::ranges::none_of(match({}, setup.model, none).inputs[*input], padded)) {
    fail(ErrorCode::bad_setup, "none of its dimensions is padded", "name one with --pad");
  }
  if (!std::isfinite(value)) {
    fail(ErrorCode::bad_setup, "it must be finite");
  }
  convert(Tensor({}, std::vector{value}), setup.model.inputs()[*input].type);
}

/// `shapes` rounded up within one profile, or nothing if they lie outside it.
std::optional<Shapes> round_up(const Setup& setup, const Bounds& bounds, Shapes shapes) {
  for (std::size_t input = 0; input < shapes.size(); ++input) {
    for (std::size_t i = 0; shapes[input] && i < bounds.inputs[input].size(); ++i) {
      const Bounds::Axis& axis = bounds.inputs[input][i];
      std::int64_t& size = (*shapes[input])[i];
      if (axis.range && (size < axis.range->min || size > axis.range->max)) {
        return std::nullopt;
      }
      if (is_padded(setup, axis) && axis.range) {
        const std::vector<std::int64_t> sizes = bucket_sizes(*axis.range);
        size = *std::ranges::lower_bound(sizes, size);
      } else if (is_padded(setup, axis)) {
        size = std::max(smallest_power,
                        static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(size))));
      }
    }
  }
  return shapes;
}

double elements_in(const Shapes& shapes) {
  double count = 0;
  for (const std::optional<Shape>& shape : shapes) {
    count += shape ? static_cast<double>(element_count(*shape)) : 0;
  }
  return count;
}

using Sizes = std::map<std::string, std::int64_t>;

/// Each choice of one size for every dimension, or nothing if those are too many.
std::optional<std::vector<Sizes>> combinations(const Setup& setup, const Bounds& bounds,
                                               std::size_t most) {
  std::vector<Sizes> choices(1);
  for (const std::vector<Bounds::Axis>& axes : bounds.inputs) {
    for (const Bounds::Axis& axis : axes) {
      if (!axis.range || (!is_padded(setup, axis) && axis.range->min != axis.range->max)) {
        return std::nullopt;
      }
      if (choices.front().contains(axis.label)) {
        continue;
      }
      for (const Sizes& earlier : std::exchange(choices, {})) {
        for (const std::int64_t size : bucket_sizes(*axis.range)) {
          choices.emplace_back(earlier)[axis.label] = size;
        }
      }
      if (choices.size() > most) {
        return std::nullopt;
      }
    }
  }
  return choices;
}

}  // namespace

Shapes shapes_of(const Request& request) {
  Shapes shapes;
  for (const Tensor* input : request.inputs) {
    shapes.push_back(input == nullptr ? std::nullopt : std::optional(input->shape()));
  }
  return shapes;
}

void check_padding(Setup& setup, Faults& faults) {
  for (const std::string& name : setup.options.pad) {
    faults.attempt([&] {
      setup.padded.insert(
          about("cannot pad " + quote(name), [&] { return padded_label(name, setup.model); }));
    });
  }
  for (const auto& entry : setup.options.pad_values) {
    faults.attempt([&] {
      about("the pad value for " + quote(entry.first),
            [&] { check_pad_value(setup, entry.first, entry.second); });
    });
  }
  if (const auto tolerance = setup.options.tolerance;
      tolerance && !(*tolerance >= 0 && std::isfinite(*tolerance))) {
    faults.add(fmt::format("the tolerance is {}, but must be a number from 0 up", *tolerance));
  }
  if (setup.options.trust_padding && setup.options.pad.empty()) {
    faults.add("padding is trusted, but no dimension is padded", "name one with --pad");
  }
}

std::vector<std::int64_t> bucket_sizes(const Range& range) {
  std::set<std::int64_t> sizes = {range.opt, range.max, range.min == 1 ? 1 : range.max};
  for (std::int64_t power = smallest_power; power < range.max && power < INT64_MAX / 2;
       power *= 2) {
    sizes.insert(power >= range.min ? power : range.max);
  }
  return {sizes.begin(), sizes.end()};
}

Shapes bucket_for(const Setup& setup, const Shapes& shapes) {
  std::optional<Shapes> best;
  for (const Bounds& bounds : setup.bounds_or_declared()) {
    const std::optional<Shapes> bucket = round_up(setup, bounds, shapes);
    if (bucket && (!best || elements_in(*bucket) < elements_in(*best))) {
      best = bucket;
    }
  }
  return best.value_or(shapes);
}

std::optional<std::vector<Shapes>> all_buckets(const Setup& setup, std::size_t most) {
  std::set<Shapes> buckets;
  for (const Bounds& bounds : setup.bounds_or_declared()) {
    const std::optional<std::vector<Sizes>> choices = combinations(setup, bounds, most);
    if (!choices) {
      return std::nullopt;
    }
    for (const Sizes& sizes : *choices) {
      Shapes shapes(bounds.inputs.size());
      for (std::size_t input = 0; input < shapes.size(); ++input) {
        const TensorInfo& info = setup.model.inputs()[input];
        if (!info.optional && !info.shape) {
          return std::nullopt;
        }
        if (!info.optional) {
          std::ranges::transform(bounds.inputs[input], std::back_inserter(shapes[input].emplace()),
                                 [&](const Bounds::Axis& axis) { return sizes.at(axis.label); });
        }
      }
      buckets.insert(shapes);
    }
  }
  return buckets.size() > most ? std::nullopt
                               : std::optional(std::vector(buckets.begin(), buckets.end()));
}

}  // namespace shapelane
