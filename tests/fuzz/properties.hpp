#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shapelane::fuzz {

/// One of the project's parsers, and what must hold of it for any bytes at all.
struct Target {
  std::string_view name;
  /// Throws `Error` if the parser refuses the bytes, and any other exception if a property fails.
  void (*check)(std::string_view bytes);
  /// Inputs that it accepts.
  std::vector<std::string> seeds;
};

std::span<const Target> targets();

}  // namespace shapelane::fuzz
