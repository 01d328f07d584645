#pragma once

#include <atomic>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include <shapelane/provider.hpp>

#include "model/request.hpp"
#include "runtime/ort.hpp"
#include "runtime/placement.hpp"
#include "runtime/trace.hpp"

namespace shapelane {

/// The model and the provider-independent settings from which an `OrtSession` is created. It owns
/// nothing: everything that it refers to must outlive the session.
struct OrtSessionConfig {
  /// The user's model. Requests follow the order of its inputs and outputs.
  const Model& model;
  /// Tells which of the loaded nodes do real computation, for `OrtSession::placement`.
  const Dataflow& dataflow;
  std::span<const std::filesystem::path> custom_op_libraries;
  /// Where to write ONNX Runtime's profiler trace. An empty path turns profiling off.
  const std::filesystem::path& trace_file;
  /// Counts the traces of all sessions that share `trace_file`, so that each gets its own file.
  std::atomic<std::size_t>& traces_written;
  /// True if weights that exceed 2 GiB must reach the provider as files.
  bool needs_large_data_files{};
};

/// The settings of `config`, for another model.
inline OrtSessionConfig with_model(const OrtSessionConfig& config, const Model& model) {
  return {model,
          config.dataflow,
          config.custom_op_libraries,
          config.trace_file,
          config.traces_written,
          config.needs_large_data_files};
}

/// Returns the session options that every provider starts from, with the session settings in `raw`.
Ort::SessionOptions session_options(const OrtSessionConfig& config, const OptionMap& raw);

/// Adds the session settings among the `raw` options, which are those with a dot in their key.
void add_session_settings(const OptionMap& raw, Ort::SessionOptions& options);

/// Returns the options for the execution provider: `options`, overridden by the `raw` options that
/// are not session settings.
OptionMap provider_options(OptionMap options, const OptionMap& raw);

/// Wraps one `Ort::Session`: it loads a model, runs a `Request`, and returns `Tensor`s. ONNX
/// Runtime's exceptions are translated to `Error`. `run` is thread-safe.
class OrtSession {
 public:
  /// Loads `config.model`.
  OrtSession(const OrtSessionConfig& config, Ort::SessionOptions options);
  /// Loads `variant`, a rewritten copy of `config.model` such as `with_inputs` makes. The variant
  /// need not outlive the session. For new nodes that `config.dataflow` does not describe,
  /// `placement` is an estimate.
  OrtSession(const OrtSessionConfig& config, const Model& variant, Ort::SessionOptions options);
  OrtSession(const OrtSession&) = delete;
  OrtSession& operator=(const OrtSession&) = delete;
  ~OrtSession();

  const Placement& placement() const { return placement_; }

  /// Replaces the placement. A precompiled (EPContext) model shows only its compiled nodes, so its
  /// loader supplies the placement of the source model.
  void set_placement(Placement placement) { placement_ = std::move(placement); }

  /// The name of each of the model's inputs in this session. A variant may have renamed them.
  const std::vector<std::string>& input_names() const { return input_names_; }

  /// The element type that ONNX Runtime inferred for each output, or `undefined` for a non-tensor.
  std::vector<DataType> output_types() const;

  /// The model's outputs, with the shapes that ONNX Runtime inferred.
  std::vector<TensorInfo> inferred_outputs() const;

  /// For each of the model's inputs, true if its kernels read it from host memory.
  std::vector<bool> inputs_read_on_host() const;

  /// Returns the outputs in the request's order. An output buffer on a device is written directly,
  /// so it must not overlap an input. An output buffer on the host may overlap an input. If the
  /// request can be cancelled, no concurrent run may share `options`.
  std::vector<Tensor> run(const Request& request,
                          const Ort::RunOptions& options = Ort::RunOptions(nullptr)) const;

 private:
  /// Calls ONNX Runtime. With `in_place`, it writes straight to the buffers where that is safe.
  std::vector<Ort::Value> execute(const Request& request, const Ort::RunOptions& options,
                                  bool in_place) const;
  /// Converts one output, checks that it fits its buffer, and copies it if it aliases an input.
  Tensor to_output(Ort::Value value, const Request& request, const Request::Output& output) const;

  const Model& model_;
  std::vector<std::string> input_names_;
  std::optional<ProfilerTrace> trace_;
  mutable std::atomic<bool> has_run_{};
  // `Ort::Session::Run` is thread-safe, but is not declared const.
  mutable Ort::Session session_{nullptr};
  Placement placement_;
};

}  // namespace shapelane
