#include "model/request.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace shapelane {

Request to_host(Request request) {
  for (Request::Output& output : request.outputs) {
    output = {output.index, Device{}, nullptr};
  }
  return request;
}

bool is_on_host(const Request& request) {
  const auto output_on_host = [](const Request::Output& o) { return o.device == Device{}; };
  return std::ranges::none_of(request.inputs, is_on_device) &&
         std::ranges::all_of(request.outputs, output_on_host);
}

std::string describe_shapes(const Model& model, const Request& request) {
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < request.inputs.size(); ++i) {
    if (const Tensor* const input = request.inputs[i]) {
      parts.push_back(printable(model.inputs()[i].name) + " " + describe(input->shape()));
    }
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

void require_buffer_fits(const Model& model, const Request::Output& output, const Shape& shape) {
  if (output.buffer != nullptr && output.buffer->shape() != shape) {
    fail(ErrorCode::bad_input,
         fmt::format("the buffer for output {} has the shape {}, but this request gives {}",
                     quote(model.outputs()[output.index].name), describe(output.buffer->shape()),
                     describe(shape)));
  }
}

}  // namespace shapelane
