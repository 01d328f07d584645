#include "graph/passes/pack_steps.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "base/text.hpp"
#include "graph/analysis/analysis.hpp"
#include "graph/fusion/attention_nodes.hpp"
#include "graph/fusion/cached_attention.hpp"
#include "graph/graph_index.hpp"
#include "graph/passes/decoder_passes.hpp"
#include "graph/passes/passes.hpp"
#include "graph/symbolic/inference.hpp"
#include "onnx/fields.hpp"
#include "onnx/wire.hpp"
#include "tensor/elements.hpp"

namespace shapelane::passes {
namespace {

using fusion::attribute_of;
using fusion::Names;
using symbolic::Ref;

[[noreturn]] void cannot_pack_steps(const ir::Node* node, const std::string& what) {
  throw analysis::Obstacle(Verdict::unknown, node, what);
}

/// Every `StepInput`. An axis of size 0 is dynamic.
std::vector<TensorInfo> step_inputs() {
  const auto declare = [](const char* name, DataType type, const Shape& shape) {
    TensorInfo info{fmt::format("shapelane_{}", name), type, std::vector<Dimension>(shape.size())};
    std::ranges::transform(shape, info.shape->begin(), [](std::int64_t size) {
      return Dimension{size == 0 ? std::nullopt : std::optional(size)};
    });
    return info;
  };
  using enum DataType;
  return {declare("ids", int64, {0, 1}),          declare("positions", int32, {0}),
          declare("entries", int32, {0}),         declare("slots", int32, {0}),
          declare("pages", int32, {0, 0}),        declare("source_ends", int32, {0}),
          declare("source_pages", int32, {0, 0}), declare("last_tokens", int32, {0}),
          declare("sampling", float64, {0, 3}),   declare("seeds", int64, {0, 2}),
          declare("suppressed", int32, {0, 0}),   declare("cache", float16, {0, 0})};
}

/// Writes the packed graph. Its tokens lie along the original's batch axis.
class StepPacker final : fusion::Fuser::TokenLayout {
 public:
  /// `step` is the result of `specialize_step`.
  StepPacker(const ir::Model& step, ir::ConstantReader& reader, const StepNames& names,
             std::int64_t positions)
      : step_(step), reader_(reader), names_(names), positions_(positions), result_{step} {
    result_.model.graph.nodes.clear();
    for (const TensorInfo& each : ir::request_inputs(step)) {
      from_inputs_.insert(each.name);
    }
    for (const ir::Node* const node : order_) {
      if (std::ranges::any_of(ir::reads_of(*node),
                              [&](const auto& name) { return from_inputs_.contains(name); })) {
        from_inputs_.insert(node->outputs.begin(), node->outputs.end());
      }
    }
    from_inputs_.erase("");
  }

  PackedSteps run() && {
    const std::string tokens = add_head();
    for (auto node = order_.rbegin(); node != order_.rend(); ++node) {
      if (fuser_.must_keep(**node)) {
        keep(**node);
      }
    }
    fuser_.finish();
    fuser_.add_node("Cast", {input(StepInput::ids)}, {names_.ids},
                    {attribute_of("to", layers_.value(names_.ids)->type)}, "");
    declare(tokens);
    result_.cache_width = std::max(own_width_, source_width_);
    result_.unfused = fuser_.unfused();
    return std::move(result_);
  }

 private:
  const std::string& input(StepInput which) const {
    return inputs_[static_cast<std::size_t>(which)].name;
  }

  /// The size of each symbol when the cache holds `past` tokens.
  std::vector<std::int64_t> sizes_at(std::int64_t past) const {
    constexpr std::int64_t source_tokens = 97;
    std::vector<std::int64_t> sizes;
    for (std::size_t i = 0; i < declared_.size(); ++i) {
      for (std::size_t axis = 0; const std::size_t symbol : program_.symbols[i]) {
        const std::string& name = declared_[i].shape.value()[axis++].name;
        if (symbol != symbolic::no_axis) {
          sizes.resize(std::max(sizes.size(), symbol + 1));
          sizes[symbol] = name == "batch" ? 2 : name == "past" ? past : source_tokens;
        }
      }
    }
    return sizes;
  }

  /// Computes logits only for each slot's last token, and samples from them.
  std::string add_head() {
    // Hopper's kernels take a multiple of this many columns.
    constexpr std::size_t column_multiple = 32;
    Ref logits = layers_.value(names_.logits);
    const std::vector<Ref> gathered = layers_.inputs_of(logits, "Gather");
    logits = gathered.empty() ? logits : gathered[0];
    const std::optional<fusion::Linear> head = layers_.as_linear_rows(logits);
    if (!head) {
      cannot_pack_steps(logits->node, "gives logits that are not a float32 linear layer's result");
    }
    result_.vocabulary = head->columns;
    std::array parts = {fusion::Columns::all_of(*head)};
    std::vector<std::int64_t>& columns = parts[0].columns;
    columns.resize((columns.size() + column_multiple - 1) / column_multiple * column_multiple);
    Names inputs = fuser_.product_inputs(parts);
    inputs[0] = fuser_.add("Gather", {inputs[0], input(StepInput::last_tokens)}, {}, "");
    return fuser_.add(fused::sample,
                      {fuser_.add(fused::linear_sum, inputs), input(StepInput::sampling),
                       input(StepInput::seeds), input(StepInput::suppressed)},
                      {attribute_of("vocabulary", head->columns)});
  }

  bool fuse_attention(Ref value) override {
    const std::optional<fusion::CachedAttention> found = attention_reader_.read(value);
    if (!found) {
      return false;
    }
    const bool is_cross = !found->new_keys || !found->new_values;
    std::int64_t& width = is_cross ? source_width_ : own_width_;
    const std::int64_t columns = found->kv_heads * found->sizes.head_size;
    std::vector attributes = {attribute_of("heads", found->sizes.heads),
                              attribute_of("kv_heads", found->kv_heads),
                              attribute_of("column", width)};
    std::string queries;
    if (is_cross) {
      result_.sources.push_back({layers_.name_of(found->key_input), width});
      result_.sources.push_back({layers_.name_of(found->value_input), width + columns});
      queries = attention_nodes_.project({&found->queries});
    } else {
      const Names tables = attention_nodes_.rotary_tables(found->queries);
      std::vector rotating = attributes;
      rotating.push_back(attribute_of("interleaved", found->queries.is_interleaved()));
      queries = fuser_.add(
          fused::cache_append,
          {attention_nodes_.project({&found->queries, &*found->new_keys, &*found->new_values}),
           tables[0], tables[1], input(StepInput::positions), input(StepInput::cache),
           input(StepInput::entries)},
          rotating);
    }
    require_plain_cache(found->key_input, is_cross);
    require_plain_cache(found->value_input, is_cross);
    width += 2 * columns;
    attributes.push_back(attribute_of("head_size", found->sizes.head_size));
    attributes.push_back(ir::real_attribute("scale", static_cast<float>(found->scale)));
    fuser_.add_node(
        fused::cached_attention,
        {queries, input(StepInput::cache),
         input(is_cross ? StepInput::source_pages : StepInput::pages), input(StepInput::slots),
         input(is_cross ? StepInput::source_ends : StepInput::positions),
         attention_nodes_.bias_table(found->distance_bias, found->sizes.heads)},
        {fuser_.give_float16(value)}, attributes);
    return true;
  }

  /// A step must give back exactly the caches that it extends.
  void require_plain_cache(Ref cache, bool is_cross) const {
    const std::string& name = layers_.name_of(cache);
    if (is_cross == (std::ranges::count(caches_, name, &CacheConcat::input) > 0)) {
      cannot_pack_steps(nullptr, fmt::format("the input {} is not a plain KV cache", quote(name)));
    }
  }

  Names position_lookup(Ref value) override {
    return position_table(value, {value->dims[2].constant().value()});
  }

  /// `row` is the shape that the constant has for one stream.
  Names position_table(Ref value, Shape row) {
    const auto width = static_cast<std::int64_t>(element_count(row));
    row.insert(row.begin(), positions_);
    Tensor table(DataType::float32, std::move(row));
    float* element = table.values<float>().data();
    for (std::int64_t position = 0; position < positions_; ++position) {
      evaluator_.set_sizes(sizes_at(position));
      for (std::int64_t i = 0; i < width; ++i) {
        *element++ = static_cast<float>(evaluator_.evaluate({value, i}));
      }
    }
    return {fuser_.add_weight(table), input(StepInput::positions)};
  }

  std::string reshape(const std::string& x, Ref like) {
    Shape shape;
    for (const symbolic::Expr& size : like->dims) {
      shape.push_back(size.constant().value_or(-1));
    }
    shape.at(0) = -1;
    if (std::ranges::count(shape, -1) != 1) {
      cannot_pack_steps(like->node, "works on the KV cache outside a recognised attention");
    }
    return fuser_.add("Reshape", {x, fuser_.add_weight({{std::ssize(shape)}, shape})}, {}, "");
  }

  /// Adds a node that is not fused. A constant that depends on the position becomes a lookup.
  void keep(const ir::Node& original) {
    const Ref result = layers_.value(original.outputs[0]);
    ir::Node node = original;
    if (layers_.varies(result) && !node.inputs.empty()) {
      const bool is_alias = result == layers_.value(node.inputs[0]);
      if (is_alias || node.op == "Reshape") {
        fuser_.need(node.inputs[0]);
        const std::string source = is_alias ? node.inputs[0] : reshape(node.inputs[0], result);
        fuser_.add_node("Identity", {source}, node.outputs, {}, "");
        return;
      }
      require_independent_rows(node);
    }
    for (std::string& name : node.inputs) {
      if (!from_inputs_.contains(name) || layers_.varies(layers_.value(name))) {
        fuser_.need(name);
      } else {
        name = look_up_constant(original, layers_.value(name));
      }
    }
    result_.model.graph.nodes.push_back(std::move(node));
  }

  /// Gives each token its row of a constant that an elementwise node reads.
  std::string look_up_constant(const ir::Node& reader, Ref constant) {
    const Ref result = layers_.value(reader.outputs[0]);
    symbolic::Dims dims = constant->dims;
    dims.insert(dims.begin(), result->rank() - std::min(result->rank(), dims.size()), 1);
    if (result->as<symbolic::Elementwise>() == nullptr || constant->type != DataType::float32 ||
        dims.empty() || !product(std::span(dims).subspan(1)).constant()) {
      cannot_pack_steps(&reader, "depends on the number of streams or on their length");
    }
    Shape row;
    std::transform(dims.begin() + 1, dims.end(), std::back_inserter(row),
                   [](const symbolic::Expr& size) { return size.constant().value(); });
    return fuser_.add("Gather", position_table(constant, row), {}, "");
  }

  /// The fused operators keep rows apart by themselves, so only other nodes need the proof.
  void require_independent_rows(const ir::Node& node) {
    if (!merging_) {
      analysis::Question question{.batch = {"batch"},
                                  .pad_values = std::vector<double>(declared_.size()),
                                  .outputs = std::vector<std::size_t>(step_.graph.outputs.size())};
      std::iota(question.outputs.begin(), question.outputs.end(), std::size_t{});
      merging_ = analysis::Analysis(step_, reader_, question).merging().finding;
    }
    if (merging_->verdict != Verdict::proven) {
      cannot_pack_steps(&node, "is not fused, and merging is not proven: " + merging_->reason);
    }
  }

  void declare(const std::string& tokens) {
    ir::Graph& graph = result_.model.graph;
    graph.inputs.assign(inputs_.size(), {});
    std::ranges::transform(inputs_, graph.inputs.begin(),
                           [](const TensorInfo& each) { return ir::ValueInfo{each}; });
    graph.outputs = {{{tokens, DataType::int32}}};
    for (const TensorInfo& probe : fuser_.probes()) {
      graph.outputs.push_back({probe});
    }
    std::erase_if(graph.other_fields, [](std::string_view field) {
      return wire::find(field, onnx::graph::value_info).has_value();
    });
    result_.model = remove_dead_code(std::move(result_.model));
    for (const ir::Node& node : result_.model.graph.nodes) {
      for (const std::string& name : ir::reads_of(node)) {
        if (name != names_.ids && std::ranges::count(declared_, name, &TensorInfo::name) > 0) {
          cannot_pack_steps(&node,
                            fmt::format("reads {} outside a recognised attention", quote(name)));
        }
      }
    }
  }

  const ir::Model& step_;
  ir::ConstantReader& reader_;
  const StepNames& names_;
  std::int64_t positions_;
  PackedSteps result_;
  std::vector<TensorInfo> inputs_ = step_inputs();
  std::vector<TensorInfo> declared_ = ir::request_inputs(step_);
  std::vector<CacheConcat> caches_ = find_cache_concats(step_);
  std::vector<const ir::Node*> order_ = ir::in_topological_order(step_.graph.nodes);
  std::set<std::string> from_inputs_;  ///< All that is computed from an input or from its shape.
  symbolic::Program program_ = symbolic::infer_shapes(step_, reader_);
  symbolic::Evaluator evaluator_{reader_, sizes_at(positions_ - 1)};
  fusion::Layers layers_{step_.graph, program_, evaluator_};
  fusion::Fuser fuser_{layers_, reader_, result_.model, *this};
  fusion::AttentionNodes attention_nodes_{fuser_};
  fusion::CachedAttentionReader attention_reader_{
      layers_, {positions_, [this](std::int64_t past) { evaluator_.set_sizes(sizes_at(past)); }}};
  std::optional<Finding> merging_;
  std::int64_t own_width_{};  ///< The columns of the cache that a stream's own tokens use so far.
  std::int64_t source_width_{};
};

}  // namespace

PackedSteps pack_steps(const ir::Model& step, ir::ConstantReader& reader, const StepNames& names,
                       std::int64_t positions) {
  const ir::Model specialized = specialize_step(step, names);
  const ir::Model folded = fold_shapes(specialized, reader).value_or(specialized);
  try {
    return StepPacker(folded, reader, names, positions).run();
  } catch (const symbolic::Unsupported& unsupported) {
    cannot_pack_steps(nullptr, "a table of positions " + unsupported.reason);
  }
}

}  // namespace shapelane::passes
