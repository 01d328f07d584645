#include "graph/analysis/conditions.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "tensor/numeric.hpp"

namespace shapelane::analysis {
namespace {

/// True if `test` holds for each element, in order. The common types are read in place.
template <class Test>
bool all_elements(const Tensor& tensor, Test test) {
  const auto scan = [&]<class T>(const T* first) {
    return std::all_of(first, first + tensor.size(),
                       [&](T element) { return test(static_cast<double>(element)); });
  };
  switch (tensor.type()) {
    case DataType::int64:
      return scan(static_cast<const std::int64_t*>(tensor.data()));
    case DataType::float32:
      return scan(static_cast<const float*>(tensor.data()));
    default:
      return scan(to_doubles(tensor, 0, tensor.size()).data());
  }
}

/// Sets `masked` at the positions where a row is off. False if the tensor is not a mask.
bool mark_masked(const Conditions::Mask& mask, const Tensor& tensor, std::vector<bool>& masked) {
  const Shape& shape = tensor.shape();
  std::size_t stride = 1;
  for (std::size_t axis = mask.axis + 1; axis < shape.size(); ++axis) {
    stride *= static_cast<std::size_t>(shape[axis]);
  }
  masked.resize(static_cast<std::size_t>(shape[mask.axis]));
  std::size_t index = 0;
  return all_elements(tensor, [&](double element) {
    if (element != mask.on) {
      masked[index / stride % masked.size()] = true;
    }
    ++index;
    return element == mask.on || element == mask.off;
  });
}

/// A quick test for the usual mask, which is an unpadded request's. It may miss one of another
/// type.
bool is_all_on(const Conditions::Mask& mask, const Tensor& tensor) {
  const auto on = static_cast<std::int64_t>(std::clamp(mask.on, -1.0, 1.0));
  const auto* const first = static_cast<const std::int64_t*>(tensor.data());
  return tensor.type() == DataType::int64 && tensor.size() > 0 &&
         static_cast<double>(on) == mask.on &&
         std::all_of(first, first + tensor.size(), [on](std::int64_t x) { return x == on; });
}

}  // namespace

bool Conditions::hold_for(std::span<const Tensor* const> inputs) const {
  const auto is_finite = [&](std::size_t input) {
    return all_elements(*inputs[input], [](double x) { return std::abs(x) <= largest_input; });
  };
  std::vector<bool> masked;
  const auto is_mask = [&](const Mask& mask) {
    return mark_masked(mask, *inputs[mask.input], masked);
  };
  if (!std::ranges::all_of(finite, is_finite)) {
    return false;
  }
  if (std::ranges::all_of(masks,
                          [&](const Mask& mask) { return is_all_on(mask, *inputs[mask.input]); })) {
    return true;
  }
  return std::ranges::all_of(masks, is_mask) &&
         (unmasked == Unmasked::first ? !masked.front()
          : unmasked == Unmasked::one
              ? std::find(masked.begin(), masked.end(), false) != masked.end()
              : std::find(masked.begin(), masked.end(), true) == masked.end());
}

std::vector<std::string> Conditions::describe(const std::vector<TensorInfo>& inputs) const {
  std::vector<std::string> clauses;
  for (const Mask& mask : masks) {
    const std::string name = quote(inputs[mask.input].name);
    clauses.push_back(unmasked == Unmasked::all
                          ? fmt::format("{} holds only {}", name, mask.on)
                          : fmt::format("{} holds only {} and {}, with a {} at {}", name, mask.off,
                                        mask.on, mask.on,
                                        unmasked == Unmasked::first ? "the start of each row"
                                                                    : "one position in all rows"));
  }
  for (const std::size_t input : finite) {
    clauses.push_back(fmt::format("{} lies between -{} and {}", quote(inputs[input].name),
                                  largest_input, largest_input));
  }
  return clauses;
}

}  // namespace shapelane::analysis
