#include "providers/tensorrt/executor.hpp"

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>

#include "base/text.hpp"
#include "cache/model_cache.hpp"
#include "cache/vendor_cache.hpp"
#include "model/rewrite.hpp"
#include "providers/cuda/capture.hpp"
#include "providers/lane_stats.hpp"
#include "providers/ort_config.hpp"
#include "providers/tensorrt/cuda_graph_runner.hpp"
#include "providers/tensorrt/shape_options.hpp"
#include "runtime/cuda_gpu.hpp"
#include "runtime/ort_session.hpp"
#include "tensor/elements.hpp"

namespace shapelane::tensorrt {
namespace {

using Layout = EngineConfig::Layout;

/// An engine writes directly into an output buffer on the GPU while it is still reading its inputs,
/// so the two must not overlap.
void require_writable_buffers(const Model& model, const Request& request) {
  for (const Request::Output& output : request.outputs) {
    const std::string& name = model.outputs()[output.index].name;
    const auto overlaps = [&](const Tensor* input) {
      return input != nullptr && overlap(*input, *output.buffer);
    };
    if (output.buffer != nullptr && output.device != Device{} &&
        (index_of(model.inputs(), name) || std::ranges::any_of(request.inputs, overlaps))) {
      fail(ErrorCode::bad_input,
           fmt::format("the buffer for output {} is on the GPU, and that output or its memory is "
                       "also an input",
                       quote(name)),
           "TensorRT cannot work in place, so leave that buffer out");
    }
  }
}

/// True for `cudaStreamLegacy` and `cudaStreamPerThread`.
bool is_default_stream(std::optional<void*> stream) {
  const auto handle = reinterpret_cast<std::uintptr_t>(stream.value_or(nullptr));
  return handle == 1 || handle == 2;
}

/// Runs a model on TensorRT or TensorRT-RTX, with one lane for each optimization profile.
class ProfileExecutor final : public Executor {
 public:
  ProfileExecutor(const OrtSessionConfig& session_config, const cache::ModelCache& model_cache,
                  std::span<const Profile> profiles, const Settings& settings, EngineConfig config)
      : session_config_(session_config), profiles_(profiles), config_(std::move(config)) {
    if (is_default_stream(pointer_option(settings.options, "user_compute_stream"))) {
      default_streams_gpu_.emplace(config_.device.index);
    }
    const auto current = make_context_current();
    // TensorRT's providers pass the graph to their parser as one protobuf message.
    session_config_.needs_large_data_files = true;
    Settings sent = settings;
    const std::optional<std::string> asked = text_option(sent.options, config_.cache_option);
    const std::optional<cache::Store> store =
        asked ? cache::cache_in(path_from_utf8(*asked), model_cache.options())
              : cache::cache_store(model_cache.options());
    if (store && !config_.cache_option.empty()) {
      cache_.emplace(model_cache, *store, config_.cache_key);
      sent.options.erase(config_.cache_option);
      if (!cache_->folder().empty()) {
        sent.options[config_.cache_option] = to_utf8(cache_->folder());
      }
      cache_->load_with_retry([&] { load(sent); });
      cache_->save();
    } else {
      load(sent);
    }
    config_.append = nullptr;
  }

  ~ProfileExecutor() override {
    const auto unload = [&] {
      const auto lock = cuda::exclude_captures();
      lanes_.clear();
      sessions_.clear();
    };
    default_streams_gpu_ ? default_streams_gpu_->clean_up(unload) : unload();
    // The providers add to their caches when they meet new shapes, and TensorRT-RTX writes its
    // cache only when its session is destroyed.
    if (cache_) {
      cache_->save();
    }
  }

  Device device() const override { return config_.device; }

  const Placement& placement() const override { return sessions_.front().session.placement(); }

  ComputeType precision() const override { return config_.precision; }

  std::vector<Tensor> run(const Request& request) override {
    Lane& lane = lane_for(request);
    std::vector<Tensor> outputs = run_on(lane, request);
    lane.stats.count(request);
    return outputs;
  }

  void warm_up(std::span<const Request> samples) override {
    for (const Request& sample : samples) {
      run_on(lane_for(sample), to_host(sample));
      ++warm_up_runs_;
    }
  }

  void describe(Report& report) const override {
    report.device = config_.device_name;
    report.precision = config_.precision_text;
    report.cache = !cache_ ? "off" : cache_->is_hit() ? "hit" : "miss";
    report.warm_up_runs = warm_up_runs_;
    const bool no_profiles = config_.profiles.empty();
    for (std::size_t i = 0; i < lanes_.size(); ++i) {
      const char* const kind = lanes_[i].cuda_graph ? "cuda-graph"
                               : no_profiles        ? "plain"
                                                    : "profile";
      report.lanes.push_back(
          lanes_[i].stats.describe(kind, no_profiles ? "any" : profiles_[i].to_string()));
      report.executions += report.lanes.back().executions;
    }
  }

 private:
  struct LockedSession {
    LockedSession(const OrtSessionConfig& config, const Model& model, Ort::SessionOptions options)
        : session(config, model, std::move(options)) {}

    OrtSession session;
    /// Held during a run. TensorRT-RTX keeps the profile index in one field of the provider, and
    /// sets it before taking its own lock (ONNX Runtime 1.24). It serializes runs anyway, so this
    /// mutex costs little.
    std::mutex mutex;
  };

  struct Lane {
    LockedSession* locked{};
    Ort::RunOptions options;
    std::optional<CudaGraphRunner> cuda_graph;
    LaneStats stats;
  };

  std::optional<cuda::Gpu::Current> make_context_current() const {
    return default_streams_gpu_
               ? std::optional<cuda::Gpu::Current>(std::in_place, *default_streams_gpu_)
               : std::nullopt;
  }

  void load(const Settings& settings) {
    const bool rename = !config_.profiles.empty() && needs_renaming(session_config_.model);
    const Model model =
        rename ? with_inputs(session_config_.model, inputs_with_safe_names(session_config_.model))
               : session_config_.model;
    const auto lock = cuda::exclude_captures();
    lanes_.clear();
    sessions_.clear();
    const auto add_session = [&](std::optional<std::size_t> profile) {
      Ort::SessionOptions options = session_options(session_config_, settings.raw);
      config_.append(settings, profile, options);
      sessions_.emplace_back(session_config_, model, std::move(options));
    };
    // TensorRT-RTX (plugin 0.5.0) guesses one range for a tensor that comes from a node on the CPU,
    // and then reads that range for every profile, out of bounds. Only a loaded session shows
    // whether there are such nodes, so the first profile is loaded alone.
    add_session(0);
    const bool shared = config_.layout == Layout::one_session && config_.profiles.size() > 1 &&
                        placement().cpu.nodes == 0;
    if (shared) {
      sessions_.clear();
      add_session(std::nullopt);
    }
    for (std::size_t i = 0; i < std::max<std::size_t>(config_.profiles.size(), 1); ++i) {
      if (i > 0 && !shared) {
        add_session(i);
      }
      Lane& lane = lanes_.emplace_back();
      lane.locked = &sessions_.back();
      if (shared) {
        lane.options.AddConfigEntry("nv_profile_index", std::to_string(i).c_str());
      } else if (config_.layout == Layout::cuda_graph_per_profile) {
        lane.cuda_graph.emplace(session_config_.model, lane.locked->session, config_.device.index,
                                pointer_option(settings.options, "user_compute_stream"));
      }
    }
  }

  Lane& lane_for(const Request& request) {
    const std::optional<std::size_t> nearest =
        config_.profiles.empty() ? 0 : nearest_profile(config_.profiles, request.inputs);
    if (!nearest) {
      fail(ErrorCode::bad_input,
           "the request is shorter than the profiles allow, and padding it is not safe",
           "lower the min in --profile");
    }
    return lanes_[*nearest];
  }

  std::vector<Tensor> run_on(Lane& lane, const Request& request) {
    const std::lock_guard lock(lane.locked->mutex);
    const auto current = make_context_current();
    if (lane.cuda_graph) {
      return lane.cuda_graph->run(request);
    }
    require_writable_buffers(session_config_.model, request);
    return lane.locked->session.run(request, lane.options);
  }

  OrtSessionConfig session_config_;
  std::span<const Profile> profiles_;
  EngineConfig config_;
  /// Set if the caller's stream is a default stream, which exists only in the calling thread's
  /// current context. The session's own threads have no context until they are given one.
  std::optional<cuda::Gpu> default_streams_gpu_;
  std::optional<cache::VendorCache> cache_;
  std::deque<LockedSession> sessions_;
  std::deque<Lane> lanes_;
  std::atomic<std::uint64_t> warm_up_runs_{};
};

}  // namespace

std::unique_ptr<Executor> open(const Setup& setup, const Settings& settings, EngineConfig config) {
  return std::make_unique<ProfileExecutor>(
      ort_config(setup), cache::ModelCache(setup.model, setup.options, setup.diagnostics),
      setup.options.profiles, settings, std::move(config));
}

}  // namespace shapelane::tensorrt
