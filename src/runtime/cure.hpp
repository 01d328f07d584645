#pragma once

#include <string>
#include <string_view>

namespace shapelane {

/// What installs a runtime for this copy of the library, as in "run `make cuda`".
std::string how_to_fetch(std::string_view runtime);

}  // namespace shapelane
