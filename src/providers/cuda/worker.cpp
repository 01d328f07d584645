#include "providers/cuda/worker.hpp"

#include <algorithm>

#include "kernels/cuda/cuda_operators.hpp"
#include "providers/cuda/capture.hpp"
#include "providers/cuda/execution_provider.hpp"
#include "providers/cuda/graph_obstacles.hpp"
#include "tensor/elements.hpp"

namespace shapelane::cuda {
namespace {

/// This is enough for about ten batch sizes in each bucket or, without padding, for the common
/// lengths.
constexpr std::int64_t default_lanes = 256;

bool is_all_on_device(const Request& request) {
  const auto host_input = [](const Tensor* t) { return t != nullptr && t->device() == Device{}; };
  const auto host_output = [](const Request::Output& o) { return o.device == Device{}; };
  return std::ranges::none_of(request.inputs, host_input) &&
         std::ranges::none_of(request.outputs, host_output);
}

}  // namespace

/// Prepares the worker for one request: it takes the worker's lock if requests must be serialized,
/// makes the CUDA context current, and orders the work stream after the caller's stream.
class Worker::RequestScope {
 public:
  explicit RequestScope(Worker& worker)
      : lock_(worker.one_at_a_time_ ? std::unique_lock(worker.mutex_)
                                    : std::unique_lock<std::mutex>()),
        current_(worker.streams_.gpu()) {
    worker.streams_.wait_for_caller();
  }

 private:
  std::unique_lock<std::mutex> lock_;
  Gpu::Current current_;
};

Worker::Worker(const WorkerContext& context, Settings settings, const Gpu& gpu,
               const SharedWeights* weights, Role role)
    : context_(context),
      settings_(std::move(settings)),
      role_(role),
      streams_(gpu, pointer_option(settings_.options, "user_compute_stream")) {
  const Gpu::Current current(streams_.gpu());
  const auto lock = exclude_captures();
  without_waiting_.AddConfigEntry("disable_synchronize_execution_providers", "1");
  if (role == Role::fallback) {
    load(streams_.has_caller_stream(), weights);
    return;
  }
  std::optional<std::string> obstacle = graph_obstacle(context.ort, settings_);
  load(!obstacle || streams_.has_caller_stream(), weights);
  if (!obstacle) {
    obstacle = graph_obstacle(context.ort, *session_);
  }
  if (!obstacle) {
    const std::int64_t capacity =
        integer_option(settings_.options, "max_lanes").value_or(default_lanes);
    lanes_.emplace(
        LaneResources{context.ort.model, *session_, streams_, context.pinned, without_waiting_},
        [this](const Request& request) { return run_plainly(request); },
        static_cast<std::size_t>(capacity), context.kernels, context.diagnostics);
    return;
  }
  report_graph_obstacle(*obstacle, settings_, context.strict, context.diagnostics);
  if (one_at_a_time_ && !streams_.has_caller_stream()) {
    // Without graphs the work stream is not needed, and ONNX Runtime's own streams let requests run
    // concurrently.
    load(false, weights);
  }
}

Worker::~Worker() {
  streams_.gpu().clean_up([&] {
    driver().synchronize.unchecked(streams_.work());
    const auto lock = exclude_captures();
    lanes_.reset();
    session_.reset();
  });
}

std::vector<Tensor> Worker::run(const Request& request) { return *answer(request, false); }

std::optional<std::vector<Tensor>> Worker::replay(const Request& request) {
  return answer(request, true);
}

std::optional<std::vector<Tensor>> Worker::answer(const Request& request, bool lane_only) {
  const RequestScope scope(*this);
  try {
    std::optional<std::vector<Tensor>> outputs = lanes_ ? lanes_->run(request) : std::nullopt;
    if (outputs && is_on_host(request) && !request.outputs.empty()) {
      return outputs;  // The lane has already waited for the stream.
    }
    if (!outputs && !lane_only) {
      outputs = lanes_ ? lanes_->run_plainly(request) : run_plainly(request);
      plain_stats_.count(request);
    }
    must_wait(request) ? streams_.synchronize() : streams_.make_caller_wait();
    return outputs;
  } catch (...) {
    // The inputs are about to be freed, and a copy from them may still be queued.
    driver().synchronize.unchecked(streams_.work());
    throw;
  }
}

std::vector<Tensor> Worker::run_for_check(const Request& request) {
  const RequestScope scope(*this);
  return lanes_ ? lanes_->run_plainly(request) : run_plainly(request);
}

void Worker::warm_up(std::span<const Request> samples) {
  const RequestScope scope(*this);
  if (lanes_) {
    lanes_->warm_up(samples);
    return;
  }
  for (const Request& sample : samples) {
    session_->run(to_host(sample));
    ++plain_warm_up_runs_;
  }
}

void Worker::add_to(WorkerStats& stats) const {
  stats.plain.add(plain_stats_);
  stats.executions += plain_stats_.executions();
  stats.warm_up_runs += plain_warm_up_runs_;
  if (lanes_) {
    lanes_->add_to(stats);
  }
}

bool Worker::must_wait(const Request& request) const {
  return !streams_.has_caller_stream() || !is_all_on_device(request);
}

void Worker::load(bool on_our_stream, const SharedWeights* weights) {
  session_.reset();
  Ort::SessionOptions options = session_options(context_.ort, settings_.raw);
  append_provider(settings_, on_our_stream ? std::optional(streams_.work()) : std::nullopt,
                  options);
  if (on_our_stream) {
    // ONNX Runtime allocates a memory pattern as one new block on a later run. That run could be a
    // capture, which must not allocate.
    options.DisableMemPattern();
  }
  if (weights != nullptr) {
    weights->add_to(options);
  }
  if (context_.fused_operators != nullptr) {
    context_.fused_operators->add_to(options);
  }
  const OrtSessionConfig& original = context_.ort;
  const OrtSessionConfig rewritten{original.model, context_.graph.dataflow(),
                                   original.custom_op_libraries, original.trace_file,
                                   original.traces_written};
  session_.emplace(rewritten, context_.graph.to_model(), std::move(options));
  inputs_read_on_host_ = session_->inputs_read_on_host();
  one_at_a_time_ = on_our_stream;
}

/// Points the request at device copies of its host inputs, and returns the copies.
///
/// A run with device outputs needs an IoBinding. ONNX Runtime copies a bound host input on one of
/// its own streams without waiting, and a concurrent run may take that stream first. Its remedy,
/// `SynchronizeInputs`, waits for the whole device, which would break other workers' captures.
std::vector<Tensor> Worker::upload_inputs(Request& request) const {
  std::vector<Tensor> copies(request.inputs.size());
  for (std::size_t i = 0; i < copies.size(); ++i) {
    const Tensor* const input = request.inputs[i];
    if (input != nullptr && input->device() == Device{} && !inputs_read_on_host_[i]) {
      copies[i] = streams_.allocate(input->type(), input->shape());
      streams_.copy(copies[i].data(), input->data(), input->bytes());
      request.inputs[i] = &copies[i];
    }
  }
  streams_.synchronize();
  return copies;
}

/// ONNX Runtime writes device outputs to its arena, and they are then copied out. They cannot stay
/// there, because graphs use the arena's free space. They cannot go straight to the caller's
/// buffer, because that may also be an input. A batch's host outputs are copied from the arena to
/// pinned memory.
std::vector<Tensor> Worker::run_plainly(const Request& request) {
  const bool to_pinned = request.packed && (lanes_ || role_ == Role::fallback);
  Request inner = request;
  for (Request::Output& output : inner.outputs) {
    output.device = to_pinned ? Device::cuda(gpu_index()) : output.device;
    output.buffer = output.device == Device{} ? output.buffer : nullptr;
  }
  const auto is_on_device = [](const Request::Output& output) { return output.device != Device{}; };
  const std::vector<Tensor> uploads =
      !one_at_a_time_ && std::ranges::any_of(inner.outputs, is_on_device) ? upload_inputs(inner)
                                                                          : std::vector<Tensor>();
  std::vector<Tensor> outputs =
      must_wait(request) ? session_->run(inner) : session_->run(inner, without_waiting_);
  const std::vector<Tensor> computed = outputs;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    require_buffer_fits(context_.ort.model, request.outputs[i], computed[i].shape());
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Tensor* const buffer = request.outputs[i].buffer;
    if (inner.outputs[i].device != Device{}) {
      outputs[i] = request.outputs[i].device == Device{}
                       ? context_.pinned.allocate(computed[i].type(), computed[i].shape())
                   : buffer != nullptr ? *buffer
                                       : streams_.allocate(computed[i].type(), computed[i].shape());
      streams_.copy(outputs[i].data(), computed[i].data(), computed[i].bytes());
    }
  }
  // When requests run concurrently, the arena gives the memory of `computed` to other streams as
  // soon as it is dropped, so the copies must finish first.
  if (to_pinned || !one_at_a_time_) {
    streams_.synchronize();
  }
  return outputs;
}

}  // namespace shapelane::cuda
