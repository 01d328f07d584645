#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace shapelane::openvino {

/// A `device_type`, taken apart.
struct Target {
  /// Takes any case and spacing. Throws `bad_setup`.
  static Target parse(std::string_view text);

  std::string to_string() const;

  /// Whether any, or each, of the devices is a `CPU`, `GPU` or `NPU`.
  bool has(std::string_view kind) const;
  bool is_only(std::string_view kind) const;

  std::string mode;  ///< `AUTO`, `HETERO`, `MULTI`, or empty for one device.
  std::vector<std::string> devices;
};

}  // namespace shapelane::openvino
