#include <algorithm>

#include "base/text.hpp"
#include "graph/analysis/obstacle.hpp"
#include "graph/attributes.hpp"
#include "graph/passes/decoder_passes.hpp"
#include "graph/passes/pack_steps.hpp"

namespace shapelane::passes {
namespace {

/// Replaces inputs of a graph with nodes that compute them from the other inputs' shapes.
class InputReplacer {
 public:
  explicit InputReplacer(ir::Graph& graph) : graph_(graph) {}

  std::string number(std::int64_t value) {
    return graph_.nodes.emplace_back(ir::constant_node(new_name(), Tensor({1}, std::vector{value})))
        .outputs[0];
  }

  std::string add(const char* op, std::vector<std::string> inputs,
                  std::vector<ir::Attribute> attributes = {}) {
    graph_.nodes.push_back({op, std::move(inputs), {new_name()}, std::move(attributes)});
    return graph_.nodes.back().outputs[0];
  }

  std::string size_of(const std::string& input, std::int64_t axis) {
    return add("Gather", {add("Shape", {input}), number(axis)});
  }

  /// Fills the input, if the graph has it, with one value.
  void replace(const std::string& input, const std::string& value, std::vector<std::string> sizes) {
    const auto declared = std::ranges::find(graph_.inputs, input, &ir::ValueInfo::name);
    if (declared != graph_.inputs.end()) {
      const std::string shape = add("Concat", std::move(sizes), {ir::integer_attribute("axis", 0)});
      const std::string filled = add("Expand", {value, shape});
      graph_.nodes.push_back(
          {"Cast",
           {filled},
           {input},
           {ir::integer_attribute("to", static_cast<std::int64_t>(declared->type))}});
      graph_.inputs.erase(declared);
    }
  }

 private:
  std::string new_name() const { return fmt::format("shapelane/step/{}", graph_.nodes.size()); }

  ir::Graph& graph_;
};

}  // namespace

ir::Model specialize_step(ir::Model step, const StepNames& names) {
  const std::vector<CacheConcat> caches = find_cache_concats(step);
  if (caches.empty()) {
    throw analysis::Obstacle(Verdict::unknown, nullptr, "no Concat node extends the KV cache");
  }
  std::pair<std::string, std::int64_t> source_axis;
  for (const TensorInfo& original : ir::request_inputs(step)) {
    TensorInfo input = original;
    if (input.optional || !input.shape || input.shape->size() < 2) {
      continue;
    }
    const auto cache = std::ranges::find(caches, input.name, &CacheConcat::input);
    input.shape->front() = {.name = "batch"};
    for (std::size_t axis = 1; axis < input.shape->size(); ++axis) {
      Dimension& size = (*input.shape)[axis];
      if (input.name == names.ids) {
        size = {1};
      } else if (cache != caches.end() && axis == cache->axis) {
        size = {.name = "past"};
      } else if (!size.size) {
        size = {.name = "source"};
        if (input.type == DataType::float32) {
          source_axis = {input.name, axis};
        }
      }
    }
    *std::ranges::find(step.graph.inputs, input.name, &ir::ValueInfo::name) = {input};
  }

  InputReplacer inputs(step.graph);
  const std::string one = inputs.number(1);
  const std::string batch = inputs.size_of(names.ids, 0);
  const std::string past =
      inputs.size_of(caches[0].input, static_cast<std::int64_t>(caches[0].axis));
  inputs.replace(names.mask, one, {batch, inputs.add("Add", {past, one})});
  inputs.replace(names.positions, past, {batch, one});
  inputs.replace(names.cache_positions, past, {one});
  inputs.replace(names.token_types, inputs.number(0), {batch, one});
  if (!source_axis.first.empty()) {
    inputs.replace(names.source_mask, one,
                   {batch, inputs.size_of(source_axis.first, source_axis.second)});
  }
  return step;
}

}  // namespace shapelane::passes
