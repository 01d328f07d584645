#include "verify/reference_runner.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "providers/backend.hpp"
#include "setup/setup.hpp"
#include "tensor/numeric.hpp"

namespace shapelane {
namespace {

constexpr double tf32_noise = 2e-3;
/// A larger error than this is never put down to rounding.
constexpr double max_rounding = 5e-2;

double default_tolerance(DataType type) {
  return bits_of(type) >= 32 ? 1e-4 : type == DataType::float16 ? 5e-3 : 5e-2;
}

double noise_of(const Setup& setup, const ReferenceExecutor* reference) {
  double noise = reference != nullptr && reference->uses_tf32() ? tf32_noise : 0;
  for (const ir::Constant& weight : setup.model.impl().ir.graph.initializers) {
    if (is_float(weight.type) && bits_of(weight.type) == 16) {
      noise = std::max(noise, default_tolerance(weight.type));
    }
  }
  return noise;
}

/// Returns -1 if the output declares no batch dimension.
int declared_batch_axis(const Setup& setup, std::size_t output) {
  const std::vector<Dimension> shape =
      setup.model.outputs()[output].shape.value_or(std::vector<Dimension>());
  const auto axis = std::ranges::find_if(
      shape, [&](const Dimension& each) { return setup.batched.contains(each.name); });
  return axis == shape.end() ? -1 : static_cast<int>(axis - shape.begin());
}

}  // namespace

/// The model on the CPU, with default options.
struct ReferenceRunner::CpuModel {
  explicit CpuModel(const Setup& given)
      : setup(given.model, {.custom_op_libraries = given.options.custom_op_libraries}, diagnostics),
        // This model seldom runs, so its threads must not spin on cores that the device needs.
        executor(cpu_backend().open(setup, {.options = {{"spinning", "0"}}})) {}

  Diagnostics diagnostics;
  Setup setup;
  std::unique_ptr<Executor> executor;
};

ReferenceRunner::ReferenceRunner(const Setup& setup, const BatchLayout& layout, Executor& executor)
    : setup_(setup),
      layout_(layout),
      cpu_(executor.reference() != nullptr || is_outline(setup.model)
               ? nullptr
               : std::make_unique<CpuModel>(setup)),
      reference_((cpu_ ? *cpu_->executor : executor).reference()),
      is_accelerator_(!cpu_ && !executor.traits().on_host),
      noise_(is_accelerator_ && executor.precision() == ComputeType::float16
                 ? std::max(default_tolerance(DataType::float16), noise_of(setup, reference_))
                 : noise_of(setup, reference_)),
      scales_(setup.model.outputs().size()),
      shapes_(setup.model, can_run() ? reference_->inferred_outputs() : setup.model.outputs()),
      batch_axes_(setup.model.outputs().size()) {
  for (std::size_t output = 0; output < batch_axes_.size(); ++output) {
    batch_axes_[output] = can_run() ? -1 : declared_batch_axis(setup, output);
  }
}

ReferenceRunner::~ReferenceRunner() = default;

bool ReferenceRunner::is_as_declared(const Job& job) {
  const OutputShapes declared(setup_.model, setup_.model.outputs());
  for (std::size_t i = 0; i < job.request.outputs.size(); ++i) {
    const std::size_t output = job.request.outputs[i].index;
    const int found = batch_axes_[output];
    if (declared.find(job.request, output) != output_shape(job, i) ||
        (found >= 0 && found != declared_batch_axis(setup_, output))) {
      return false;
    }
  }
  return true;
}

std::vector<Tensor> ReferenceRunner::run(const Request& request) {
  if (!can_run()) {
    fail(ErrorCode::failed,
         "an output's shape is not as declared, and the ONNX file that would tell it is not there");
  }
  ++runs_;
  std::vector<Tensor> outputs = reference_->run_for_check(to_host(request));
  shapes_.learn(request, outputs);
  return outputs;
}

std::vector<Tensor> ReferenceRunner::run_padded(Job* job, const Sizes& sizes) {
  return run(Batch(layout_, std::span(&job, 1), job->rows, sizes, {}).request());
}

Shape ReferenceRunner::output_shape(const Job& job, std::size_t position) {
  std::optional<Shape> shape = shapes_.find(job.request, job.request.outputs[position].index);
  if (!shape) {
    shape = run(job.request)[position].shape();
  }
  return std::move(*shape);
}

std::optional<std::string> ReferenceRunner::find_batch_axes(const Batch& batch,
                                                            const std::vector<Tensor>& outputs) {
  Job* const job = batch.jobs().front();
  std::vector<Tensor> single;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::size_t output = job->request.outputs[i].index;
    const Shape& merged = outputs[i].shape();
    if (batch_axes_[output] < 0) {
      single = single.empty() ? run_padded(job, batch.sizes()) : single;
      // The batch axis is the only axis that has grown from the job's rows to the batch's rows.
      for (std::size_t axis = 0; axis < single[i].shape().size(); ++axis) {
        Shape grown = single[i].shape();
        if (std::exchange(grown[axis], batch.rows()) == job->rows && grown == merged) {
          batch_axes_[output] = static_cast<int>(axis);
        }
      }
    }
    const auto axis = static_cast<std::size_t>(batch_axes_[output]);
    if (axis >= merged.size() || merged[axis] != batch.rows()) {
      return fmt::format("output {} has no axis with one place for each row of a batch",
                         quote(setup_.model.outputs()[output].name));
    }
  }
  return std::nullopt;
}

BatchSlice ReferenceRunner::slice_of(const Batch& batch, std::size_t job,
                                     std::size_t position) const {
  const int axis = batch_axes_[batch.request().outputs[position].index];
  return {static_cast<std::size_t>(std::max(axis, 0)), batch.first_row_of(job)};
}

std::vector<Tensor> ReferenceRunner::slices_of(const Batch& batch,
                                               const std::vector<Tensor>& outputs, std::size_t job,
                                               const std::vector<Tensor>& alone) const {
  std::vector<Tensor> slices(alone.size());
  for (std::size_t i = 0; i < alone.size(); ++i) {
    if (const BatchSlice slice = slice_of(batch, job, i);
        slice_fits(alone[i].shape(), outputs[i], slice)) {
      slices[i] = read_slice(outputs[i], slice, alone[i].shape());
    }
  }
  return slices;
}

void ReferenceRunner::observe(const Job& job, const std::vector<Tensor>& alone) {
  const std::lock_guard lock(mutex_);
  for (std::size_t i = 0; i < alone.size(); ++i) {
    scales_[job.request.outputs[i].index].observe(alone[i]);
  }
}

std::optional<Mismatch> ReferenceRunner::compare(const Job& job, const std::vector<Tensor>& actual,
                                                 const std::vector<Tensor>& expected) const {
  return compare(job, actual, expected, noise_, 2 * max_rounding_error_);
}

bool ReferenceRunner::vanishes_in_float32(const Batch& batch, std::size_t job,
                                          const Mismatch& mismatch) {
  if (!is_accelerator_ || noise_ == 0 || mismatch.error > max_rounding) {
    return false;
  }
  std::call_once(float32_cpu_loaded_, [&] { float32_cpu_ = std::make_unique<CpuModel>(setup_); });
  ReferenceExecutor& cpu = *float32_cpu_->executor->reference();
  const Job& subject = *batch.jobs()[job];
  const std::vector<Tensor> alone = cpu.run_for_check(to_host(subject.request));
  const std::vector<Tensor> in_batch =
      slices_of(batch, cpu.run_for_check(to_host(batch.request())), job, alone);
  runs_ += 2;
  if (compare(subject, in_batch, alone, noise_of(setup_, nullptr), 0)) {
    return false;
  }
  max_rounding_error_ = std::max<double>(max_rounding_error_, mismatch.error);
  return true;
}

std::optional<Mismatch> ReferenceRunner::compare(const Job& job, const std::vector<Tensor>& actual,
                                                 const std::vector<Tensor>& expected, double noise,
                                                 double min_tolerance) const {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const Shape& shape = expected[i].shape();
    const std::size_t output = job.request.outputs[i].index;
    const std::string name = quote(setup_.model.outputs()[output].name);
    if (actual[i].type() != expected[i].type() || !slice_fits(shape, actual[i], {})) {
      return Mismatch{"the shape of output " + name};
    }
    const double tolerance = std::max(
        min_tolerance,
        setup_.options.tolerance.value_or(std::max(noise, default_tolerance(expected[i].type()))));
    std::unique_lock lock(mutex_);
    const ErrorScale scale = scales_[output];
    lock.unlock();
    const Tensor own = actual[i].shape() == shape ? actual[i] : read_slice(actual[i], {}, shape);
    const double error = scaled_error(own, expected[i], scale.typical());
    if (error > tolerance) {
      return Mismatch{is_float(expected[i].type())
                          ? fmt::format("output {}, by {:.1e} where the tolerance is {:.1e}", name,
                                        error, tolerance)
                          : "output " + name,
                      error, !scale.is_settled() && scaled_error(own, expected[i], 1) <= tolerance};
    }
  }
  return std::nullopt;
}

}  // namespace shapelane
