#include "support/limits.hpp"

#include "support/elements.hpp"
#include "support/faults.hpp"
#include "support/text.hpp"

namespace shapelane::limits {

void require(ErrorCode code, std::string_view subject, std::uint64_t amount, std::string_view unit,
             std::uint64_t limit, std::string_view hint) {
  if (amount > limit) {
    fail(code, fmt::format("{} has {} {}, but the limit is {}", subject, amount, unit, limit),
         hint);
  }
}

void require_tensor(DataType type, const Shape& shape) {
  require(ErrorCode::bad_input, "a tensor", shape.size(), "axes", rank);
  if (const std::size_t bytes = byte_count(type, element_count(shape)); bytes > tensor_bytes) {
    require(ErrorCode::bad_input,
            fmt::format("a {} tensor of shape {}", to_string(type), describe(shape)), bytes,
            "bytes", tensor_bytes, "split it, or in a program lend its memory with Tensor::borrow");
  }
}

}  // namespace shapelane::limits
