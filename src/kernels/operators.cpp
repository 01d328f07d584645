#include "kernels/operators.hpp"

#include <cstring>

#include "kernels/operator_call.hpp"
#include "runtime/ort_status.hpp"

namespace shapelane::kernels {
namespace {

constexpr const char* cpu_provider = "CPUExecutionProvider";

// ONNX Runtime's templates look for these members by name.
// NOLINTBEGIN(readability-*, bugprone-derived-method-shadowing-base-method)

/// One node in one session.
struct NodeKernel {
  OrtStatusPtr ComputeV2(OrtKernelContext* context) const {
    return status_of([&] {
      const Ort::KernelContext call(context);
      schema.run({call, attributes, kernels, has_stream ? call.GetGPUComputeStream() : nullptr});
    });
  }

  const OperatorSchema& schema;
  const Kernels& kernels;
  Attributes attributes;
  bool has_stream;
};

}  // namespace

struct Operators::Operator : Ort::CustomOpBase<Operator, NodeKernel, true> {
  Operator(const OperatorSchema& own, const Kernels& implementation, const char* provider_name)
      : schema(own), kernels(implementation), provider(provider_name) {}

  const char* GetName() const { return schema.name; }
  const char* GetExecutionProviderType() const { return provider; }
  std::size_t GetInputTypeCount() const { return schema.inputs.size(); }
  std::size_t GetOutputTypeCount() const { return schema.outputs.size(); }
  ONNXTensorElementDataType GetInputType(std::size_t i) const { return schema.inputs[i]; }
  ONNXTensorElementDataType GetOutputType(std::size_t i) const { return schema.outputs[i]; }
  auto GetInputCharacteristic(std::size_t i) const {
    return i < schema.required_inputs ? INPUT_OUTPUT_REQUIRED : INPUT_OUTPUT_OPTIONAL;
  }

  OrtStatusPtr CreateKernelV2(const OrtApi& /*api*/, const OrtKernelInfo* node,
                              void** kernel) const {
    return status_of([&] {
      *kernel = new NodeKernel{schema, kernels, Attributes(Ort::ConstKernelInfo(node)),
                               std::strcmp(provider, cpu_provider) != 0};
    });
  }

  const OperatorSchema& schema;
  const Kernels& kernels;
  const char* provider;
};
// NOLINTEND(readability-*, bugprone-derived-method-shadowing-base-method)

Operators::Operators(const Kernels& kernels, const char* provider) {
  for (const OperatorSchema& schema : operator_schemas()) {
    domain_.Add(
        operators_.emplace_back(std::make_unique<Operator>(schema, kernels, provider)).get());
  }
}

Operators::~Operators() = default;

void add_reference_operators(Ort::SessionOptions& options) {
  // Never destroyed, because sessions refer to it.
  static const Operators* const operators = new Operators(reference_kernels(), cpu_provider);
  operators->add_to(options);
}

}  // namespace shapelane::kernels
