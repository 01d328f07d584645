#include "providers/compiled/lanes.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace shapelane {

std::shared_ptr<CompiledLanes::Lane> CompiledLanes::get(const Shapes& shapes) {
  // Without static shapes, lanes differ only in which optional inputs they are given.
  Shapes key = shapes;
  for (std::optional<Shape>& shape : key) {
    if (shape && !compiler_.needs_static_shapes()) {
      shape->clear();
    }
  }
  if (std::shared_ptr<Lane> lane = find(key)) {
    return lane;
  }
  const std::lock_guard one_at_a_time(compiling_);
  if (std::shared_ptr<Lane> lane = find(key)) {
    return lane;
  }
  return add(key, std::move(contexts_.open({&key, 1}).front()));
}

void CompiledLanes::compile_together(std::span<const Shapes> buckets) {
  const std::lock_guard one_at_a_time(compiling_);
  VendorCompiler::Sessions sessions = contexts_.open(buckets);
  for (std::size_t i = 0; i < buckets.size(); ++i) {
    add(buckets[i], std::move(sessions[i]));
  }
}

void CompiledLanes::describe(Report& report) const {
  const std::lock_guard lock(mutex_);
  report.cache = contexts_.cache_status();
  const Placement* worst = nullptr;
  for (const auto& [key, lane] : lanes_) {
    report.lanes.push_back(
        lane->stats.describe(compiler_.needs_static_shapes() ? "static" : "dynamic", lane->shapes));
    if (worst == nullptr || lane->session->placement().cpu.nodes > worst->cpu.nodes) {
      worst = &lane->session->placement();
    }
  }
  if (worst != nullptr) {
    report.nodes = {{"cpu", worst->cpu.nodes},
                    {std::string(compiler_.name()), worst->accelerator.nodes}};
  }
}

std::shared_ptr<CompiledLanes::Lane> CompiledLanes::find(const Shapes& key) {
  const std::lock_guard lock(mutex_);
  const auto found = lanes_.find(key);
  if (found == lanes_.end()) {
    return nullptr;
  }
  found->second->last_use = ++uses_;
  return found->second;
}

std::shared_ptr<CompiledLanes::Lane> CompiledLanes::add(const Shapes& key,
                                                        std::unique_ptr<OrtSession> session) {
  const auto lane = std::make_shared<Lane>();
  lane->session = std::move(session);
  lane->shapes = contexts_.describe(key);
  // Freeing a session is slow, so the evicted one outlives the lock that every request takes.
  decltype(lanes_)::node_type evicted;
  const std::lock_guard lock(mutex_);
  if (lanes_.size() == max_compiled_lanes) {
    evicted = lanes_.extract(std::ranges::min_element(
        lanes_, {}, [](const auto& entry) { return entry.second->last_use; }));
    diagnostics_.warn(fmt::format(
        "requests have more than {} different shapes, so some are compiled again and again\n  {}",
        max_compiled_lanes,
        suggest_padding_ ? "allow padding with --pad, which serves many shapes from one lane"
                         : "send fewer different shapes, or use a provider that takes any shape"));
  }
  lane->last_use = ++uses_;
  return lanes_[key] = lane;
}

}  // namespace shapelane
