#pragma once

#include <functional>
#include <string_view>

#include <shapelane/export.hpp>

namespace shapelane {

enum class LogLevel {
  debug,    ///< What ONNX Runtime says. Whatever matters in it also arrives as an error or warning.
  info,     ///< A note in a session's report.
  warning,  ///< A warning in a session's report.
};

using LogCallback = std::function<void(LogLevel, std::string_view message)>;

/// Where messages go; the library never prints. There is no callback at first.
/// It is called from any thread, one call at a time, and must not call into the library.
SHAPELANE_API void set_log_callback(LogCallback callback);

}  // namespace shapelane
