#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include <shapelane/export.hpp>

namespace shapelane {
namespace detail {

/// The position of `text` in `names`, ignoring case. Throws `bad_setup` if it is not there.
SHAPELANE_API std::size_t find_name(std::span<const std::string_view> names, std::string_view text);

/// Specialised beside each enum, as an array of its strings in the order of its values.
template <class Enum>
inline constexpr std::nullptr_t names = nullptr;

template <class Enum>
concept Named = requires {
  names<Enum>.size();
};

}  // namespace detail

/// An enum's spelling in options, plans and reports.
template <detail::Named Enum>
constexpr std::string_view to_string(Enum value) {
  const auto index = static_cast<std::size_t>(value);
  return index < detail::names<Enum>.size() ? detail::names<Enum>[index] : "invalid";
}

/// The reverse of `to_string`. Throws `bad_setup`, listing the choices.
template <detail::Named Enum>
Enum from_string(std::string_view text) {
  return static_cast<Enum>(detail::find_name(detail::names<Enum>, text));
}

}  // namespace shapelane
