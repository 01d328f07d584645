#include "providers/cuda/lane.hpp"

#include <algorithm>

#include "providers/cuda/capture.hpp"

namespace shapelane::cuda {
namespace {

std::vector<const Tensor*> pointers_to(std::span<const Tensor> tensors) {
  std::vector<const Tensor*> pointers;
  for (const Tensor& tensor : tensors) {
    pointers.push_back(tensor.type() == DataType::undefined ? nullptr : &tensor);
  }
  return pointers;
}

}  // namespace

Lane::Lane(LaneResources& resources, const Request& request, std::span<const Tensor> expected)
    : resources_(&resources),
      inputs_(request.inputs, resources.inputs, resources.streams.gpu()),
      outputs_(pointers_to(expected), resources.outputs, resources.streams.gpu()) {
  const Streams& streams = resources.streams;
  Request fixed{pointers_to(inputs_.tensors()), {}};
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const Tensor& buffer = outputs_.tensors()[i];
    fixed.outputs.push_back({request.outputs[i].index, buffer.device(), &buffer});
  }

  // Run once over the same buffers, so that the capture has nothing left to allocate.
  upload(request);
  resources.session.run(fixed);

  // Capture with garbage in the buffers. If a kernel bakes an input value into the graph, the
  // replay below then gives a wrong answer, and the lane is refused.
  inputs_.poison(streams);
  outputs_.poison(streams);
  streams.synchronize();
  graph_ = capture(streams, [&] { resources.session.run(fixed, resources.without_waiting); });

  require_same_outputs(resources.model, request, run(to_host(request)), expected);
}

std::vector<Tensor> Lane::run(const Request& request) const {
  for (std::size_t i = 0; i < request.outputs.size(); ++i) {
    require_buffer_fits(resources_->model, request.outputs[i], outputs_.tensors()[i].shape());
  }
  const Streams& streams = resources_->streams;
  if (void* const direct = direct_graph_.graph()) {
    driver().launch(direct, streams.work());
    std::vector<Tensor> outputs(request.outputs.size());
    std::ranges::transform(request.outputs, outputs.begin(),
                           [](const Request::Output& output) { return *output.buffer; });
    return outputs;
  }
  upload(request);
  driver().launch(graph_.get(), streams.work());
  return outputs_.download(request, streams, resources_->pinned);
}

void Lane::upload(const Request& request) const {
  inputs_.upload(request.inputs, resources_->streams, resources_->pinned,
                 resources_->gathered_inputs);
}

}  // namespace shapelane::cuda
