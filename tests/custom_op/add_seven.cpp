// A custom operator library with one operator, which adds 7 to each element.

#include <onnxruntime_lite_custom_op.h>

#include <algorithm>

#include <shapelane/export.hpp>

namespace {

void add_seven(const Ort::Custom::Tensor<float>& x, Ort::Custom::Tensor<float>& y) {
  std::transform(x.Data(), x.Data() + x.NumberOfElement(), y.Allocate(x.Shape()),
                 [](float value) { return value + 7; });
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): ONNX Runtime looks for this name.
extern "C" SHAPELANE_API OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                      const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  // Both must outlive every session, and this library is unloaded with the last of them.
  static const std::unique_ptr<Ort::Custom::OrtLiteCustomOp> op(
      Ort::Custom::CreateLiteCustomOp("AddSeven", "CPUExecutionProvider", add_seven));
  static const Ort::CustomOpDomain domain = [] {
    Ort::CustomOpDomain made("test.shapelane");
    made.Add(op.get());
    return made;
  }();
  return Ort::GetApi().AddCustomOpDomain(options, domain);
}
