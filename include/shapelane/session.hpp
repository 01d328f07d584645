#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <shapelane/export.hpp>
#include <shapelane/model.hpp>
#include <shapelane/options.hpp>
#include <shapelane/pending.hpp>
#include <shapelane/report.hpp>
#include <shapelane/stream.hpp>
#include <shapelane/tensor.hpp>
#include <shapelane/verdict.hpp>

namespace shapelane {

/// Runs a model on one execution provider, and *merges* concurrent requests into batches where that
/// does not change their outputs. The session routes each request to a *lane*: one prepared way to
/// run a set of shapes, such as a CUDA graph or a model compiled for a static shape. A session is
/// thread-safe.
class SHAPELANE_API Session {
 public:
  /// Validates the options, then loads the model on the first provider that works.
  explicit Session(const Model& model, const SessionOptions& options = {});
  /// `model` is an ONNX file, a model's folder, or a `.json` file that holds a `Plan` (a model's
  /// path and its options). Each field that is set in `options` replaces the plan's setting.
  explicit Session(const std::filesystem::path& model, const SessionOptions& options = {});

  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  /// Calls `close`, and so waits for the queued requests as `close` does.
  ~Session();

  /// Runs one request and returns its outputs. An invalid request throws `bad_input`, and does not
  /// affect other requests. The caller owns the outputs: later runs never overwrite them, and they
  /// may outlive the session. Concurrent calls are merged where that is safe. On a CPU, however,
  /// they are merged only if `SessionOptions::batch` or `SessionOptions::pack` is set, or if the
  /// provider compiles for static shapes. That restriction does not apply to `submit`.
  Tensors run(const Tensors& inputs, const RunOptions& options = {}) const;

  /// Queues a request, which is merged with other requests where that is safe. Blocks only while
  /// the queue is full, or while a float16 session copies a request's token ids from the GPU. Every
  /// failure, including an invalid request, is reported through the result. Do not change or free
  /// the memory of the inputs and output buffers until the request has ended.
  Pending submit(Tensors inputs, RunOptions options = {}) const;

  /// Queues several requests at once, so that even an idle session can merge them. Throws
  /// `bad_input` unless `options.buffers` is empty.
  std::vector<Pending> submit_all(std::vector<Tensors> requests,
                                  const RunOptions& options = {}) const;

  /// Opens a stream for `RunOptions::stream`: a series of requests that carry a stateful model's
  /// state from one to the next. The state starts as zeros, and the requests run in the order in
  /// which they are submitted. Throws `bad_setup` unless `SessionOptions::state` is set.
  Stream open_stream() const;

  /// Waits for the queued requests to end. Later requests fail with `closed`. When called from one
  /// of this session's own `on_done` callbacks, `close` returns without waiting.
  void close();

  /// Prepares the lanes for each profile's min, opt and max, so that real requests do not wait for
  /// compilation or graph capture. If the device pads requests up to fixed sizes (*buckets*), this
  /// also prepares every bucket within the profiles, if there are at most 32. The inputs are filled
  /// with ones, and an axis without a range has size 1. If the model refuses these inputs, warm-up
  /// stops with a warning; pass real samples instead.
  void warm_up() const;

  /// Prepares the lanes for requests shaped like `samples`. Never writes to an input or a buffer.
  void warm_up(const std::vector<Tensors>& samples, const RunOptions& options = {}) const;

  /// The model, with the added output `embedding` if the option `pool` or `normalize` is set.
  const Model& model() const noexcept;
  Report report() const;

 private:
  friend struct SessionAccess;
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

/// The result of `inspect`: the validated providers, and whether batching is safe for the model.
struct Inspection {
  /// The providers in order of preference, with their options validated and normalized. `auto` is
  /// expanded to every provider that it may try, whether or not this machine has that provider.
  std::vector<Provider> providers{};
  std::vector<std::string> warnings{};
  /// Whether the graph proves merging and padding safe. Each finding is about the dimensions that
  /// the options name or, if they name none, about the dimensions that the analysis finds.
  Finding merging{};
  Finding padding{};
  /// Whether requests can be packed, which means joined end to end into one sequence of tokens, as
  /// `SessionOptions::pack` asks. This finding lists no dimensions.
  Finding packing{};
};

/// Validates `options` against `model`, without loading ONNX Runtime or using a device. Throws
/// `bad_setup`, listing every problem.
SHAPELANE_API Inspection inspect(const Model& model, const SessionOptions& options);

}  // namespace shapelane
