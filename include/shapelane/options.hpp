#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <shapelane/byte_size.hpp>
#include <shapelane/pooling.hpp>
#include <shapelane/precision.hpp>
#include <shapelane/profile.hpp>
#include <shapelane/provider.hpp>
#include <shapelane/stream.hpp>
#include <shapelane/tensor.hpp>

namespace shapelane {

/// Configures a `Session`: where the model runs, which shapes it accepts, how requests are batched,
/// and where compiled models are cached. Every field is optional. Set the fields by name, because
/// later releases add more.
///
/// To *merge* requests is to run several as one batch. The session merges and pads by default
/// wherever analysis of the graph proves that no output changes. A *sampled check* reruns some
/// requests alone and compares the outputs; docs/padding.md describes both.
struct SessionOptions {
  /// The execution providers to try, in order of preference. An empty list means `auto`: a GPU or
  /// NPU that works, or else the CPU.
  std::vector<Provider> providers{};
  /// The ranges of shapes that the session accepts. Each request must fit one profile, except that
  /// with `batch` set, a request in host memory may exceed the largest batch size, and is then
  /// split. With no profiles, the session accepts any shape that the model accepts.
  std::vector<Profile> profiles{};
  /// The name of the dimension along which requests may be merged. If the inputs share no name for
  /// it, list their axes, as in `ids:0,mask:0`. If the graph proves nothing about the named
  /// dimension, sampled checks decide. If `batch` is empty, only proven merging happens.
  std::string batch{};
  /// The dimensions that may be padded, so that requests of different sizes can share a batch or a
  /// compiled shape. If the list is empty, only dimensions that are proven safe are padded.
  std::vector<std::string> pad{};
  /// The value to pad each input with, by input name. The default value is 0.
  std::map<std::string, double> pad_values{};
  /// Pads the dimensions in `pad` even if the graph analysis or the sampled checks object. Set this
  /// only if you know that padding does not change the model's outputs.
  bool trust_padding{};
  /// The largest error that sampled checks allow, relative to an output's typical magnitude. The
  /// default is 1e-4 for float32, and larger for narrower types and for TF32. `compare` and `tune`
  /// use this limit too, and `tune` tries float16 only if it is set.
  std::optional<double> tolerance{};
  /// The outputs to compute for a request that does not name any. An empty list means all outputs,
  /// or only `embedding` if `pool` or `normalize` is set.
  std::vector<std::string> outputs{};
  /// Turns warnings about node placement or wrong outputs into errors. Also refuses a request that
  /// gives two sizes to one dimension name.
  bool strict{};
  /// Shared libraries of custom operators, which export ONNX Runtime's `RegisterCustomOps`.
  std::vector<std::filesystem::path> custom_op_libraries{};
  /// Turns on ONNX Runtime's per-node profiler, and names its output file. The file has Chrome's
  /// trace format, and is written when the session is destroyed.
  std::filesystem::path trace_file{};
  /// Merges along `batch` even if the graph analysis or the sampled checks object. Set this only if
  /// you know that merging does not change the model's outputs.
  bool trust_merging{};
  /// The maximum size of a merged batch, counted in elements of its largest input, including
  /// padding. For a text model, this is a number of tokens. The default depends on the device. The
  /// smallest batch size that the profiles allow runs even if it exceeds the budget.
  std::optional<std::int64_t> batch_budget{};
  /// The maximum number of queued requests. The default is 1,024 on a CPU and 8,192 on other
  /// devices, or fewer if the queued inputs exceed 256 MiB.
  std::optional<std::int64_t> queue_limit{};
  /// The folder that keeps compiled models and the results of sampled checks from one start to the
  /// next. The default is `default_cache_folder()`.
  std::filesystem::path cache_folder{};
  /// The cache size above which the least recently used entries are removed. The default is 10 GiB.
  std::optional<ByteSize> cache_limit{};
  /// Disables both reading and writing the cache.
  bool no_cache{};
  /// A folder of models that `compile` compiled ahead of time. The plan that `compile` writes sets
  /// this field. The session searches this folder before the cache, and never writes to it. Setting
  /// this field implies `no_auto_batch`.
  std::filesystem::path compiled_folder{};
  /// The sizes that each padded dimension is rounded up to, by dimension name. They replace the
  /// device's default buckets, which still apply above the largest size given.
  std::map<std::string, std::vector<std::int64_t>> buckets{};
  /// A file in which the session counts the shapes of requests, for `shapelane tune`. Tensor values
  /// are never logged. The session adds its counts to the file periodically and when it closes.
  std::filesystem::path shape_log{};
  /// Disables merging and padding, even where the graph proves them safe. It is an error to also
  /// set `batch` or `pad`.
  bool no_batch{};
  /// Merges only along `batch` and pads only `pad`. If either is empty, that feature is off, even
  /// where the graph proves it safe.
  bool no_auto_batch{};
  /// Adds the output `embedding`, and makes it the default output. It holds one float32 vector for
  /// each row, which the device pools from the model's first output of token vectors.
  std::optional<Pooling> pool{};
  /// Scales each vector of `embedding` to a length of 1. Without `pool`, the pooling is automatic.
  bool normalize{};
  /// Packs requests end to end into rows of this many tokens, so that one static shape serves texts
  /// of every length. A longer request runs as it does without this option. If the model cannot be
  /// packed, a warning says why. docs/packing.md has the details.
  std::optional<std::int64_t> pack{};
  /// The lengths of shorter rows, for when too few requests are waiting to fill a row of `pack`
  /// tokens. Each length is compiled separately, and holds its own copy of the weights.
  std::vector<std::int64_t> pack_buckets{};
  /// With `fp16`, computes in 16 bits where the device gains from it. Inputs and outputs keep their
  /// types. Without this option, each provider keeps its own default. docs/float16.md says what
  /// each provider does.
  std::optional<Precision> precision{};
  /// Maps each input that holds state to the output that is its next value. Within a stream, each
  /// step gets these inputs from the previous step. docs/streams.md has the details.
  std::map<std::string, std::string> state{};
};

/// Options for a single request to `Session::run` or `Session::submit`. Every field is optional.
struct RunOptions {
  /// The outputs to compute, in addition to those in `buffers`. An empty list means
  /// `SessionOptions::outputs`.
  std::vector<std::string> outputs{};
  /// Memory of the caller's to write outputs into, by output name. Each buffer must have the
  /// output's exact type and shape. A buffer may also be an input of the same request.
  Tensors buffers{};
  /// Where to allocate the outputs that have no buffer: on the host, or on the session's device.
  Device output_device{};
  /// Overrides the QNN provider's performance mode for this request.
  std::optional<Qnn::PerformanceMode> performance_mode{};
  /// If the request has not started by this time, it fails with `timed_out`. A request that has
  /// started is never stopped by its deadline.
  std::optional<std::chrono::steady_clock::time_point> deadline{};
  /// If the queue is full, fails the request with `busy` instead of waiting for room. While it is
  /// queued, such a request also fails with `busy` if a more urgent request needs its place.
  bool refuse_when_full{};
  /// As in Triton, 1 is the most urgent priority, 2 is the next, and so on. The default, 0, comes
  /// after all others. A more urgent request starts first, and is the first to get room in a full
  /// queue. It does not interrupt a run.
  std::uint64_t priority{};
  /// Makes the request the next step of this stream. The step needs none of the state's inputs, and
  /// returns the state's outputs only if they are named. If the step fails, the state is unchanged.
  std::optional<Stream> stream{};
};

}  // namespace shapelane
