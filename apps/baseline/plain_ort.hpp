#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include <shapelane/model.hpp>
#include <shapelane/options.hpp>
#include <shapelane/report.hpp>
#include <shapelane/runtime.hpp>

namespace shapelane {

/// An ONNX Runtime session with default options, used without shapelane. It is the baseline for the
/// speeds and outputs in `bench`, the benchmarks and the tests. If an affinity mask or a CPU quota
/// limits the process, the session gets one intra-op thread for each core that it may use.
class PlainOrt {
 public:
  /// Runs on the CPU or, if `gpu` is set, on that CUDA device with the CUDA provider's options
  /// `cuda_options`. Of `options`, only `outputs`, `pool`, `normalize` and `custom_op_libraries`
  /// are used.
  PlainOrt(const Model& model, std::optional<int> gpu, const SessionOptions& options = {},
           const OptionMap& cuda_options = {});

  Tensors run(const Tensors& inputs) const;

  /// Returns a function that calls only ONNX Runtime's `Run`, for timing. `inputs` must outlive it.
  std::function<void()> bind(const Tensors& inputs) const;

  /// The same, but the outputs are written to `buffers`. Inputs and buffers may be on the GPU.
  std::function<void()> bind(const Tensors& inputs, const Tensors& buffers) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// The NVIDIA GPU that a session ran on, if plain ONNX Runtime can use it too.
std::optional<int> gpu_of(const Report& report);

/// The bytes of a GPU's memory that all processes together are using.
std::uint64_t gpu_memory_in_use(int gpu);

}  // namespace shapelane
