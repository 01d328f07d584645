#include "support/faults.hpp"

#include "support/text.hpp"

namespace shapelane {
namespace {

std::string with_hint(std::string_view what, std::string_view hint) {
  return hint.empty() ? std::string(what) : fmt::format("{}\n  {}", what, hang(hint, 2));
}

}  // namespace

void fail(ErrorCode code, std::string_view what, std::string_view hint) {
  throw Error(code, with_hint(what, hint));
}

void Faults::add(std::string_view what, std::string_view hint) {
  faults_.push_back(with_hint(what, hint));
}

void Faults::raise() const {
  if (!faults_.empty()) {
    fail(ErrorCode::bad_setup, fmt::to_string(fmt::join(faults_, "\n")));
  }
}

}  // namespace shapelane
