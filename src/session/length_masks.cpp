#include "session/length_masks.hpp"

#include <algorithm>

#include "core/model.hpp"
#include "support/faults.hpp"
#include "support/numeric.hpp"
#include "support/text.hpp"

namespace shapelane {
namespace {

template <class Number>
void check_mask_rows(std::string_view name, const Tensor& mask) {
  const std::span<const Number> values = mask.values<Number>();
  const auto width = static_cast<std::size_t>(mask.shape().empty() ? 1 : mask.shape().back());
  for (std::size_t first = 0; first < values.size(); first += width) {
    const std::span<const Number> row = values.subspan(first, width);
    const auto padding = std::ranges::find_if(row, [](Number value) { return value != 1; });
    if (padding == row.begin() ||
        std::any_of(padding, row.end(), [](Number value) { return value != 0; })) {
      fail(ErrorCode::bad_input,
           fmt::format("row {} of input {} is not ones and then zeros, but this model was "
                       "rewritten to take that mask for a length",
                       first / width, quote(name)),
           "pad at the end, or tune the original again with such requests as samples");
    }
  }
}

}  // namespace

void check_length_masks(const Model& model, const Request& request) {
  for (const std::size_t input : model.impl().graph.length_masks) {
    const Tensor* const mask = request.inputs[input];
    if (mask == nullptr || mask->device() != Device{}) {
      continue;
    }
    const std::string& name = model.inputs()[input].name;
    if (mask->type() == DataType::int64) {
      check_mask_rows<std::int64_t>(name, *mask);
    } else {
      check_mask_rows<double>(name, convert(*mask, DataType::float64));
    }
  }
}

}  // namespace shapelane
