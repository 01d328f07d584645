#include "providers/cuda/float16_executor.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <mutex>

#include "providers/cuda/executor.hpp"
#include "providers/cuda/float16_model.hpp"
#include "providers/cuda/ragged_executor.hpp"
#include "providers/float16_overflow.hpp"
#include "providers/lane_stats.hpp"
#include "runtime/cuda_gpu.hpp"
#include "tensor/numeric.hpp"

namespace shapelane::cuda {
namespace {

bool shows_overflow(const Tensor& probe) {
  return !std::ranges::all_of(to_doubles(probe, 0, probe.size()),
                              [](double x) { return std::isfinite(x); });
}

/// Runs requests on a `Float16Model`, and on the original model if they overflow.
class Float16Executor final : public Executor, ReferenceExecutor {
 public:
  Float16Executor(const Setup& setup, Settings settings, Float16Model converted)
      : setup_(setup),
        settings_(std::move(settings)),
        converted_(std::move(converted)),
        dataflow_(converted_.model.impl().ir),
        float16_(open_converted(setup, settings_, converted_.model, dataflow_)) {}

  Device device() const override { return float16_->device(); }
  std::vector<int> gpu_indices() const override { return float16_->gpu_indices(); }
  const Placement& placement() const override { return float16_->placement(); }
  ExecutorTraits traits() const override { return float16_->traits(); }
  ComputeType precision() const override { return ComputeType::float16; }
  ReferenceExecutor* reference() override { return this; }
  const DeviceSlicer* slicer() const override { return float16_->slicer(); }
  bool allows_output_views() const override { return float16_->allows_output_views(); }

  Tensor allocate(DataType type, Shape shape) override {
    return float16_->allocate(type, std::move(shape));
  }

  std::vector<Tensor> run(const Request& request) override {
    const Request probed = with_probes(request);
    std::vector<Tensor> outputs = float16_->run(probed);
    if (remove_probes(outputs)) {
      fill_withheld_buffers(request, probed, outputs);
      return outputs;
    }
    ++discarded_runs_;
    if (request.load.requests > 1) {
      throw Float16Overflow();
    }
    setup_.diagnostics.warn(
        "a request overflowed float16 or holds NaN, so it ran again in float32\n"
        "  the report's float32 lane counts such requests; if they are many, leave out the "
        "precision");
    outputs = float32().run(request);
    reruns_.count(request);
    return outputs;
  }

  void warm_up(std::span<const Request> samples) override {
    std::vector<Request> probed(samples.size());
    std::ranges::transform(samples, probed.begin(),
                           [this](const Request& sample) { return with_probes(sample); });
    float16_->warm_up(probed);
  }

  void describe(Report& report) const override {
    // Read this first, so that the executor's count includes every discarded run.
    const std::uint64_t discarded = discarded_runs_;
    float16_->describe(report);
    report.precision = converted_.summary;
    report.executions -= discarded;
    report.warm_up_runs += discarded;
    if (reruns_.executions() > 0) {
      report.lanes.push_back(reruns_.describe("float32", "requests that overflow float16"));
      report.executions += report.lanes.back().executions;
    }
  }

 private:
  std::vector<Tensor> run_for_check(const Request& request) override {
    std::vector<Tensor> outputs = float16_->reference()->run_for_check(with_probes(request));
    return remove_probes(outputs) ? outputs : float32().reference()->run_for_check(request);
  }

  std::vector<TensorInfo> inferred_outputs() const override {
    std::vector<TensorInfo> outputs = float16_->reference()->inferred_outputs();
    outputs.resize(first_probe_);
    return outputs;
  }

  bool uses_tf32() const override { return float16_->reference()->uses_tf32(); }

  /// Also withholds each output buffer that overlaps an input, because a rerun needs the input.
  Request with_probes(Request request) const {
    for (Request::Output& output : request.outputs) {
      const auto overlaps = [&](const Tensor* input) {
        return input != nullptr && overlap(*input, *output.buffer);
      };
      if (output.buffer != nullptr && std::ranges::any_of(request.inputs, overlaps)) {
        output.buffer = nullptr;
      }
    }
    for (std::size_t probe = first_probe_; probe < converted_.model.outputs().size(); ++probe) {
      request.outputs.push_back({probe, {}, nullptr});
    }
    return request;
  }

  /// Returns false if a probe shows an overflow.
  bool remove_probes(std::vector<Tensor>& outputs) const {
    const std::size_t count = converted_.model.outputs().size() - first_probe_;
    const bool overflowed = std::ranges::any_of(std::span(outputs).last(count), shows_overflow);
    outputs.resize(outputs.size() - count);
    return !overflowed;
  }

  void fill_withheld_buffers(const Request& request, const Request& probed,
                             std::vector<Tensor>& outputs) const {
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      require_buffer_fits(setup_.model, request.outputs[i], outputs[i].shape());
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (request.outputs[i].buffer == probed.outputs[i].buffer) {
        continue;
      }
      Tensor buffer = *request.outputs[i].buffer;
      if (buffer.device() == Device{}) {
        copy_elements(outputs[i], buffer);
      } else {
        // The run has ended, because its probes are on the host.
        const Gpu gpu(buffer.device().index);
        const Gpu::Current current(gpu);
        const Handle stream = gpu.create_stream();
        driver().copy(buffer.data(), outputs[i].data(), buffer.bytes(), stream.get());
        driver().synchronize(stream.get());
      }
      outputs[i] = buffer;
    }
  }

  Executor& float32() {
    const std::lock_guard lock(loading_);
    if (!float32_) {
      Settings settings = settings_;
      settings.options["workers"] = "1";
      float32_ = prefix_errors("a request overflowed float16, and the float32 model does not load",
                               [&] { return open_unconverted(setup_, settings); });
    }
    return *float32_;
  }

  const Setup& setup_;
  Settings settings_;
  Float16Model converted_;
  std::size_t first_probe_ = setup_.model.outputs().size();
  Dataflow dataflow_;
  std::unique_ptr<Executor> float16_;
  std::mutex loading_;
  std::unique_ptr<Executor> float32_;
  std::atomic<std::uint64_t> discarded_runs_{};
  LaneStats reruns_;
};

}  // namespace

std::unique_ptr<Executor> open_in_float16(const Setup& setup, const Settings& settings) {
  // The GPUs that can run ragged rows are those that have the fused operators.
  const bool may_fuse = ragged_row_tokens(settings) > 0;
  std::optional<Float16Model> converted =
      convert_to_float16(setup.model, may_fuse, setup.diagnostics);
  if (!converted) {
    return open_unconverted(setup, settings);
  }
  return std::make_unique<Float16Executor>(setup, settings, std::move(*converted));
}

}  // namespace shapelane::cuda
