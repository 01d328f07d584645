#include "support/wire.hpp"

namespace shapelane::wire {
namespace {

std::string_view take_bytes(std::string_view& message, std::uint64_t count) {
  if (count > message.size()) {
    throw Malformed{};
  }
  const std::string_view bytes = message.substr(0, count);
  message.remove_prefix(count);
  return bytes;
}

std::uint64_t take_varint(std::string_view& message) {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<std::uint8_t>(take_bytes(message, 1).front());
    value |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) {
      return value;
    }
  }
  throw Malformed{};
}

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) {
    bytes += static_cast<char>(value | 0x80U);
  }
  return bytes += static_cast<char>(value);
}

}  // namespace

void Field::append_to(std::vector<std::int64_t>& integers) const {
  if (kind == Kind::varint) {
    integers.push_back(integer());
  }
  for (std::string_view packed = bytes; !packed.empty();) {
    integers.push_back(static_cast<std::int64_t>(take_varint(packed)));
  }
}

Field take_field(std::string_view& message) {
  const std::string_view before = message;
  const std::uint64_t tag = take_varint(message);
  Field field;
  field.number = tag >> 3U;
  field.kind = static_cast<Field::Kind>(tag & 7U);
  if (field.kind == Field::Kind::varint) {
    field.value = take_varint(message);
  } else if (field.kind == Field::Kind::bytes) {
    field.bytes = take_bytes(message, take_varint(message));
  } else if (field.kind == Field::Kind::fixed32 || field.kind == Field::Kind::fixed64) {
    field.bytes = take_bytes(message, field.kind == Field::Kind::fixed32 ? 4 : 8);
  } else {
    throw Malformed{};
  }
  if (field.number == 0) {
    throw Malformed{};
  }
  field.whole = before.substr(0, before.size() - message.size());
  return field;
}

std::optional<Field> find(std::string_view message, std::uint64_t number) {
  std::optional<Field> last;
  for_each(message, [&](const Field& field) {
    if (field.number == number) {
      last = field;
    }
  });
  return last;
}

std::string_view bytes_at(std::string_view message, std::uint64_t number) {
  return find(message, number).value_or(Field{}).bytes;
}

std::int64_t integer_at(std::string_view message, std::uint64_t number) {
  return find(message, number).value_or(Field{}).integer();
}

std::string encode(std::uint64_t number, std::uint64_t integer) {
  return varint(number << 3U) + varint(integer);
}

std::string encode(std::uint64_t number, std::string_view bytes) {
  return (varint(number << 3U | 2U) + varint(bytes.size())) += bytes;
}

}  // namespace shapelane::wire
