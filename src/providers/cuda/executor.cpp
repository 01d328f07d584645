#include "providers/cuda/executor.hpp"

#include <algorithm>
#include <deque>
#include <future>
#include <thread>

#include "base/text.hpp"
#include "cache/model_cache.hpp"
#include "kernels/cuda/cuda_operators.hpp"
#include "providers/cuda/attention.hpp"
#include "providers/cuda/chosen_gpus.hpp"
#include "providers/cuda/convolutions.hpp"
#include "providers/cuda/float16_executor.hpp"
#include "providers/cuda/kernel_state.hpp"
#include "providers/cuda/slicer.hpp"
#include "providers/cuda/worker.hpp"
#include "providers/ort_config.hpp"
#include "runtime/ort_library.hpp"

namespace shapelane::cuda {
namespace {

/// While one worker computes, the others can copy, pack batches and hand out answers.
constexpr std::size_t default_max_workers = 4;
/// Another worker is loaded after this many requests or batches have found every worker busy.
constexpr std::size_t waits_to_add_worker = 8;

/// The parts of a `Setup` that the CUDA executor uses.
struct ExecutorConfig {
  OrtSessionConfig ort;
  KernelState kernels;
  std::optional<cache::Store> cache;
  Diagnostics& diagnostics;
  bool strict;
  bool may_rewrite_graph;
  bool batches;             ///< Whether requests may be merged into batches.
  bool pads;                ///< Whether requests may be padded.
  bool batching_requested;  ///< Whether the user named a batch dimension, and so expects load.
  bool has_state;
  bool is_converted{};  ///< Whether `ort.model` is the user's model converted to float16.
};

/// True if a model with 16-bit attention will see many shapes. cuDNN compiles its attention kernels
/// for each shape, so only lanes then use them. Other runs go to a fallback worker without them.
bool needs_fallback_worker(const ExecutorConfig& config, const Settings& settings) {
  return config.kernels.compiles_for_each_shape && (config.batches || config.pads) &&
         !provider_options(settings.options, settings.raw).contains("sdpa_kernel");
}

/// Sends each request to the least busy worker on one or more GPUs, and loads more workers in the
/// background when requests keep having to wait.
class CudaExecutor final : public Executor, ReferenceExecutor {
 public:
  CudaExecutor(const ExecutorConfig& config, const Settings& settings)
      : config_(config),
        settings_(settings),
        graph_(config.ort.model, config.may_rewrite_graph),
        gpus_(chosen_gpus(settings)),
        pinned_(gpus_.front()) {
    if (config.is_converted && kernels::has_fused_operators(graph_.ir())) {
      for (const Gpu& gpu : gpus_) {
        fused_operators_.emplace_back(gpu, config.cache, config.diagnostics);
      }
    }
    if (is_convolutional_ && (uses_tf32() || config.is_converted)) {
      prefer_tensor_cores(settings_);
    }
    if (config.has_state) {
      slicer_.emplace(gpus_.front(), pointer_option(settings.options, "user_compute_stream"));
    }
    const std::optional<std::int64_t> asked = integer_option(settings.options, "workers");
    // The number of workers is fixed with a memory limit, which is divided among them at the start,
    // and with a caller's stream, which serializes all requests anyway.
    adds_workers_ = !asked && !settings.options.contains("gpu_mem_limit") &&
                    !settings.options.contains("user_compute_stream") &&
                    config.ort.trace_file.empty();
    const bool starts_full = !adds_workers_ && config.batching_requested;
    const std::int64_t wanted = asked.value_or(starts_full ? default_max_workers : 1);
    std::string load_error;
    for (max_workers_per_gpu_ = static_cast<std::size_t>(wanted);; max_workers_per_gpu_ /= 2) {
      try {
        load();
        break;
      } catch (const Error& error) {
        if (max_workers_per_gpu_ == 1 || error.code() == ErrorCode::bad_setup) {
          throw;
        }
        load_error = error.what();
      }
    }
    if (!load_error.empty()) {
      config.diagnostics.warn(fmt::format("only {} of {} workers could be loaded: {}",
                                          max_workers_per_gpu_, wanted, load_error));
    }
    // A worker without lanes already runs requests concurrently, so more workers would not help.
    adds_workers_ = adds_workers_ && first().is_one_at_a_time();
    max_workers_per_gpu_ = adds_workers_ || (!asked && !first().is_one_at_a_time())
                               ? default_max_workers
                               : max_workers_per_gpu_;
  }

  Device device() const override { return Device::cuda(gpus_.front().index()); }

  std::vector<int> gpu_indices() const override { return indices_of(gpus_); }

  const Placement& placement() const override { return first().session().placement(); }

  ExecutorTraits traits() const override {
    using enum ExecutorTraits::NewShapes;
    // The host takes longer to copy images into a batch than the GPU takes to run the batch. So
    // each worker gets a second batch, which is packed while the first batch runs.
    const std::size_t batches_each = is_convolutional_ && config_.batches ? 2 : 1;
    return {first().has_lanes() ? recorded : free,
            batches_each * max_workers_per_gpu_ * gpus_.size()};
  }

  ComputeType precision() const override {
    return uses_tf32() ? ComputeType::tf32 : ComputeType::float32;
  }

  ReferenceExecutor* reference() override { return this; }

  const DeviceSlicer* slicer() const override { return slicer_ ? &*slicer_ : nullptr; }

  Tensor allocate(DataType type, Shape shape) override {
    return byte_count(type, element_count(shape)) >= min_direct_copy_bytes
               ? pinned_.allocate(type, std::move(shape))
               : uninitialized(type, std::move(shape));
  }

  bool allows_output_views() const override {
    return first().has_lanes() && pinned_.allows_output_views();
  }

  std::vector<Tensor> run(const Request& request) override {
    Reservation reservation(*this, request);
    if (reservation->fallback_worker == nullptr) {
      return reservation->worker->run(request);
    }
    std::optional<std::vector<Tensor>> outputs = reservation->worker->replay(request);
    return outputs ? std::move(*outputs) : reservation->fallback_worker->run(request);
  }

  void warm_up(std::span<const Request> samples) override {
    // A user who asks for batching and warms up full batches expects load, so load every worker
    // now.
    if (config_.batching_requested && std::ranges::any_of(samples, &Request::saturated)) {
      while (add_worker()) {
      }
    }
    // With a fallback worker, each lane is slow to capture. The first worker then gets every lane,
    // and the other workers get only the lanes for full batches.
    std::vector<std::future<void>> others;
    for (WorkerSlot* const each : all_slots()) {
      WorkerSlot& slot = *each;
      const auto needs_lane = [&](const Request& sample) {
        return can_run(slot, sample) && (sample.saturated || fallback_workers_.empty());
      };
      if (&slot != first_ && std::ranges::all_of(samples, needs_lane)) {
        others.push_back(
            std::async(std::launch::async, [&slot, samples] { slot.worker->warm_up(samples); }));
      }
    }
    first_->worker->warm_up(samples);
    for (std::future<void>& other : others) {
      other.get();
    }
  }

  void describe(Report& report) const override {
    report.device = device_name_;
    report.precision = uses_tf32() ? "float32 products in TF32 (use_tf32=0 keeps all their bits)"
                                   : "as in the model";
    report.options = settings_.options;
    WorkerStats stats;
    for (const WorkerSlot* const slot : all_slots()) {
      slot->worker->add_to(stats);
    }
    for (const std::unique_ptr<Worker>& fallback_worker : fallback_workers_) {
      fallback_worker->add_to(stats);
    }
    report.executions = stats.executions;
    report.warm_up_runs = stats.warm_up_runs;
    report.lanes = {stats.plain.describe("plain", "any")};
    for (const auto& [key, graph] : stats.graphs) {
      report.lanes.push_back(graph.stats.describe("cuda-graph", graph.shapes));
    }
  }

 private:
  /// A worker, with the number of requests that are running on it or waiting for it.
  struct WorkerSlot {
    std::unique_ptr<Worker> worker;
    Worker* fallback_worker{};  ///< Runs the requests that get no lane. It may be null.
    std::size_t reservations{};
  };

  /// Reserves the least busy worker for one request. A tie goes to the earliest worker, so that a
  /// light load needs only one set of lanes.
  class Reservation {
   public:
    Reservation(CudaExecutor& executor, const Request& request)
        : mutex_(executor.mutex_), slot_(executor.first_) {
      const std::lock_guard lock(mutex_);
      for (const std::unique_ptr<WorkerSlot>& slot : executor.slots_) {
        slot_ = slot->reservations < slot_->reservations && executor.can_run(*slot, request)
                    ? slot.get()
                    : slot_;
      }
      if (++slot_->reservations > 1) {
        executor.count_wait();
      }
    }
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;
    ~Reservation() {
      const std::lock_guard lock(mutex_);
      --slot_->reservations;
    }

    const WorkerSlot* operator->() const { return slot_; }

   private:
    std::mutex& mutex_;
    WorkerSlot* slot_;
  };

  std::vector<Tensor> run_for_check(const Request& request) override {
    return fallback_workers_.empty() ? Reservation(*this, request)->worker->run_for_check(request)
                                     : fallback_workers_.front()->run_for_check(request);
  }

  std::vector<TensorInfo> inferred_outputs() const override {
    return first().session().inferred_outputs();
  }

  bool uses_tf32() const final {
    return has_tf32_ &&
           boolean_option(provider_options(settings_.options, settings_.raw), "use_tf32")
               .value_or(true);
  }

  const Worker& first() const { return *first_->worker; }

  std::vector<WorkerSlot*> all_slots() const {
    const std::lock_guard lock(mutex_);
    std::vector<WorkerSlot*> all(slots_.size());
    std::ranges::transform(slots_, all.begin(), [](const auto& slot) { return slot.get(); });
    return all;
  }

  /// Starts to load a worker in the background if requests keep waiting. The caller holds `mutex_`.
  void count_wait() {
    if (adds_workers_ && ++waits_ == waits_to_add_worker) {
      loader_ = std::jthread([this] {
        const bool added = add_worker();
        const std::lock_guard lock(mutex_);
        waits_ = added ? 0 : waits_;
      });
    }
  }

  /// Returns false if there are enough workers, or if no more can be loaded.
  bool add_worker() {
    const std::lock_guard loading(loading_mutex_);
    const std::size_t count = all_slots().size();
    if (!adds_workers_ || count == max_workers_per_gpu_ * gpus_.size()) {
      return false;
    }
    try {
      std::unique_ptr<WorkerSlot> slot = load_slot(count % gpus_.size(), 1);
      const std::lock_guard lock(mutex_);
      slots_.push_back(std::move(slot));
      return true;
    } catch (const std::exception& error) {
      config_.diagnostics.note(
          fmt::format("only {} workers could be loaded: {}", count, error.what()));
      return false;
    }
  }

  /// A request's device tensors are always on the first GPU, so other GPUs take only host requests.
  bool can_run(const WorkerSlot& slot, const Request& request) const {
    return slot.worker->gpu_index() == gpus_.front().index() || is_on_host(request);
  }

  /// Loads the initial workers. They alternate between the GPUs in `slots_`, so that a second batch
  /// goes to a second GPU.
  void load() {
    slots_.clear();
    fallback_workers_.clear();
    weights_.clear();
    const bool has_fallback = needs_fallback_worker(config_, settings_);
    const std::size_t sessions = max_workers_per_gpu_ + (has_fallback ? 1 : 0);
    for (std::size_t gpu = 0; gpu < gpus_.size() && (sessions > 1 || adds_workers_); ++gpu) {
      weights_.emplace_back(config_.ort.model, graph_.ir().graph, settings_, gpus_[gpu]);
    }
    for (std::size_t round = 0;
         round < max_workers_per_gpu_ && (round == 0 || first().is_one_at_a_time()); ++round) {
      for (std::size_t gpu = 0; gpu < gpus_.size(); ++gpu) {
        slots_.push_back(load_slot(gpu, sessions));
        first_ = slots_.front().get();
      }
    }
    for (std::size_t gpu = 0; gpu < gpus_.size() && has_fallback && first().has_lanes(); ++gpu) {
      fallback_workers_.push_back(load_worker(gpu, sessions, Worker::Role::fallback));
    }
    for (std::size_t i = 0; i < slots_.size() && !fallback_workers_.empty(); ++i) {
      slots_[i]->fallback_worker = fallback_workers_[i % gpus_.size()].get();
    }
  }

  std::unique_ptr<WorkerSlot> load_slot(std::size_t gpu, std::size_t sessions) const {
    return std::make_unique<WorkerSlot>(
        WorkerSlot{load_worker(gpu, sessions, Worker::Role::regular),
                   fallback_workers_.empty() ? nullptr : fallback_workers_[gpu].get()});
  }

  std::unique_ptr<Worker> load_worker(std::size_t gpu, std::size_t sessions,
                                      Worker::Role role) const {
    const SharedWeights* const weights = weights_.empty() ? nullptr : &weights_[gpu];
    Settings settings = settings_;
    settings.options["device_id"] = std::to_string(gpus_[gpu].index());
    if (role == Worker::Role::fallback) {
      settings.options["sdpa_kernel"] = attention_without_cudnn;
    }
    // The memory limit is for a whole GPU. Each session gets an equal share of what remains after
    // the shared weights.
    if (const auto limit = integer_option(settings.options, "gpu_mem_limit");
        limit && weights != nullptr) {
      const std::int64_t left = *limit - static_cast<std::int64_t>(weights->bytes());
      if (left <= 0) {
        fail(ErrorCode::failed, "the weights alone take more memory than gpu_mem_limit");
      }
      settings.options["gpu_mem_limit"] =
          std::to_string(left / static_cast<std::int64_t>(sessions));
    }
    const auto* const fused = fused_operators_.empty() ? nullptr : &fused_operators_[gpu];
    const WorkerContext context{config_.ort, config_.kernels,     graph_,        fused,
                                pinned_,     config_.diagnostics, config_.strict};
    return std::make_unique<Worker>(context, std::move(settings), gpus_[gpu], weights, role);
  }

  ExecutorConfig config_;
  Settings settings_;
  ExecutedGraph graph_;
  bool is_convolutional_ = is_convolutional(config_.ort.model);
  std::vector<Gpu> gpus_;
  // These two are read once, so that a report needs no call to a driver that may have failed.
  std::string device_name_ = describe_gpus(gpus_);
  bool has_tf32_ = std::ranges::any_of(gpus_, has_tf32, &Gpu::index);
  std::size_t max_workers_per_gpu_{};
  bool adds_workers_{};
  PinnedPool pinned_;
  std::deque<kernels::CudaOperators> fused_operators_;
  std::optional<Slicer> slicer_;
  std::deque<SharedWeights> weights_;
  std::vector<std::unique_ptr<Worker>> fallback_workers_;
  mutable std::mutex mutex_;
  std::vector<std::unique_ptr<WorkerSlot>> slots_;
  WorkerSlot* first_{};
  std::size_t waits_{};  ///< The requests that have waited since the last worker was added.
  std::mutex loading_mutex_;
  std::jthread loader_;
};

ExecutorConfig config_for(const Setup& setup, const OrtSessionConfig& ort) {
  // Converting leaves attention in float32, so the original model tells what the kernels keep.
  return {.ort = ort,
          .kernels = kernel_state_of(ort_config(setup), load_ort().version),
          .cache = cache::cache_store(setup.options),
          .diagnostics = setup.diagnostics,
          .strict = setup.options.strict,
          .may_rewrite_graph = setup.options.compiled_folder.empty(),
          .batches = setup.merges(),
          .pads = !setup.padded.empty(),
          .batching_requested = !setup.options.batch.empty(),
          .has_state = !setup.state.empty()};
}

}  // namespace

std::unique_ptr<Executor> open(const Setup& setup, const Settings& settings) {
  return setup.options.precision == Precision::fp16 ? open_in_float16(setup, settings)
                                                    : open_unconverted(setup, settings);
}

std::unique_ptr<Executor> open_unconverted(const Setup& setup, const Settings& settings) {
  return std::make_unique<CudaExecutor>(config_for(setup, ort_config(setup)), settings);
}

std::unique_ptr<Executor> open_converted(const Setup& setup, const Settings& settings,
                                         const Model& model, const Dataflow& dataflow) {
  ExecutorConfig config =
      config_for(setup, {model, dataflow, setup.options.custom_op_libraries,
                         setup.options.trace_file, setup.diagnostics.traces_written});
  config.may_rewrite_graph = false;
  config.is_converted = true;
  return std::make_unique<CudaExecutor>(config, settings);
}

}  // namespace shapelane::cuda
