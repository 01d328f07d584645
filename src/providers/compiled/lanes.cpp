#include "providers/compiled/lanes.hpp"

#include <algorithm>

#include "providers/placement_rules.hpp"
#include "support/text.hpp"

namespace shapelane {

std::shared_ptr<CompiledLanes::Lane> CompiledLanes::get(const Shapes& shapes) {
  // Without static shapes, lanes differ only in which optional inputs they are given.
  Shapes key = shapes;
  for (std::optional<Shape>& shape : key) {
    if (shape && !vendor_.needs_static_shapes()) {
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
  std::shared_ptr<Lane> lane = compile(shapes);
  const std::lock_guard lock(mutex_);
  if (lanes_.size() == most_compiled_lanes) {
    lanes_.erase(std::ranges::min_element(
        lanes_, {}, [](const auto& entry) { return entry.second->last_use; }));
    setup_.journal.warn(
        fmt::format("more than {} shapes came, so some are compiled again and again\n"
                    "  allow padding with --pad, which serves many shapes from one lane",
                    most_compiled_lanes));
  }
  lane->last_use = ++uses_;
  return lanes_[key] = lane;
}

void CompiledLanes::describe(Report& report) const {
  const std::lock_guard lock(mutex_);
  const Placement* worst = nullptr;
  for (const auto& [key, lane] : lanes_) {
    report.lanes.push_back(
        lane->use.describe(vendor_.needs_static_shapes() ? "static" : "dynamic", lane->shapes));
    if (worst == nullptr || lane->session->placement().cpu.nodes > worst->cpu.nodes) {
      worst = &lane->session->placement();
    }
  }
  if (worst != nullptr) {
    report.nodes = {{"cpu", worst->cpu.nodes},
                    {std::string(vendor_.name()), worst->accelerator.nodes}};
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

std::shared_ptr<CompiledLanes::Lane> CompiledLanes::compile(const Shapes& shapes) {
  std::vector<TensorInfo> inputs = setup_.model.inputs();
  std::vector<std::string> described;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    // To a compiler, an input with a default must be either a constant or an input.
    if (!shapes[i]) {
      inputs[i].name.clear();
      continue;
    }
    inputs[i].optional = false;
    if (vendor_.needs_static_shapes()) {
      std::ranges::transform(*shapes[i], std::back_inserter(inputs[i].shape.emplace()),
                             [](std::int64_t size) { return Dimension{size}; });
    }
    const std::string declared = shapelane::describe(inputs[i]);
    described.push_back(printable(inputs[i].name) + declared.substr(declared.find(' ')));
  }
  auto lane = std::make_shared<Lane>();
  lane->shapes = fmt::to_string(fmt::join(described, ", "));
  about(fmt::format("compiling {} for {}", lane->shapes, vendor_.name()), [&] {
    try {
      lane->session = vendor_.compile(inputs);
    } catch (const Ort::Exception& error) {
      fail(ErrorCode::failed, "ONNX Runtime refuses the options", printable(error.what()));
    }
    require_real_work(lane->session->placement());
    judge_cpu_share(setup_, vendor_.name(), lane->session->placement());
  });
  return lane;
}

}  // namespace shapelane
