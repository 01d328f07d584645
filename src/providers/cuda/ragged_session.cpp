#include "providers/cuda/ragged_session.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "cache/model_cache.hpp"
#include "providers/cuda/capture.hpp"
#include "providers/cuda/execution_provider.hpp"
#include "providers/cuda/graph_obstacles.hpp"
#include "providers/ort_config.hpp"

namespace shapelane::cuda {
namespace {

/// A capture may fail because memory was short, or because another thread synchronized the device.
constexpr int max_capture_tries = 3;

std::int64_t tokens_of(const Request& row) { return static_cast<std::int64_t>(row.load.elements); }

/// The row's inputs, with null for those that are already on the device.
std::vector<const Tensor*> host_inputs_of(const Request& row) {
  std::vector<const Tensor*> inputs = row.inputs;
  std::ranges::replace_if(
      inputs, [](const Tensor* input) { return input->device() != Device{}; }, nullptr);
  return inputs;
}

}  // namespace

RaggedSession::RaggedSession(const Setup& setup, Settings settings, const Gpu& gpu,
                             const PinnedPool& pinned, std::size_t workers)
    : setup_(setup),
      pinned_(pinned),
      streams_(gpu, std::nullopt),
      operators_(gpu, cache::cache_store(setup.options), setup.diagnostics) {
  const Gpu::Current current(gpu);
  arena_is_free_ = gpu.create_event();
  while (workers_.size() < workers) {
    workers_.emplace_back(gpu, pointer_option(settings.options, "user_compute_stream"));
  }
  without_waiting_.AddConfigEntry("disable_synchronize_execution_providers", "1");

  const OrtSessionConfig config = ort_config(setup);
  Ort::SessionOptions options = session_options(config, settings.raw);
  settings.options["device_id"] = std::to_string(gpu.index());
  append_provider(settings, streams_.work(), options);
  operators_.add_to(options);
  const auto lock = exclude_captures();
  session_.emplace(config, std::move(options));

  std::optional<std::string> obstacle = graph_obstacle(config, settings);
  obstacle = obstacle ? obstacle : graph_obstacle(config, *session_);
  capturing_ = !obstacle;
  if (obstacle) {
    report_graph_obstacle(*obstacle, settings, setup.options.strict, setup.diagnostics);
  }
}

RaggedSession::~RaggedSession() {
  streams_.gpu().clean_up([&] {
    const auto lock = exclude_captures();
    workers_.clear();
    session_.reset();
  });
}

std::uint64_t RaggedSession::prepare(const Request& row) {
  std::uint64_t runs = 2;
  capture_thread_.run([&] {
    const Gpu::Current current(streams_.gpu());
    add_lanes(row);
    // After this run over fixed buffers, a capture has nothing left to allocate.
    const std::vector<Tensor> expected = run(0, row);
    for (std::size_t worker = 0; worker < workers_.size(); ++worker) {
      const RowLane& lane = workers_[worker].lanes.at(tokens_of(row));
      for (int tries = 1; capturing_ && !lane.graph; ++tries) {
        try {
          runs += 2;
          capture_and_check(worker, row, expected);
        } catch (const NotReplayable& obstacle) {
          stop_capturing(obstacle.reason);
        } catch (const Error& error) {
          if (tries == max_capture_tries) {
            stop_capturing(fmt::format("capturing keeps failing: {}", error.what()));
          }
        }
      }
    }
  });
  return runs;
}

bool RaggedSession::has_graphs(std::int64_t tokens) const {
  return workers_.back().lanes.at(tokens).graph != nullptr;
}

std::size_t RaggedSession::output_bytes(const Request& row) const {
  const std::vector<Tensor>& buffers = workers_.front().lanes.at(tokens_of(row)).outputs.tensors();
  std::size_t bytes = 0;
  for (const Request::Output& output : row.outputs) {
    bytes += output.device == Device{} ? buffers[buffers.size() - 1 - output.index].bytes() : 0;
  }
  return bytes;
}

std::vector<Tensor> RaggedSession::run(std::size_t worker, const Request& row) {
  RowWorker& own = workers_[worker];
  const RowLane& lane = own.lanes.at(tokens_of(row));
  const Gpu::Current current(streams_.gpu());
  // After an error, this is freed only once the copies into it have finished.
  std::vector<Tensor> outputs(row.outputs.size());
  try {
    lane.inputs.upload(host_inputs_of(row), own.streams, pinned_, own.gathered_inputs);
    compute(lane, own.streams);
    copy_outputs(lane, row, own.streams, outputs);
    return outputs;
  } catch (...) {
    // The worker's next row overwrites the pinned inputs, from which a copy may still be queued.
    driver().synchronize.unchecked(own.streams.work());
    throw;
  }
}

/// Only a run tells the outputs' shapes. The first run also loads the kernels.
void RaggedSession::add_lanes(const Request& row) {
  const Gpu& gpu = streams_.gpu();
  Request everything{row.inputs, {}};
  for (std::size_t output = 0; output < setup_.model.outputs().size(); ++output) {
    everything.outputs.push_back({output, Device::cuda(gpu.index()), nullptr});
  }
  const std::vector<Tensor> outputs = session_->run(everything);
  std::vector<const Tensor*> reversed(outputs.size());
  std::ranges::transform(outputs, reversed.rbegin(), [](const Tensor& each) { return &each; });
  std::vector<Tensor> resident(row.inputs.size());
  std::ranges::transform(row.inputs, resident.begin(), [](const Tensor* input) {
    return input->device() != Device{} ? *input : Tensor();
  });
  for (RowWorker& worker : workers_) {
    worker.lanes.emplace(tokens_of(row),
                         RowLane{StagingBuffers(host_inputs_of(row), worker.inputs, gpu),
                                 StagingBuffers(reversed, worker.outputs, gpu), resident});
  }
}

/// The lane has no graph if this throws.
void RaggedSession::capture_and_check(std::size_t worker, const Request& row,
                                      std::span<const Tensor> expected) {
  RowLane& lane = workers_[worker].lanes.at(tokens_of(row));
  lane.inputs.poison(streams_);
  lane.outputs.poison(streams_);
  streams_.synchronize();
  lane.graph = capture(streams_, [&] { queue_kernels(lane); });
  try {
    require_same_outputs(setup_.model, row, run(worker, row), expected);
  } catch (...) {
    lane.graph.reset();
    throw;
  }
}

void RaggedSession::stop_capturing(const std::string& reason) {
  capturing_ = false;
  setup_.diagnostics.warn("packed rows run without CUDA graphs: " + reason);
}

/// Queues the model between the upload and the download on a worker's stream.
void RaggedSession::compute(const RowLane& lane, const Streams& streams) {
  const auto wait_on = [&](const Streams& waiting) {
    driver().wait_for_event(waiting.work(), arena_is_free_.get(), 0);
  };
  const auto record_on = [&](const Streams& recording) {
    driver().record_event(arena_is_free_.get(), recording.work());
  };
  const std::lock_guard lock(arena_mutex_);
  wait_on(streams);
  if (lane.graph) {
    driver().launch(lane.graph.get(), streams.work());
    record_on(streams);
    return;
  }
  record_on(streams);
  wait_on(streams_);
  try {
    queue_kernels(lane);
  } catch (...) {
    driver().synchronize.unchecked(streams_.work());
    throw;
  }
  record_on(streams_);
  wait_on(streams);
}

/// Computes every output, as ONNX Runtime would run all the nodes for any one of them.
void RaggedSession::queue_kernels(const RowLane& lane) const {
  Request fixed;
  for (const Tensor& staged : lane.inputs.tensors()) {
    const Tensor& resident = lane.resident[fixed.inputs.size()];
    fixed.inputs.push_back(resident.device() != Device{} ? &resident : &staged);
  }
  const std::vector<Tensor>& outputs = lane.outputs.tensors();
  for (auto output = outputs.rbegin(); output != outputs.rend(); ++output) {
    fixed.outputs.push_back({fixed.outputs.size(), output->device(), &*output});
  }
  session_->run(fixed, without_waiting_);
}

/// Copies the row's outputs out of the lane's buffers, and waits for the stream.
void RaggedSession::copy_outputs(const RowLane& lane, const Request& row, const Streams& streams,
                                 std::span<Tensor> outputs) const {
  std::vector<StagingBuffers::Part> for_host;
  for_host.reserve(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    StagingBuffers::Part part = used_part(lane, row, row.outputs[i].index);
    if (row.outputs[i].device == Device{}) {
      for_host.push_back(std::move(part));
    } else {
      const Tensor& buffer = lane.outputs.tensors()[part.buffer];
      outputs[i] = streams.allocate(buffer.type(), part.shape);
      streams.copy(outputs[i].data(), buffer.data(), outputs[i].bytes());
    }
  }
  auto place = outputs.begin();
  for (Tensor& view : lane.outputs.download_parts(std::move(for_host), streams, pinned_)) {
    place = std::ranges::find(place, outputs.end(), Device{}, &Tensor::device);
    *place++ = std::move(view);
  }
}

StagingBuffers::Part RaggedSession::used_part(const RowLane& lane, const Request& row,
                                              std::size_t output) const {
  const auto& answers = setup_.ragged_layout->outputs;
  const std::vector<Tensor>& buffers = lane.outputs.tensors();
  const std::size_t buffer = buffers.size() - 1 - output;
  Shape shape = buffers[buffer].shape();
  if (output < answers.size() && answers[output].by_token) {
    shape.at(1) = static_cast<std::int64_t>(row.load.elements - row.load.padding);
  } else if (output < answers.size()) {
    shape.at(0) = static_cast<std::int64_t>(row.load.sequences);
  }
  return {buffer, std::move(shape)};
}

}  // namespace shapelane::cuda
