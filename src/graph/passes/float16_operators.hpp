#pragma once

#include <cstdint>
#include <string_view>

#include "graph/ir.hpp"

namespace shapelane::passes {

constexpr double largest_float16 = 65504;

/// An operator that may compute in float16, with what it does to large values.
struct Float16Operator {
  /// How the result's largest magnitude follows from the operands'.
  enum class Growth {
    none,
    up_to_one,
    clipped,  ///< It is that of the limits in the second and third operands.
    sum,
    product,
    weighted,  ///< A convolution or a matrix product, with weights in the second operand.
    unknown,
  };

  /// Which of the infinities and NaNs in an operand leave an infinity or a NaN in the result.
  enum class Propagation {
    all,
    used,      ///< Those in the elements that the operator does not skip.
    positive,  ///< As `used`, but not -infinity, because the operator takes a maximum.
    none,
  };

  static constexpr std::uint64_t all_inputs = UINT64_MAX;

  std::string_view name;
  Growth growth;
  Propagation propagation;
  /// Has a bit for each *operand*: an input of the result's type, unlike a shape or an index.
  std::uint64_t operands = all_inputs;
  std::int64_t since_opset = 7;

  bool is_operand(std::size_t input) const {
    return operands == all_inputs || (input < 64 && (operands >> input & 1U) != 0);
  }
};

/// Null if the node must stay in float32 at this version of ONNX's own operators.
const Float16Operator* find_float16_operator(const ir::Node& node, std::int64_t opset);

}  // namespace shapelane::passes
