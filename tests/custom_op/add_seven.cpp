// A custom operator library. One operator adds 7 to each element, and another ends the process.

#include <onnxruntime_lite_custom_op.h>

#include <algorithm>
#include <cstdlib>

#include <shapelane/export.hpp>

namespace {

void add_seven(const Ort::Custom::Tensor<float>& x, Ort::Custom::Tensor<float>& y) {
  std::transform(x.Data(), x.Data() + x.NumberOfElement(), y.Allocate(x.Shape()),
                 [](float value) { return value + 7; });
}

void crash(const Ort::Custom::Tensor<float>& /*x*/, Ort::Custom::Tensor<float>& /*y*/) {
  std::abort();
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): ONNX Runtime looks for this name.
extern "C" SHAPELANE_API OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                      const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  // These must outlive every session, and this library is unloaded with the last of them.
  static const std::unique_ptr<Ort::Custom::OrtLiteCustomOp> op(
      Ort::Custom::CreateLiteCustomOp("AddSeven", "CPUExecutionProvider", add_seven));
  static const std::unique_ptr<Ort::Custom::OrtLiteCustomOp> fatal(
      Ort::Custom::CreateLiteCustomOp("Crash", "CPUExecutionProvider", crash));
  static const Ort::CustomOpDomain domain = [] {
    Ort::CustomOpDomain made("test.shapelane");
    made.Add(op.get());
    made.Add(fatal.get());
    return made;
  }();
  return Ort::GetApi().AddCustomOpDomain(options, domain);
}
