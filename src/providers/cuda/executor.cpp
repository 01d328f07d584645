#include "providers/cuda/executor.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <mutex>

#include "providers/cuda/capture.hpp"
#include "providers/cuda/lanes.hpp"
#include "runtime/ort_errors.hpp"
#include "support/elements.hpp"
#include "support/text.hpp"

namespace shapelane::cuda {
namespace {

constexpr std::int64_t default_lanes = 64;

Gpu chosen_gpu(const Settings& settings) {
  const std::int64_t index = integer_option(settings.options, "device_id").value_or(0);
  if (index >= gpu_count()) {
    fail(ErrorCode::unavailable,
         fmt::format("device_id is {}, but the last GPU is number {}", index, gpu_count() - 1),
         "`shapelane devices` lists them");
  }
  return Gpu(static_cast<int>(index));
}

/// What rules out CUDA graphs, as far as that shows before loading.
std::optional<std::string> obstacle_in(const Setup& setup) {
  if (!setup.options.trace_file.empty()) {
    return "a graph would hide its nodes from the profiler";
  }
  for (const TensorInfo& output : setup.model.outputs()) {
    if (output.type == DataType::string || index_of(setup.model.inputs(), output.name)) {
      return fmt::format("output {} is not computed on the GPU", quote(output.name));
    }
  }
  return setup.dataflow.obstacle_to_replay();
}

std::optional<std::string> obstacle_in(const Setup& setup, const OrtSession& session) {
  if (const auto& nodes = session.placement().cpu.computing; !nodes.empty()) {
    return fmt::format("a {} node runs on the CPU", printable(nodes.front().op));
  }
  const std::vector<bool> on_host = session.inputs_read_on_host();
  for (std::size_t i = 0; i < on_host.size(); ++i) {
    const TensorInfo& input = setup.model.inputs()[i];
    if (input.type == DataType::string || (on_host[i] && setup.dataflow.reads_values(input.name))) {
      return fmt::format("the values of input {} are read on the CPU", quote(input.name));
    }
  }
  return std::nullopt;
}

bool wholly_on_device(const Request& request) {
  const auto host_input = [](const Tensor* t) { return t != nullptr && t->device() == Device{}; };
  const auto host_output = [](const Request::Output& o) { return o.device == Device{}; };
  return std::ranges::none_of(request.inputs, host_input) &&
         std::ranges::none_of(request.outputs, host_output);
}

class CudaExecutor final : public Executor {
 public:
  CudaExecutor(const Setup& setup, const Settings& settings)
      : setup_(setup),
        settings_(settings),
        streams_(chosen_gpu(settings), pointer_option(settings.options, "user_compute_stream")) {
    const Gpu::Current current(streams_.gpu());
    const auto lock = exclude_captures();
    without_waiting_.AddConfigEntry("disable_synchronize_execution_providers", "1");
    const std::optional<bool> asked = boolean_option(settings.options, "enable_cuda_graph");
    std::optional<std::string> obstacle =
        asked == false ? "enable_cuda_graph is 0" : obstacle_in(setup);
    load(!obstacle || streams_.has_callers());
    if (!obstacle) {
      obstacle = obstacle_in(setup, *session_);
    }
    if (!obstacle) {
      const auto capacity = integer_option(settings.options, "max_lanes").value_or(default_lanes);
      lanes_.emplace(LaneResources{setup.model, *session_, streams_, without_waiting_},
                     static_cast<std::size_t>(capacity), setup.journal);
      return;
    }
    const std::string message = "requests run without CUDA graphs: " + *obstacle;
    if (asked == true && setup.options.strict) {
      fail(ErrorCode::failed, message, "leave out enable_cuda_graph=1, or strict");
    }
    asked == true ? setup.journal.warn(message) : setup.journal.note(message);
    if (one_at_a_time_ && !streams_.has_callers()) {
      // With no graphs to protect, ONNX Runtime's own streams let requests run side by side.
      load(false);
    }
  }

  ~CudaExecutor() override {
    streams_.gpu().clean_up([&] {
      driver().synchronize.unchecked(streams_.work());
      const auto lock = exclude_captures();
      lanes_.reset();
      session_.reset();
    });
  }

  Device device() const override { return Device::cuda(streams_.gpu().index()); }

  const Placement& placement() const override { return session_->placement(); }

  std::vector<Tensor> run(const Request& request) override {
    const Turn turn(*this);
    const bool wait = !streams_.has_callers() || !wholly_on_device(request);
    std::optional<std::vector<Tensor>> outputs = lanes_ ? lanes_->run(request) : std::nullopt;
    if (!outputs) {
      outputs = run_plainly(request, wait);
      ++plain_executions_;
    }
    wait ? streams_.synchronize() : streams_.lead_caller();
    return std::move(*outputs);
  }

  void warm_up(std::span<const Request> samples) override {
    const Turn turn(*this);
    if (lanes_) {
      lanes_->warm_up(samples);
      return;
    }
    for (const Request& sample : samples) {
      session_->run(to_host(sample));
      ++plain_warm_up_runs_;
    }
  }

  void describe(Report& report) const override {
    const int index = streams_.gpu().index();
    const OptionMap sent = provider_options(settings_.options, settings_.raw);
    report.device = describe_gpu(index);
    report.precision = has_tf32(index) && boolean_option(sent, "use_tf32").value_or(true)
                           ? "float32 products in TF32 (use_tf32=0 keeps all their bits)"
                           : "as in the model";
    report.executions = plain_executions_;
    report.warm_up_runs = plain_warm_up_runs_;
    report.lanes = {{"plain", "any", report.executions}};
    if (lanes_) {
      const std::lock_guard lock(mutex_);
      lanes_->describe(report);
    }
  }

 private:
  /// The right to use the GPU for one request, after the caller's earlier work.
  class Turn {
   public:
    explicit Turn(CudaExecutor& executor)
        : lock_(executor.one_at_a_time_ ? std::unique_lock(executor.mutex_)
                                        : std::unique_lock<std::mutex>()),
          current_(executor.streams_.gpu()) {
      executor.streams_.follow_caller();
    }

   private:
    std::unique_lock<std::mutex> lock_;
    Gpu::Current current_;
  };

  void load(bool on_our_stream) {
    session_.reset();
    Ort::SessionOptions options = session_options(setup_, settings_.raw);
    append_provider(settings_, on_our_stream ? std::optional(streams_.work()) : std::nullopt,
                    options);
    if (on_our_stream) {
      // A pattern is allocated as one new block on a later run, which may be the capture.
      options.DisableMemPattern();
    }
    session_.emplace(setup_, std::move(options));
    one_at_a_time_ = on_our_stream;
  }

  /// Device outputs are copied out of ONNX Runtime's arena: graphs use its free space as their
  /// own, and the caller's buffer may be an input too.
  std::vector<Tensor> run_plainly(const Request& request, bool wait) {
    Request inner = request;
    for (Request::Output& output : inner.outputs) {
      output.buffer = output.device == Device{} ? output.buffer : nullptr;
    }
    std::vector<Tensor> outputs =
        wait ? session_->run(inner) : session_->run(inner, without_waiting_);
    const std::vector<Tensor> computed = outputs;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      require_buffer_fits(setup_.model, request.outputs[i], computed[i].shape());
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (const Request::Output& output = request.outputs[i]; output.device != Device{}) {
        outputs[i] = output.buffer != nullptr
                         ? *output.buffer
                         : streams_.allocate(computed[i].type(), computed[i].shape());
        streams_.copy(outputs[i].data(), computed[i].data(), computed[i].bytes());
      }
    }
    if (!one_at_a_time_) {
      // The arena hands `computed` to other streams as soon as it is dropped.
      streams_.synchronize();
    }
    return outputs;
  }

  const Setup& setup_;
  Settings settings_;
  Streams streams_;
  Ort::RunOptions without_waiting_;
  std::optional<OrtSession> session_;
  std::optional<Lanes> lanes_;
  /// Set when the session runs on our one stream. Its graphs and its plain runs then share scratch
  /// memory and library handles, so requests take turns.
  bool one_at_a_time_{};
  mutable std::mutex mutex_;
  std::atomic<std::uint64_t> plain_executions_{};
  std::atomic<std::uint64_t> plain_warm_up_runs_{};
};

}  // namespace

std::unique_ptr<Executor> open(const Setup& setup, const Settings& settings) {
  return std::make_unique<CudaExecutor>(setup, settings);
}

void append_provider(const Settings& settings, std::optional<void*> stream,
                     Ort::SessionOptions& options) {
  OptionMap sent = provider_options(settings.options, settings.raw);
  // The lanes and `Streams` carry these out.
  for (const char* key : {"enable_cuda_graph", "max_lanes", "user_compute_stream"}) {
    sent.erase(key);
  }
  try {
    Ort::CUDAProviderOptions cuda;
    cuda.Update({sent.begin(), sent.end()});
    if (stream) {
      cuda.UpdateWithValue("user_compute_stream", *stream);
    }
    options.AppendExecutionProvider_CUDA_V2(*cuda);
  } catch (const Ort::Exception& error) {
    fail_from_ort(ErrorCode::bad_setup, "ONNX Runtime refuses cuda's options", error.what());
  }
}

}  // namespace shapelane::cuda
