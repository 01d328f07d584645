#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace shapelane::qnn {

struct Soc {
  std::int64_t number;
  std::string_view name;
  std::string_view htp_arch;
};

/// Null for a chip that is not in the table. Its number may still be one that QNN knows.
const Soc* find_soc(std::int64_t number);

/// The number of a chip that is given by name or number. Throws `bad_setup`.
std::string check_soc(std::string_view text);

std::string soc_names();

}  // namespace shapelane::qnn
