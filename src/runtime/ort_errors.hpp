#pragma once

#include <string_view>

#include <shapelane/error.hpp>

namespace shapelane {

/// Throws one of ONNX Runtime's errors as an `Error` that starts with `what`. Its code is `blame`,
/// unless the message points to the device or to memory.
[[noreturn]] void fail_from_ort(ErrorCode blame, std::string_view what, std::string_view message);

}  // namespace shapelane
