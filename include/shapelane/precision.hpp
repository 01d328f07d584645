#pragma once

#include <array>
#include <string_view>

#include <shapelane/enums.hpp>

namespace shapelane {

/// The values of `SessionOptions::precision`.
enum class Precision {
  fp32,  ///< Computes in 32 bits, even on a device whose own default is 16.
  fp16,  ///< Computes in 16 bits where the device gains from it.
};

template <>
inline constexpr auto detail::names<Precision> = std::to_array<std::string_view>({"fp32", "fp16"});

}  // namespace shapelane
