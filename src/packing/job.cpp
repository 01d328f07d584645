#include "packing/job.hpp"

#include <utility>

#include "tensor/elements.hpp"

namespace shapelane {

void deliver(Job& job, std::vector<Tensor> outputs, const DeviceSlicer* slicer) {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (const Tensor* const buffer = job.request.outputs[i].buffer) {
      const Tensor computed = std::exchange(outputs[i], *buffer);
      if (buffer->device() == Device{}) {
        copy_elements(computed, *buffer);
      } else {
        slicer->copy(outputs[i].data(), computed.data(), computed.bytes());
      }
    }
  }
  job.outputs = std::move(outputs);
}

std::optional<Failure> failure_of(const Job& job) {
  return !job.failure || job.error_context.empty()
             ? job.failure
             : Failure{job.failure->code, job.error_context + ": " + job.failure->what};
}

Tensors take_outputs(const Model& model, Job& job) {
  Tensors outputs;
  for (std::size_t i = 0; i < job.outputs.size(); ++i) {
    outputs.emplace(model.outputs()[job.request.outputs[i].index].name, std::move(job.outputs[i]));
  }
  return outputs;
}

}  // namespace shapelane
