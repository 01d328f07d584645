#include "core/weights.hpp"

#include <algorithm>
#include <map>

#include "core/model.hpp"
#include "support/elements.hpp"
#include "support/onnx_fields.hpp"
#include "support/os.hpp"
#include "support/text.hpp"
#include "support/wire.hpp"

namespace shapelane {

Weight::Weight(std::string_view message)
    : message_(message),
      name_(wire::bytes_at(message, onnx::tensor::name)),
      type_(onnx::data_type(wire::integer_at(message, onnx::tensor::data_type))) {}

Tensor Weight::values(const Model& model) const {
  Shape shape;
  std::map<std::string_view, std::string_view> place;
  wire::for_each(message_, [&](const wire::Field& field) {
    if (field.number == onnx::tensor::dims) {
      field.append_to(shape);
    } else if (field.number == onnx::tensor::external_data) {
      place[wire::bytes_at(field.bytes, onnx::entry::key)] =
          wire::bytes_at(field.bytes, onnx::entry::value);
    }
  });
  const std::size_t length = byte_count(type_, element_count(shape));
  std::string_view bytes = wire::bytes_at(message_, onnx::tensor::raw_data);
  std::shared_ptr<const os::MappedFile> file;
  if (place.contains("location")) {
    file = std::make_shared<os::MappedFile>(
        model.impl().weights_folder / path_from_utf8(place["location"]), ErrorCode::bad_model);
    const auto offset = static_cast<std::size_t>(parse_integer(place["offset"]).value_or(0));
    bytes = file->bytes().substr(std::min(offset, file->bytes().size()), length);
  }
  const bool plain = length > 0 && bytes.size() == length && type_ != DataType::string;
  return plain ? Tensor::borrow(type_, shape, bytes.data(), {}, file) : Tensor();
}

std::vector<Weight> weights_of(const Model& model) {
  std::vector<Weight> weights;
  wire::for_each(wire::bytes_at(model.impl().bytes, onnx::model::graph),
                 [&](const wire::Field& field) {
                   if (field.number == onnx::graph::initializer) {
                     weights.emplace_back(field.bytes);
                   }
                 });
  return weights;
}

}  // namespace shapelane
