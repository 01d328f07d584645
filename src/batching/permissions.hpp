#pragma once

#include "core/setup.hpp"

namespace shapelane {

/// Checks the options for merging and padding, and fills in the setup's batched and padded axes.
void check_permissions(Setup& setup, Faults& faults);

}  // namespace shapelane
