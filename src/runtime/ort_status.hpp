#pragma once

#include <exception>

#include "runtime/ort.hpp"

namespace shapelane {

/// Returns an exception from `step` as a status, because it must not cross ONNX Runtime's C API.
template <class Step>
OrtStatusPtr status_of(const Step& step) noexcept {
  try {
    step();
    return nullptr;
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, error.what());
  }
}

}  // namespace shapelane
