// Reads an option's text into a field, with one overload for each type of field. Text for a list or
// a map adds one entry. Text that is wrong throws `bad_setup`, and leaves the field unchanged.
#pragma once

#include <charconv>
#include <concepts>
#include <limits>
#include <utility>

#include <shapelane/options.hpp>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "options/option.hpp"

namespace shapelane::c_api {

inline void read_text(std::string_view text, bool& field) {
  field = Values::boolean().check(text) == "1";
}

template <class Number>
requires std::integral<Number> || std::floating_point<Number>
void read_text(std::string_view text, Number& field) {
  text = trim(text);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail(ErrorCode::bad_setup,
         fmt::format("{} is not a {}number{}", quote(text), std::integral<Number> ? "whole " : "",
                     std::unsigned_integral<Number> ? " of 0 or more" : ""));
  }
  field = number;
}

inline void read_text(std::string_view text, std::string& field) { field = text; }

inline void read_text(std::string_view text, std::filesystem::path& field) {
  field = path_from_utf8(text);
}

inline void read_text(std::string_view text, ByteSize& field) { field = ByteSize::parse(text); }

inline void read_text(std::string_view text, Profile& field) { field = Profile::parse(text); }

template <detail::Named Enum>
void read_text(std::string_view text, Enum& field) {
  field = from_string<Enum>(text);
}

inline void read_text(std::string_view text, Device& field) {
  constexpr std::string_view cuda = "cuda:";
  const auto index = text.starts_with(cuda) ? parse_integer(text.substr(cuda.size())) : -1;
  if (text == "host") {
    field = {};
  } else if (index >= 0 && index <= std::numeric_limits<int>::max()) {
    field = Device::cuda(static_cast<int>(*index));
  } else {
    fail(ErrorCode::bad_setup, fmt::format("{} is not a device", quote(text)),
         "write host, or a GPU as in cuda:0");
  }
}

inline void read_text(std::string_view text, std::vector<Provider>& field) {
  field.emplace_back(std::string(text));
}

/// A list of numbers is given all at once, with commas.
inline void read_text(std::string_view text, std::vector<std::int64_t>& field) {
  std::vector<std::int64_t> numbers;
  for (const std::string_view part : split(text, ',')) {
    read_text(part, numbers.emplace_back());
  }
  field = std::move(numbers);
}

template <class T>
T parse_text(std::string_view text) {
  T value{};
  read_text(text, value);
  return value;
}

template <class T>
void read_text(std::string_view text, std::optional<T>& field) {
  field = parse_text<T>(text);
}

template <class T>
void read_text(std::string_view text, std::vector<T>& field) {
  field.push_back(parse_text<T>(text));
}

template <class T>
void read_text(std::string_view text, std::map<std::string, T>& field) {
  const std::size_t equals = text.rfind('=');
  if (equals == std::string_view::npos) {
    fail(ErrorCode::bad_setup, fmt::format("{} is not NAME=VALUE", quote(text)));
  }
  const std::string key(text.substr(0, equals));
  // Replacing one name with another would hide a mistake, such as two outputs for one state input.
  if (std::same_as<T, std::string> && field.contains(key)) {
    fail(ErrorCode::bad_setup, fmt::format("{} is given twice", quote(key)));
  }
  field[key] = parse_text<T>(text.substr(equals + 1));
}

}  // namespace shapelane::c_api
