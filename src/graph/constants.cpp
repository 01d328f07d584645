#include "graph/constants.hpp"
#include "graph/attributes.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "onnx/fields.hpp"
#include "onnx/tensor_proto.hpp"
#include "onnx/wire.hpp"
#include "tensor/elements.hpp"
#include "tensor/numeric.hpp"

namespace shapelane::ir {
namespace {

/// Returns the result of `read`, or an undefined tensor if the constant does not hold numbers or is
/// damaged. ONNX Runtime reports the damage when it loads the model.
template <class Read>
Tensor if_readable(const Constant& constant, const Read& read) {
  try {
    const bool has_numbers = is_float(constant.type) || is_integer(constant.type);
    return has_numbers && !constant.sparse ? read() : Tensor();
  } catch (const Error&) {
    return {};
  } catch (const wire::Malformed&) {
    return {};
  }
}

}  // namespace

Shape shape_of(const Constant& constant) {
  Shape shape;
  wire::for_each(constant.encoded.bytes, [&](const wire::Field& field) {
    if (constant.sparse ? field.number == onnx::sparse_tensor::dims
                        : field.number == onnx::tensor::dims) {
      field.append_to(shape);
    }
  });
  if (shape.size() > limits::rank || std::ranges::any_of(shape, [](auto n) { return n < 0; })) {
    throw wire::Malformed{};
  }
  return shape;
}

std::uint64_t bytes_of(const Constant& constant) {
  return byte_count(constant.type, element_count(shape_of(constant)));
}

Node constant_node(const std::string& output, const Tensor& values) {
  std::string message;
  for (const std::int64_t size : values.shape()) {
    message += wire::encode(onnx::tensor::dims, static_cast<std::uint64_t>(size));
  }
  message += wire::encode(onnx::tensor::data_type, static_cast<std::uint64_t>(values.type()));
  wire::append(message, onnx::tensor::raw_data,
               {static_cast<const char*>(values.data()), values.bytes()});
  return {"Constant", {}, {output}, {tensor_attribute("value", {.encoded = {message}})}};
}

Tensor ConstantReader::view(const Constant& constant) const {
  return if_readable(constant, [&] {
    if (constant.external) {
      return read_external(constant, 0, shape_of(constant));
    }
    const std::string_view bytes = wire::bytes_at(constant.encoded.bytes, onnx::tensor::raw_data);
    if (bytes.empty()) {
      return decode_tensor_proto(constant.encoded.bytes).tensor;
    }
    return bytes.size() == bytes_of(constant)
               ? Tensor::borrow(constant.type, shape_of(constant), bytes.data())
               : Tensor();
  });
}

std::vector<double> ConstantReader::numbers(const Constant& constant, std::size_t first,
                                            std::size_t count) const {
  // Only the needed part of a file is read. Every eighth element starts a byte, whatever the type.
  const std::size_t skipped = constant.external ? first - first % 8 : 0;
  const Tensor part = if_readable(constant, [&] {
    if (!constant.external) {
      return view(constant);
    }
    const auto size = static_cast<std::int64_t>(first + count - skipped);
    return first + count <= element_count(shape_of(constant))
               ? read_external(constant, skipped, {size})
               : Tensor();
  });
  return part.type() == DataType::undefined || first + count > skipped + part.size()
             ? std::vector<double>()
             : to_doubles(part, first - skipped, count);
}

Tensor ConstantReader::read_external(const Constant& constant, std::size_t first,
                                     const Shape& shape) const {
  const Constant::External& place = constant.external.value();
  if (place.length != 0 && place.length != bytes_of(constant)) {
    throw wire::Malformed{};
  }
  Tensor values(constant.type, shape);
  read_file_(place.location, place.offset + byte_count(constant.type, first),
             {static_cast<char*>(values.data()), values.bytes()});
  return values;
}

}  // namespace shapelane::ir
