#pragma once

#include <cstdint>

namespace shapelane {

/// An amount of memory. As text it takes a unit: `512MiB`, `2GB`.
struct ByteSize {
  std::uint64_t bytes{};

  static constexpr ByteSize mib(std::uint64_t count) { return {count << 20U}; }
  static constexpr ByteSize gib(std::uint64_t count) { return {count << 30U}; }
};

}  // namespace shapelane
