#pragma once

#include <span>
#include <utility>
#include <vector>

#include <shapelane/detail/provider_traits.hpp>
#include <shapelane/model.hpp>
#include <shapelane/report.hpp>
#include <shapelane/tensor.hpp>

#include "model/request.hpp"
#include "runtime/placement.hpp"
#include "tensor/elements.hpp"

namespace shapelane {

class DeviceSlicer;

/// If a request runs unbatched, each output smaller than this is copied, which is faster than
/// handing the executor's own buffer to the caller.
constexpr std::size_t min_zero_copy_bytes = std::size_t{1} << 20U;

/// The properties of an executor that decide how requests are batched, padded and scheduled for it.
struct ExecutorTraits {
  /// What preparing for a new input shape costs: nothing (`free`), a CUDA graph capture
  /// (`recorded`), or a compilation (`compiled`). TensorRT is `free`, because an engine serves a
  /// whole range of shapes.
  enum class NewShapes { free, recorded, compiled };

  NewShapes new_shapes{};
  std::size_t workers{1};  ///< How many batches can run concurrently.
  /// True if the device is the host's CPU, which small batches already saturate.
  bool on_host{};
};

/// An optional interface of an `Executor`, for the extra runs which check that batching and padding
/// do not change a request's outputs. It runs each request exactly as given, whatever its shapes.
/// Thread-safe.
class ReferenceExecutor {
 public:
  /// Runs a request without compiling or capturing anything for its shapes. `Executor::describe`
  /// does not count the run.
  virtual std::vector<Tensor> run_for_check(const Request& request) = 0;

  /// The model's output declarations, completed by ONNX Runtime's shape inference.
  virtual std::vector<TensorInfo> inferred_outputs() const = 0;

  /// True if matrix products and convolutions round float32 to TF32's 10-bit mantissa.
  virtual bool uses_tf32() const { return false; }

 protected:
  ~ReferenceExecutor() = default;
};

/// A model that is loaded on one execution provider. It runs validated requests, each on the lane
/// (a session, engine or CUDA graph prepared for certain shapes) that fits the request.
/// Thread-safe.
class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  /// Inputs and outputs may be in host memory or on this device. `Device{}` means host memory only.
  virtual Device device() const { return {}; }

  /// The NVIDIA GPUs that the model runs on.
  virtual std::vector<int> gpu_indices() const {
    return device() == Device{} ? std::vector<int>() : std::vector{device().index};
  }

  /// Which nodes run on the accelerator, and which on the CPU.
  virtual const Placement& placement() const = 0;

  virtual ExecutorTraits traits() const { return {}; }

  /// The narrowest format in which the device may compute float32 values.
  virtual ComputeType precision() const { return ComputeType::float32; }

  /// The interface for the runs that verify batching and padding on this device. Null if those runs
  /// need a separate copy of the model on the CPU.
  virtual ReferenceExecutor* reference() { return nullptr; }

  /// The interface that batches tensors in device memory: the state of a stateful model, or the
  /// inputs and outputs of sequence packing. Null if this executor has no such tensors to batch.
  virtual const DeviceSlicer* slicer() const { return nullptr; }

  /// Allocates host memory for one input of a batch.
  virtual Tensor allocate(DataType type, Shape shape) {
    return uninitialized(type, std::move(shape));
  }

  /// True if callers may currently receive views into a batch's outputs instead of copies. A view
  /// keeps the whole output alive.
  virtual bool allows_output_views() const { return false; }

  /// Returns the outputs in the request's order.
  virtual std::vector<Tensor> run(const Request& request) = 0;

  /// Prepares the lanes for requests like `samples`. The samples have no output buffers.
  virtual void warm_up(std::span<const Request> samples) = 0;

  /// Fills in the report's device, precision, lanes and run counts.
  virtual void describe(Report& report) const = 0;
};

}  // namespace shapelane
