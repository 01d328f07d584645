#include "providers/workarounds/cpu_operator.hpp"

#include <algorithm>
#include <iterator>
#include <string>
#include <vector>

#include "base/os.hpp"
#include "base/text.hpp"
#include "graph/attributes.hpp"
#include "graph/onnx_writer.hpp"
#include "runtime/ort_status.hpp"

namespace shapelane::workarounds {
namespace {

std::vector<const char*> c_strings(const std::vector<std::string>& names) {
  std::vector<const char*> pointers;
  std::ranges::transform(names, std::back_inserter(pointers),
                         [](const std::string& name) { return name.c_str(); });
  return pointers;
}

Ort::Session open_on_cpu(const Ort::ConstKernelInfo& info) {
  const auto model = info.GetAttribute<std::string>("model");
  const bool is_large = info.GetAttribute<std::int64_t>("parallel") != 0;
  Ort::SessionOptions options;
  Ort::ThrowOnError(Ort::GetApi().SetUserLoggingFunction(options, forward_log, nullptr));
  options.SetIntraOpNumThreads(is_large ? static_cast<int>(os::core_count()) : 1);
  // Idle threads must not take cores from the provider that runs the rest of the model.
  options.AddConfigEntry("session.intra_op.allow_spinning", "0");
  options.DisableMemPattern();
  options.DisableCpuMemArena();
  return {ort_environment(), model.data(), model.size(), options};
}

// ONNX Runtime's templates look for these members by name.
// NOLINTBEGIN(readability-*, bugprone-derived-method-shadowing-base-method)
class CpuKernel {
 public:
  explicit CpuKernel(const OrtKernelInfo* info)
      : session_(open_on_cpu(Ort::ConstKernelInfo(info))),
        inputs_(session_.GetInputNames()),
        outputs_(session_.GetOutputNames()) {}

  OrtStatusPtr ComputeV2(OrtKernelContext* context) {
    return status_of([&] { compute(Ort::KernelContext(context)); });
  }

 private:
  void compute(const Ort::KernelContext& context) {
    std::vector<const OrtValue*> inputs(inputs_.size());
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      inputs[i] = context.GetInput(i);
    }
    std::vector<OrtValue*> results(outputs_.size());
    Ort::ThrowOnError(Ort::GetApi().Run(session_, nullptr, c_strings(inputs_).data(), inputs.data(),
                                        inputs.size(), c_strings(outputs_).data(), results.size(),
                                        results.data()));
    const std::vector<Ort::Value> owned(results.begin(), results.end());
    for (std::size_t i = 0; i < owned.size(); ++i) {
      Ort::UnownedValue output =
          context.GetOutput(i, owned[i].GetTensorTypeAndShapeInfo().GetShape());
      std::copy_n(static_cast<const char*>(owned[i].GetTensorRawData()),
                  owned[i].GetTensorSizeInBytes(),
                  static_cast<char*>(output.GetTensorMutableRawData()));
    }
  }

  Ort::Session session_;
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
};

/// Declares an operator with any number of inputs and outputs, of any types.
struct CpuOperator : Ort::CustomOpBase<CpuOperator, CpuKernel, true> {
  const char* GetName() const { return cpu_operator_name; }
  std::size_t GetInputTypeCount() const { return 1; }
  std::size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(std::size_t /*index*/) const { return {}; }
  ONNXTensorElementDataType GetOutputType(std::size_t /*index*/) const { return {}; }
  auto GetInputCharacteristic(std::size_t /*index*/) const { return INPUT_OUTPUT_VARIADIC; }
  auto GetOutputCharacteristic(std::size_t /*index*/) const { return INPUT_OUTPUT_VARIADIC; }
  bool GetVariadicInputHomogeneity() const { return false; }
  bool GetVariadicOutputHomogeneity() const { return false; }

  OrtStatusPtr CreateKernelV2(const OrtApi& /*api*/, const OrtKernelInfo* info,
                              void** kernel) const {
    return status_of([&] { *kernel = new CpuKernel(info); });
  }
};
// NOLINTEND(readability-*, bugprone-derived-method-shadowing-base-method)

}  // namespace

ir::Node cpu_node(const ir::Model& model) {
  // Only a node with subgraphs has enough work to deserve a thread pool.
  const bool is_large = ir::all_nodes(model).size() > 1;
  return {cpu_operator_name,
          names_of(model.graph.inputs),
          names_of(model.graph.outputs),
          {ir::text_attribute("model", ir::write_onnx(model)),
           ir::integer_attribute("parallel", is_large ? 1 : 0)},
          cpu_operator_domain};
}

void register_cpu_operator(Ort::SessionOptions& options) {
  // Never destroyed, because sessions refer to both objects.
  static OrtCustomOpDomain* const domain = [] {
    Ort::CustomOpDomain made(cpu_operator_domain);
    made.Add(new CpuOperator);
    return made.release();
  }();
  options.Add(domain);
}

}  // namespace shapelane::workarounds
