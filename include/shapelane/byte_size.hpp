#pragma once

#include <cstdint>
#include <string_view>

#include <shapelane/export.hpp>

namespace shapelane {

/// An amount of memory. As text it takes a unit: `512MiB`, `2GB`.
struct SHAPELANE_API ByteSize {
  std::uint64_t bytes{};

  /// Throws `bad_setup`.
  static ByteSize parse(std::string_view text);

  static constexpr ByteSize mib(std::uint64_t count) { return {count << 20U}; }
  static constexpr ByteSize gib(std::uint64_t count) { return {count << 30U}; }
};

}  // namespace shapelane
