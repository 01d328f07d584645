#include <shapelane/detail/introspection.hpp>
#include <shapelane/detail/pooled_model.hpp>

#include <algorithm>

#include "model/model.hpp"
#include "packing/batch_layout.hpp"
#include "providers/backend.hpp"
#include "providers/cuda/capture.hpp"
#include "runtime/cuda_gpu.hpp"
#include "runtime/ort_loading.hpp"
#include "session/checked_setup.hpp"
#include "shapes/shape_tensors.hpp"

// The functions that take a session are in session.cpp, which alone sees inside one.
namespace shapelane::introspection {

ProviderTraits traits_of(const Provider& provider) {
  if (provider.name() == "auto") {
    return {};
  }
  const Backend& backend = find_backend(provider.name());
  ErrorList ignored;
  return backend.traits(check_options(backend.options, provider, ignored));
}

std::map<std::string, Buckets> buckets_of(const Model& model, const SessionOptions& options) {
  std::map<std::string, Buckets> all;
  if (options.profiles.empty() && options.buckets.empty()) {
    return all;
  }
  Diagnostics diagnostics;
  Setup setup(model, options, diagnostics);
  for (const Candidate& candidate : check_setup(setup)) {
    using enum ProviderTraits::ShapeHandling;
    using enum ExecutorTraits::NewShapes;
    const auto shapes = candidate.backend->traits(candidate.settings.options).shapes;
    const BatchLayout layout(setup, {shapes == static_shapes ? compiled
                                     : shapes == cuda_graphs ? recorded
                                                             : free});
    for (std::size_t dimension = 0; const std::string& label : setup.padded) {
      if (Sizes sizes = layout.has_padding() ? layout.buckets_of(dimension++) : Sizes();
          !sizes.empty()) {
        all[std::string(candidate.backend->name)][label] = std::move(sizes);
      }
    }
  }
  return all;
}

bool has_any_operator(const Model& model, std::initializer_list<std::string_view> op_types) {
  return std::ranges::any_of(ir::all_nodes(model.impl().ir), [&](const ir::Node* node) {
    return std::ranges::count(op_types, node->op) > 0;
  });
}

bool is_quantized(const Model& model) {
  return has_any_operator(model, {"DequantizeLinear", "DynamicQuantizeLinear",
                                  "DynamicQuantizeMatMul", "MatMulNBits", "QuantizeLinear"});
}

std::vector<std::string> shape_tensor_inputs(const Model& model) {
  std::vector<std::string> names;
  for (const TensorInfo& input : model.inputs()) {
    if (is_shape_tensor(model, input)) {
      names.push_back(input.name);
    }
  }
  return names;
}

std::vector<std::string> length_mask_inputs(const Model& model) {
  const std::vector<std::size_t>& positions = model.impl().length_masks;
  std::vector<std::string> names(positions.size());
  std::ranges::transform(positions, names.begin(),
                         [&](std::size_t input) { return model.inputs()[input].name; });
  return names;
}

::OrtSession* load_plain_session(const Model& model, OrtSessionOptions* options) {
  Ort::SessionOptions copy = Ort::UnownedSessionOptions(options).Clone();
  return load_into_ort(model.impl(), copy, false).release();
}

void synchronize_gpu(int index) {
  const cuda::Gpu gpu(index);
  const cuda::Gpu::Current current(gpu);
  const auto lock = cuda::exclude_captures();
  cuda::Driver::Call<>{"cuCtxSynchronize"}();
}

}  // namespace shapelane::introspection
