#include "padding/padded.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "support/elements.hpp"
#include "support/numeric.hpp"

namespace shapelane {
namespace {

/// Copies the elements that two tensors of one type and rank have at the same indices.
void copy_corner(const Tensor& from, Tensor& to) {
  if (from.size() == 0 || to.size() == 0) {
    return;
  }
  const auto copy = [&](const auto& self, std::size_t axis, const char* source,
                        std::size_t source_bytes, char* target, std::size_t target_bytes) -> void {
    const Shape& a = from.shape();
    const Shape& b = to.shape();
    const auto rest = static_cast<std::ptrdiff_t>(axis) + 1;
    if (axis == a.size() || std::equal(a.begin() + rest, a.end(), b.begin() + rest)) {
      std::memcpy(target, source, std::min(source_bytes, target_bytes));
      return;
    }
    source_bytes /= static_cast<std::size_t>(a[axis]);
    target_bytes /= static_cast<std::size_t>(b[axis]);
    for (std::size_t i = 0; i < static_cast<std::size_t>(std::min(a[axis], b[axis])); ++i) {
      self(self, axis + 1, source + i * source_bytes, source_bytes, target + i * target_bytes,
           target_bytes);
    }
  };
  copy(copy, 0, static_cast<const char*>(from.data()), from.bytes(), static_cast<char*>(to.data()),
       to.bytes());
}

double filler_for(const Tensor& input, double pad_value, Filler filler) {
  if (filler == Filler::pad_value) {
    return pad_value;
  }
  const Tensor real = convert(input, DataType::float64);
  std::vector<double> values;
  std::ranges::copy_if(real.values<double>(), std::back_inserter(values),
                       [](double v) { return std::isfinite(v); });
  if (values.empty()) {
    return pad_value;
  }
  const auto [smallest, largest] = std::ranges::minmax(values);
  if (is_integer(input.type()) && smallest >= 0 && largest <= 1) {
    return pad_value;
  }
  return filler == Filler::largest ? largest : smallest;
}

Tensor pad(const Tensor& input, const Shape& shape, double value) {
  Tensor padded(input.type(), shape);
  if (value != 0) {
    const Tensor element = convert(Tensor({}, std::vector{value}), input.type());
    for (std::size_t at = 0; at < padded.bytes(); at += element.bytes()) {
      std::memcpy(static_cast<char*>(padded.data()) + at, element.data(), element.bytes());
    }
  }
  copy_corner(input, padded);
  return padded;
}

}  // namespace

PaddedRequest::PaddedRequest(const Setup& setup, const Request& request, const Shapes& bucket,
                             Filler filler)
    : inputs_(request.inputs.size()), request_(to_host(request)) {
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const Tensor* const input = request.inputs[i];
    if (input != nullptr && input->shape() != *bucket[i]) {
      const auto given = setup.options.pad_values.find(setup.model.inputs()[i].name);
      const double pad_value = given == setup.options.pad_values.end() ? 0 : given->second;
      inputs_[i] = pad(*input, *bucket[i], filler_for(*input, pad_value, filler));
      request_.inputs[i] = &inputs_[i];
    }
  }
}

bool can_pad(DataType type) { return (is_float(type) || is_integer(type)) && bits_of(type) >= 8; }

bool can_cut(const Tensor& tensor, const Shape& shape) {
  return std::ranges::equal(tensor.shape(), shape, std::ranges::greater_equal());
}

Tensor cut(const Tensor& tensor, const Shape& shape) {
  if (tensor.shape() == shape) {
    return tensor;
  }
  Tensor corner = uninitialized(tensor.type(), shape);
  copy_corner(tensor, corner);
  return corner;
}

}  // namespace shapelane
