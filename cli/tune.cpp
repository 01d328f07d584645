#include "commands.hpp"
#include "support/faults.hpp"

namespace shapelane::cli {

int tune_command(const Arguments& /*arguments*/) {
  fail(ErrorCode::unavailable, "this build cannot tune");
}

}  // namespace shapelane::cli
