#include "graph/passes/fuse_transformer.hpp"

#include <algorithm>
#include <numeric>

#include "graph/fusion/attention_nodes.hpp"
#include "graph/graph_index.hpp"
#include "graph/passes/passes.hpp"
#include "graph/symbolic/inference.hpp"

namespace shapelane::passes {
namespace {

/// Gives each dynamic dimension a size of its own, which is long enough for strided convolutions.
std::vector<std::int64_t> sample_sizes(const symbolic::Program& program) {
  constexpr std::int64_t first_size = 4001;
  std::size_t axes = 0;
  for (const std::vector<std::size_t>& input : program.symbols) {
    axes += input.size();
  }
  std::vector<std::int64_t> sizes(axes);
  std::iota(sizes.begin(), sizes.end(), first_size);
  return sizes;
}

/// Writes a graph whose tensors keep their shapes.
class BatchFuser final : fusion::Fuser::TokenLayout {
 public:
  BatchFuser(const ir::Model& model, ir::ConstantReader& reader)
      : model_(model), reader_(reader), result_{model} {
    result_.model.graph.nodes.clear();
  }

  std::optional<FusedGraph> run() && {
    for (const ir::ValueInfo& output : model_.graph.outputs) {
      fuser_.need(output.name);
    }
    const std::vector<const ir::Node*> order = ir::in_topological_order(model_.graph.nodes);
    for (auto node = order.rbegin(); node != order.rend(); ++node) {
      if (fuser_.must_keep(**node)) {
        result_.model.graph.nodes.push_back(**node);
        std::ranges::for_each(ir::reads_of(**node), [&](const auto& name) { fuser_.need(name); });
      }
    }
    if (!has_attention_) {
      return std::nullopt;
    }
    fuser_.finish();
    for (const TensorInfo& probe : fuser_.probes()) {
      result_.model.graph.outputs.push_back({probe});
    }
    std::ranges::copy(fuser_.unfused(), std::back_inserter(result_.unfused));
    result_.model = remove_dead_code(std::move(result_.model));
    return std::move(result_);
  }

 private:
  bool fuse_attention(symbolic::Ref value) override {
    try {
      if (const auto attention = fusion::as_attention(layers_, nullptr, value)) {
        attention_nodes_.write(*attention, value);
        has_attention_ = true;
        return true;
      }
    } catch (const analysis::Obstacle& obstacle) {
      result_.unfused.insert(result_.unfused.begin(), obstacle.reason);
    }
    return false;
  }

  const ir::Model& model_;
  ir::ConstantReader& reader_;
  FusedGraph result_;
  symbolic::Program program_ = symbolic::infer_shapes(model_, reader_);
  symbolic::Evaluator evaluator_{reader_, sample_sizes(program_)};
  fusion::Layers layers_{model_.graph, program_, evaluator_};
  fusion::Fuser fuser_{layers_, reader_, result_.model, *this};
  fusion::AttentionNodes attention_nodes_{fuser_};
  bool has_attention_{};
};

}  // namespace

std::optional<FusedGraph> fuse_transformer(const ir::Model& model, ir::ConstantReader& reader) {
  try {
    return BatchFuser(model, reader).run();
  } catch (const analysis::Obstacle&) {
    return std::nullopt;  // A weight does not fit float16, which `to_float16` then reports.
  }
}

}  // namespace shapelane::passes
