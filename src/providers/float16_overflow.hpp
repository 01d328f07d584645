#pragma once

#include <stdexcept>

namespace shapelane {

/// Thrown by `Executor::run` when float16 overflows in a batch of several requests. The caller runs
/// smaller groups of them, so that only the requests that overflow are answered in float32.
class Float16Overflow : public std::runtime_error {
 public:
  Float16Overflow() : std::runtime_error("a value in the batch overflowed float16") {}
};

}  // namespace shapelane
