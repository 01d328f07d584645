#pragma once

#include "base/errors.hpp"
#include "setup/setup.hpp"

namespace shapelane {

/// Checks `SessionOptions::state` against the model, and fills in `Setup::state`.
void check_state_pairs(Setup& setup, ErrorList& errors);

}  // namespace shapelane
