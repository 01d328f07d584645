#pragma once

// The build defines ORT_API_MANUAL_INIT: nothing here may be used before `load_ort`.
#include <onnxruntime_cxx_api.h>

static_assert(ORT_API_VERSION >= 24, "shapelane needs the headers of ONNX Runtime 1.24 or later");

namespace shapelane {

Ort::Env& ort_environment();

/// Gives ONNX Runtime's messages to the user's callback.
void ORT_API_CALL forward_log(void* unused, OrtLoggingLevel level, const char* category,
                              const char* id, const char* place, const char* message);

}  // namespace shapelane
