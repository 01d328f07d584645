#pragma once

#include <string>

#include "support/json.hpp"

namespace shapelane::cli {

/// The document that `bench --json` prints, as a table for people.
std::string bench_table(const Json& results);

}  // namespace shapelane::cli
