#include "providers/cuda/ragged_executor.hpp"

#include <algorithm>
#include <condition_variable>

#include "base/text.hpp"
#include "providers/cuda/chosen_gpus.hpp"
#include "providers/cuda/ragged_session.hpp"
#include "providers/cuda/slicer.hpp"
#include "providers/lane_stats.hpp"

namespace shapelane::cuda {
namespace {

/// One row computes, while the previous row is copied back and the next row is packed.
constexpr std::int64_t default_rows_in_flight = 3;
/// How many rows' answers a caller may hold after a warm-up before more memory has to be pinned.
constexpr std::size_t rows_held_by_caller = 3;

/// Sends each row to the first idle worker of the `RaggedSession`s on one or more GPUs.
class RaggedExecutor final : public Executor {
 public:
  RaggedExecutor(const Setup& setup, const Settings& settings)
      : gpus_(chosen_gpus(settings)),
        pinned_(gpus_.front()),
        slicer_(gpus_.front(), pointer_option(settings.options, "user_compute_stream")) {
    const auto workers = static_cast<std::size_t>(
        integer_option(settings.options, "workers").value_or(default_rows_in_flight));
    for (const Gpu& gpu : gpus_) {
      sessions_.emplace_back(setup, settings, gpu, pinned_, workers);
    }
    is_busy_.resize(workers * gpus_.size());
  }

  Device device() const override { return Device::cuda(gpus_.front().index()); }
  std::vector<int> gpu_indices() const override { return indices_of(gpus_); }
  const Placement& placement() const override { return sessions_.front().placement(); }
  ComputeType precision() const override { return ComputeType::float16; }
  const DeviceSlicer* slicer() const override { return &slicer_; }
  bool allows_output_views() const override { return pinned_.allows_output_views(); }

  ExecutorTraits traits() const override {
    return {ExecutorTraits::NewShapes::recorded, is_busy_.size()};
  }

  std::vector<Tensor> run(const Request& row) override {
    // Outputs on the device belong to the first GPU, whose memory pool the others cannot reach.
    const ReservedWorker worker(*this, is_on_host(row) ? 1 : gpus_.size());
    // The workers alternate between the GPUs, so that a second row goes to a second GPU.
    std::vector<Tensor> outputs =
        sessions_[worker.index() % gpus_.size()].run(worker.index() / gpus_.size(), row);
    stats_.at(row.load.elements).count(row);
    return outputs;
  }

  void warm_up(std::span<const Request> rows) override {
    for (const Request& row : rows) {
      if (stats_.contains(row.load.elements)) {
        pinned_.reserve(sessions_.front().output_bytes(row), is_busy_.size() + rows_held_by_caller);
        continue;
      }
      for (RaggedSession& session : sessions_) {
        warm_up_runs_ += session.prepare(row);
      }
      stats_.try_emplace(row.load.elements);
    }
  }

  void describe(Report& report) const override {
    report.device = device_name_;
    report.precision = "float16 products, with float32 sums, norms and attention scores";
    report.warm_up_runs = warm_up_runs_;
    report.executions = 0;
    for (const auto& [tokens, stats] : stats_) {
      const bool has_graphs = sessions_.front().has_graphs(static_cast<std::int64_t>(tokens));
      const Report::Lane lane = stats.describe(has_graphs ? "cuda-graph" : "plain",
                                               fmt::format("packed rows of {} tokens", tokens));
      if (lane.executions > 0) {
        report.executions += lane.executions;
        report.lanes.push_back(lane);
      }
    }
  }

 private:
  /// Holds a worker for one row. The scheduler starts no more rows than there are workers, except
  /// from a callback, so this seldom waits.
  class ReservedWorker {
   public:
    /// Considers only the workers whose index is a multiple of `stride`.
    ReservedWorker(RaggedExecutor& executor, std::size_t stride) : executor_(executor) {
      std::vector<bool>& is_busy = executor.is_busy_;
      std::unique_lock lock(executor.mutex_);
      executor.has_idle_worker_.wait(lock, [&] {
        index_ = 0;
        while (index_ < is_busy.size() && is_busy[index_]) {
          index_ += stride;
        }
        return index_ < is_busy.size();
      });
      is_busy[index_] = true;
    }
    ReservedWorker(const ReservedWorker&) = delete;
    ReservedWorker& operator=(const ReservedWorker&) = delete;
    ~ReservedWorker() {
      const std::lock_guard lock(executor_.mutex_);
      executor_.is_busy_[index_] = false;
      executor_.has_idle_worker_.notify_all();
    }

    std::size_t index() const { return index_; }

   private:
    RaggedExecutor& executor_;
    std::size_t index_{};
  };

  std::vector<Gpu> gpus_;
  /// This is read once, so that a report needs no call to a driver that may have failed.
  std::string device_name_ = describe_gpus(gpus_);
  PinnedPool pinned_;
  Slicer slicer_;
  std::deque<RaggedSession> sessions_;
  std::map<std::size_t, LaneStats> stats_;  ///< For each prepared number of tokens.
  std::uint64_t warm_up_runs_{};
  std::mutex mutex_;
  std::condition_variable has_idle_worker_;
  std::vector<bool> is_busy_;
};

}  // namespace

std::int64_t ragged_row_tokens(const Settings& settings) {
  // The kernels work on tiles of this many tokens, so a full row is one wave of them.
  constexpr std::int64_t tokens_per_multiprocessor = 128;
  const std::vector<Gpu> gpus = chosen_gpus(settings);
  const auto is_too_old = [](const Gpu& gpu) {
    return compute_capability(gpu.index()) < kernels::min_kernel_capability;
  };
  return std::ranges::any_of(gpus, is_too_old)
             ? 0
             : tokens_per_multiprocessor * multiprocessor_count(gpus.front().index());
}

std::unique_ptr<Executor> open_ragged(const Setup& setup, const Settings& settings) {
  return std::make_unique<RaggedExecutor>(setup, settings);
}

}  // namespace shapelane::cuda
