#include "tensor/numeric.hpp"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "tensor/elements.hpp"
#include "tensor/minifloat.hpp"

namespace shapelane {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr double infinity = std::numeric_limits<double>::infinity();

/// The bit pattern of one element, in the low bits.
using Code = std::uint64_t;

Code low_bits(std::size_t count) { return count == 0 ? 0 : ~Code{0} >> (64 - count); }

Code load(const Tensor& tensor, std::size_t index) {
  const std::size_t bits = bits_of(tensor.type());
  Code code = 0;
  std::memcpy(&code, static_cast<const char*>(tensor.data()) + index * bits / 8, (bits + 7) / 8);
  return (code >> (index * bits % 8)) & low_bits(bits);
}

/// The tensor must have been zeroed, because elements of fewer than 8 bits share a byte.
void store(Tensor& tensor, std::size_t index, Code code) {
  const std::size_t bits = bits_of(tensor.type());
  auto* const place = static_cast<unsigned char*>(tensor.data()) + index * bits / 8;
  code = (code & low_bits(bits)) << (index * bits % 8) | *place;
  std::memcpy(place, &code, (bits + 7) / 8);
}

/// A sign and a magnitude, which can hold every signed and every unsigned 64-bit value.
struct Integer {
  bool negative;
  Code magnitude;

  double real() const { return static_cast<double>(magnitude) * (negative ? -1 : 1); }
  bool operator==(const Integer&) const = default;
};

bool is_signed(DataType type) { return to_string(type).starts_with("int"); }

Integer decode_integer(DataType type, Code code) {
  const std::size_t bits = bits_of(type);
  const bool negative = is_signed(type) && code > low_bits(bits - 1);
  return {negative, negative ? (~code + 1) & low_bits(bits) : code};
}

std::optional<Code> encode_integer(DataType type, Integer value) {
  const std::size_t bits = type == DataType::boolean ? 1 : bits_of(type);
  const Code largest = low_bits(is_signed(type) ? bits - 1 : bits);
  if (value.negative ? !is_signed(type) || value.magnitude > largest + 1
                     : value.magnitude > largest) {
    return std::nullopt;
  }
  return value.negative ? ~value.magnitude + 1 : value.magnitude;
}

double decode_float(DataType type, Code code) {
  if (type == DataType::float64) {
    return std::bit_cast<double>(code);
  }
  const auto narrow = static_cast<std::uint32_t>(code);
  return type == DataType::float32 ? std::bit_cast<float>(narrow) : minifloat::decode(type, narrow);
}

std::optional<Code> encode_float(DataType type, double value) {
  if (type == DataType::float64) {
    return std::bit_cast<Code>(value);
  }
  if (type != DataType::float32) {
    return minifloat::encode(type, value);
  }
  const auto narrow = static_cast<float>(value);
  if (std::isinf(narrow) && !std::isinf(value)) {
    return std::nullopt;
  }
  return std::bit_cast<std::uint32_t>(narrow);
}

std::optional<Integer> whole(double value) {
  if (value != std::trunc(value) || std::abs(value) >= 0x1p64) {
    return std::nullopt;
  }
  return Integer{value < 0, static_cast<Code>(std::abs(value))};
}

std::optional<Code> recode(DataType from, Code code, DataType to) {
  if (is_float(from) && is_float(to)) {
    return encode_float(to, decode_float(from, code));
  }
  const auto value = is_float(from) ? whole(decode_float(from, code)) : decode_integer(from, code);
  if (!value || is_integer(to)) {
    return value ? encode_integer(to, *value) : std::nullopt;
  }
  const std::optional<Code> result = encode_float(to, value->real());
  return result && whole(decode_float(to, *result)) == value ? result : std::nullopt;
}

/// A loop without branches, for a model's weights. It rounds to the nearest float16, with ties to
/// even. Returns false if some element is not finite in float16, and its code is then wrong.
bool narrow_to_half(const Tensor& floats, Tensor& halves) {
  constexpr std::uint32_t smallest_normal = 0x38800000;
  constexpr std::uint32_t smallest_overflow = 0x477FF000;
  constexpr std::uint32_t exponent_shift = (127 - 15) << 23U;
  const auto* const from = static_cast<const char*>(floats.data());
  auto* const to = static_cast<std::uint16_t*>(halves.data());
  std::uint32_t overflows = 0;
  for (std::size_t i = 0, count = floats.size(); i < count; ++i) {
    std::uint32_t bits = 0;
    std::memcpy(&bits, from + i * sizeof bits, sizeof bits);
    const std::uint32_t magnitude = bits & 0x7FFFFFFFU;
    // The floats just above 0.5 are as far apart as float16's subnormal numbers.
    const std::uint32_t subnormal =
        std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7FFU;
    const std::uint32_t normal =
        (magnitude - exponent_shift + 0xFFFU + (magnitude >> 13U & 1U)) >> 13U;
    to[i] = static_cast<std::uint16_t>((bits >> 16U & 0x8000U) |
                                       (magnitude < smallest_normal ? subnormal : normal));
    overflows |= magnitude >= smallest_overflow ? 1U : 0U;
  }
  return overflows == 0;
}

std::string describe_value(DataType type, Code code) {
  if (is_float(type)) {
    return fmt::to_string(decode_float(type, code));
  }
  const Integer value = decode_integer(type, code);
  return fmt::format("{}{}", value.negative ? "-" : "", value.magnitude);
}

bool is_number(DataType type) { return is_float(type) || is_integer(type); }

Code code_of_one(DataType type) { return recode(DataType::uint8, 1, type).value_or(0); }

bool identical(const Tensor& a, const Tensor& b) {
  if (a.type() == DataType::string) {
    return std::ranges::equal(a.values<std::string>(), b.values<std::string>());
  }
  const bool last_byte_is_partial = a.size() * bits_of(a.type()) % 8 != 0;
  if (last_byte_is_partial) {
    return identical(convert(a, DataType::int8), convert(b, DataType::int8));
  }
  return a.size() == 0 || std::memcmp(a.data(), b.data(), a.bytes()) == 0;
}

/// `pair_at(i)` returns the actual and the expected element at index i.
template <class PairAt>
double largest_difference(std::size_t count, const PairAt& pair_at) {
  double difference = 0;
  double scale = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const auto [got, wanted] = pair_at(i);
    if (std::isfinite(got) && std::isfinite(wanted)) {
      difference = std::max(difference, std::abs(got - wanted));
      scale = std::max(scale, std::abs(wanted));
    } else if (got != wanted && !(std::isnan(got) && std::isnan(wanted))) {
      return infinity;
    }
  }
  return difference == 0 ? 0 : difference / scale;
}

/// `code_at(i)` returns the bit pattern of the element at index i.
template <class CodeAt>
std::optional<std::size_t> first_invalid_mask_row(const Tensor& tensor, const CodeAt& code_at) {
  const Code one = code_of_one(tensor.type());
  const auto width = static_cast<std::size_t>(tensor.shape().empty() ? 1 : tensor.shape().back());
  for (std::size_t first = 0, count = tensor.size(); first < count; first += width) {
    Code before = one;
    for (std::size_t i = first; i < first + width; ++i) {
      const Code code = code_at(i);
      if (code != before && (code != 0 || i == first)) {
        return first / width;
      }
      before = code;
    }
  }
  return std::nullopt;
}

}  // namespace

Tensor convert(const Tensor& tensor, DataType type) {
  if (!is_number(tensor.type()) || !is_number(type)) {
    fail(ErrorCode::bad_input,
         fmt::format("{} does not convert to {}", to_string(tensor.type()), to_string(type)));
  }
  Tensor result(type, tensor.shape());
  if (tensor.type() == DataType::float32 && type == DataType::float16 &&
      narrow_to_half(tensor, result)) {
    return result;
  }
  for (std::size_t i = 0; i < tensor.size(); ++i) {
    const Code code = load(tensor, i);
    const std::optional<Code> converted = recode(tensor.type(), code, type);
    if (!converted) {
      fail(ErrorCode::bad_input, fmt::format("element {} is {}, which does not fit {}", i,
                                             describe_value(tensor.type(), code), to_string(type)));
    }
    store(result, i, *converted);
  }
  return result;
}

std::vector<double> to_doubles(const Tensor& tensor, std::size_t first, std::size_t count) {
  const DataType type = tensor.type();
  std::vector<double> values(count);
  const auto widen = [&]<class T>(T element) {
    for (std::size_t i = 0; i < count; ++i) {
      std::memcpy(&element, static_cast<const char*>(tensor.data()) + (first + i) * sizeof element,
                  sizeof element);
      values[i] = static_cast<double>(element);
    }
  };
  if (type == DataType::float32) {
    widen(float{});
  } else if (type == DataType::int64) {
    widen(std::int64_t{});
  } else {
    const bool floats = is_float(type);
    for (std::size_t i = 0; i < count; ++i) {
      const Code code = load(tensor, first + i);
      values[i] = floats ? decode_float(type, code) : decode_integer(type, code).real();
    }
  }
  return values;
}

std::pair<double, double> limits_of(DataType type) {
  const std::size_t bits = type == DataType::boolean ? 1 : bits_of(type);
  if (!is_float(type)) {
    const auto highest = static_cast<double>(low_bits(is_signed(type) ? bits - 1 : bits));
    return {is_signed(type) ? -highest - 1 : 0, highest};
  }
  if (type == DataType::float32 || type == DataType::float64) {
    const double highest = type == DataType::float32 ? std::numeric_limits<float>::max()
                                                     : std::numeric_limits<double>::max();
    return {-highest, highest};
  }
  Code code = low_bits(bits - 1);
  while (!std::isfinite(decode_float(type, code))) {
    --code;
  }
  return {-decode_float(type, code), decode_float(type, code)};
}

Tensor ones(DataType type, const Shape& shape) {
  Tensor result(type, shape);
  if (is_number(type)) {
    const Code one = code_of_one(type);
    for (std::size_t i = 0; i < result.size(); ++i) {
      store(result, i, one);
    }
  }
  return result;
}

std::optional<std::size_t> first_invalid_mask_row(const Tensor& tensor) {
  if (tensor.type() == DataType::int64) {
    return first_invalid_mask_row(tensor, [values = tensor.values<std::int64_t>()](std::size_t i) {
      return static_cast<Code>(values[i]);
    });
  }
  if (!is_number(tensor.type())) {
    return 0;
  }
  return first_invalid_mask_row(tensor, [&](std::size_t i) { return load(tensor, i); });
}

double relative_error(const Tensor& actual, const Tensor& expected) {
  const DataType type = expected.type();
  if (actual.type() != type || actual.shape() != expected.shape()) {
    return infinity;
  }
  if (!is_float(type)) {
    return identical(actual, expected) ? 0 : infinity;
  }
  if (bits_of(type) >= 8 && identical(actual, expected)) {
    return 0;
  }
  if (type == DataType::float32) {
    return largest_difference(expected.size(), [got = actual.values<float>(),
                                                wanted = expected.values<float>()](std::size_t i) {
      return std::pair<double, double>(got[i], wanted[i]);
    });
  }
  return largest_difference(expected.size(), [&](std::size_t i) {
    return std::pair(decode_float(type, load(actual, i)), decode_float(type, load(expected, i)));
  });
}

}  // namespace shapelane
