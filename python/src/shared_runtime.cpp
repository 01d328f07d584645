// Lets the library use the ONNX Runtime inside Python's `onnxruntime` module. The wheel's
// libonnxruntime is a second copy, and a provider such as CUDA binds itself to one copy for good.
//
// That module exports no C API, but it hands one to a library of custom operators. So this module
// is registered as one, and then loaded as the runtime. `_runtime.py` does both.

#include <nanobind/nanobind.h>

namespace {

const void* api_base = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime sets these names.
extern "C" NB_EXPORT void* RegisterCustomOps(void* /*options*/, const void* base) {
  api_base = base;
  return nullptr;
}

extern "C" NB_EXPORT const void* OrtGetApiBase() { return api_base; }
// NOLINTEND(readability-identifier-naming)
