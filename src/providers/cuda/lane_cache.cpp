#include "providers/cuda/lane_cache.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "providers/cuda/capture.hpp"

namespace shapelane::cuda {
namespace {

/// A request that moves more than this gets no lane. Its copies take far longer than the kernel
/// launches that a graph saves, and pinned memory is scarce.
constexpr std::size_t max_staged_bytes = std::size_t{256} << 20U;
/// A merged batch gains little from a graph and is slow to capture, so its shape must arrive more
/// often than a single request's shape before it gets a lane.
constexpr std::uint32_t batches_to_capture = 24;
constexpr int max_failures_in_a_row = 3;
/// The kernels of evicted lanes are freed only together with those of all other lanes. With this
/// many compiled shapes for each lane, compiling the others again adds at most a third to the cost.
constexpr std::size_t compiled_shapes_per_lane = 4;

std::size_t input_bytes(const Request& request) {
  std::size_t bytes = 0;
  for (const Tensor* input : request.inputs) {
    bytes += input == nullptr ? 0 : input->bytes();
  }
  return bytes;
}

}  // namespace

LaneCache::LaneCache(LaneResources resources, PlainRun plain, std::size_t capacity,
                     KernelState kernels, Diagnostics& diagnostics)
    : resources_(std::move(resources)),
      plain_run_(std::move(plain)),
      capacity_(capacity),
      kernels_(kernels),
      diagnostics_(diagnostics) {}

std::optional<std::vector<Tensor>> LaneCache::run(const Request& request) {
  const LaneKey key(request);
  frequency_.record(key);
  auto entry = entries_.find(key);
  if (entry == entries_.end() || !entry->second.lane) {
    if (should_capture(key, request)) {
      limit_compiled_kernels(key);
      on_capture_thread([&] { prepare(key, request); });
    }
    entry = entries_.find(key);
    if (entry == entries_.end() || !entry->second.lane) {
      return std::nullopt;
    }
  }
  Lane& lane = *entry->second.lane;
  if (lane.direct_graph().should_record(request)) {
    warm_up_runs_ += DirectGraph::runs_to_record;
    on_capture_thread([&] { lane.direct_graph().record(resources_, request); });
  }
  std::vector<Tensor> outputs = lane.run(request);
  entry->second.stats.count(request);
  ++executions_;
  return outputs;
}

void LaneCache::warm_up(std::span<const Request> samples) {
  // Run the largest samples before any capture, so that they do not make a new lane stale.
  for (const Request& sample : samples) {
    if (largest_shapes_.is_exceeded_by(LaneKey(sample))) {
      on_capture_thread([&] { run_for_expected_outputs(sample); });
    }
  }
  for (const Request& sample : samples) {
    const LaneKey key(sample);
    const auto entry = entries_.find(key);
    const bool wanted = entry == entries_.end() ? entries_.size() < capacity_ : !entry->second.lane;
    if (capturing_ && wanted && !is_too_large(key, sample)) {
      limit_compiled_kernels(key);
      on_capture_thread([&] { prepare(key, sample); });
    }
  }
}

void LaneCache::add_to(WorkerStats& total) const {
  const std::lock_guard lock(entries_mutex_);
  for (const auto& [key, entry] : entries_) {
    total.graphs[key].shapes = entry.shapes;
    total.graphs[key].stats.add(entry.stats);
  }
  total.executions += executions_;
  total.warm_up_runs += warm_up_runs_;
}

std::vector<Tensor> LaneCache::run_plainly(const Request& request) {
  const LaneKey key(request);
  if (!largest_shapes_.is_exceeded_by(key)) {
    return plain_run_(request);
  }
  if (kernels_.grows_buffers) {
    // The graphs would keep reading a buffer that this run frees.
    make_lanes_stale();
  }
  std::vector<Tensor> outputs = plain_run_(request);
  // The shapes are added only after a successful run: a failed run may not have reached that
  // kernel.
  largest_shapes_.add(key);
  return outputs;
}

std::vector<Tensor> LaneCache::run_for_expected_outputs(const Request& request) {
  ++warm_up_runs_;
  return run_plainly(to_host(request));
}

bool LaneCache::is_too_large(const LaneKey& key, const Request& request) const {
  return input_bytes(request) >= max_staged_bytes || too_large_.contains(key);
}

bool LaneCache::should_capture(const LaneKey& key, const Request& request) {
  if (!capturing_ || is_too_large(key, request)) {
    return false;
  }
  const bool merged = request.load.requests > 1;
  if (const auto stale = entries_.find(key); stale != entries_.end()) {
    return !merged || ++stale->second.misses >= batches_to_capture;
  }
  return (merged ? frequency_.count_of(key) >= batches_to_capture : frequency_.recurs(key)) &&
         make_room(key);
}

bool LaneCache::make_room(const LaneKey& key) {
  if (entries_.size() < capacity_) {
    return true;
  }
  const auto rarest = std::ranges::min_element(
      entries_, {}, [&](const auto& entry) { return frequency_.count_of(entry.first); });
  if (!frequency_.should_evict(key, rarest->first)) {
    return false;
  }
  rarest->second.lane.reset();
  const std::lock_guard lock(entries_mutex_);
  entries_.erase(rarest);
  return true;
}

void LaneCache::make_lanes_stale() {
  for (auto& [key, entry] : entries_) {
    entry.lane.reset();
    entry.misses = 0;
  }
}

/// Call this before `key` is captured. Only the end of the capture thread frees compiled kernels,
/// so a thread that holds too many is replaced.
void LaneCache::limit_compiled_kernels(const LaneKey& key) {
  if (!kernels_.compiles_for_each_shape || compiled_.contains(key)) {
    return;
  }
  if (compiled_.size() >= compiled_shapes_per_lane * capacity_) {
    resources_.streams.synchronize();
    // Unloading a kernel may synchronize the device.
    const auto lock = exclude_captures();
    make_lanes_stale();
    capture_thread_.emplace();
    compiled_.clear();
  }
  compiled_.insert(key);
}

void LaneCache::on_capture_thread(const std::function<void()>& work) {
  capture_thread_->run([&] {
    const Gpu::Current current(resources_.streams.gpu());
    work();
  });
}

void LaneCache::prepare(const LaneKey& key, const Request& request) {
  // This run is outside the try block, because its failure is the request's fault and must be
  // thrown.
  const std::vector<Tensor> expected = run_for_expected_outputs(request);
  std::size_t bytes = input_bytes(request);
  for (const Tensor& output : expected) {
    bytes += output.bytes();
  }
  if (bytes > max_staged_bytes) {
    if (too_large_.size() >= capacity_) {
      too_large_.clear();
    }
    too_large_.insert(key);
    diagnostics_.note("requests that move over 256 MiB run without a CUDA graph");
    return;
  }
  try {
    warm_up_runs_ += Lane::runs_to_prepare;
    Lane lane(resources_, request, expected);
    const std::lock_guard lock(entries_mutex_);
    Entry& entry = entries_[key];
    entry.lane = std::move(lane);
    entry.shapes = describe_shapes(resources_.model, request);
    failures_in_a_row_ = 0;
  } catch (const NotReplayable& obstacle) {
    stop_capturing(obstacle.reason);
  } catch (const Error& error) {
    // The failure may be temporary: memory was short, or another thread synchronized the device.
    if (++failures_in_a_row_ == max_failures_in_a_row) {
      stop_capturing(fmt::format("capturing keeps failing: {}", error.what()));
    }
  }
}

void LaneCache::stop_capturing(const std::string& reason) {
  capturing_ = false;
  diagnostics_.warn("new shapes run without CUDA graphs: " + reason);
}

}  // namespace shapelane::cuda
