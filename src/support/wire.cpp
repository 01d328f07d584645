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
  const std::uint64_t tag = take_varint(message);
  Field field;
  field.number = tag >> 3U;
  field.kind = static_cast<Field::Kind>(tag & 7U);
  if (field.number == 0) {
    throw Malformed{};
  }
  switch (field.kind) {
    case Field::Kind::varint:
      field.value = take_varint(message);
      return field;
    case Field::Kind::bytes:
      field.bytes = take_bytes(message, take_varint(message));
      return field;
    case Field::Kind::fixed32:
    case Field::Kind::fixed64:
      field.bytes = take_bytes(message, field.kind == Field::Kind::fixed32 ? 4 : 8);
      return field;
  }
  throw Malformed{};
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

}  // namespace shapelane::wire
