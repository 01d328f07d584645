#include "graph/fusion/fuser.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "graph/graph_index.hpp"
#include "graph/initializers.hpp"
#include "tensor/numeric.hpp"

namespace shapelane::fusion {
namespace {

constexpr std::size_t max_embeddings = 3;

std::string float16_form(const std::string& name) { return "shapelane/fused/float16/" + name; }

}  // namespace

void Fuser::need(const std::string& name) {
  in_float32_.insert(name);
  read_outside_.insert(name);
}

bool Fuser::must_keep(const ir::Node& node) {
  const auto is_read = [&](const std::string& name) {
    return !name.empty() && (in_float32_.contains(name) || in_float16_.contains(name));
  };
  if (std::ranges::none_of(node.outputs, is_read) || given_.contains(node.outputs[0])) {
    return false;
  }
  const std::string& output = node.outputs[0];
  const Ref value = layers_.value(output);
  if (layers_.name_of(value) != output || !layers_.varies(value) ||
      std::any_of(node.outputs.begin() + 1, node.outputs.end(), is_read)) {
    return true;
  }
  if (fuse(value)) {
    return false;
  }
  if (value->rank() == 3 && ir::is_one_of(node, {"MatMul", "LayerNormalization"})) {
    unfused_.push_back(ir::describe(node) + " has weights or sizes that no fused operator takes");
  }
  return true;
}

void Fuser::finish() {
  for (const std::string& name : in_float16_) {
    add_cast(name, float16_form(name), DataType::float16);
  }
  for (const auto& [name, spreads_nan] : given_) {
    if (read_outside_.contains(name)) {
      add_probe(name, spreads_nan);
    }
  }
  result_.opsets[fused::domain] = 1;
  std::ranges::reverse(unfused_);
}

bool Fuser::fuse(Ref value) {
  if (const std::optional<Norm> norm = layers_.as_norm(value)) {
    write_norm(*norm, value);
    return true;
  }
  if (const std::optional<LinearSum> sum = layers_.as_linear_sum(value)) {
    write_linear_sum(*sum, value);
    return true;
  }
  if (const std::optional<ActivatedLinear> activated = layers_.as_activated(value)) {
    write_activated(*activated, value);
    return true;
  }
  return layout_.fuse_attention(value);
}

void Fuser::write_activated(const ActivatedLinear& activated, Ref result) {
  std::vector parts = {Columns::all_of(activated.linear, 0, activated.gate ? 2 : 1)};
  if (activated.gate) {
    parts.push_back(Columns::all_of(*activated.gate, 1, 2));
  }
  add_node(fused::linear, product_inputs(parts), {give_float16(result)},
           {attribute_of("activation", activated.activation),
            attribute_of("gated", activated.gate.has_value())});
}

void Fuser::write_linear_sum(const LinearSum& sum, Ref result) {
  if (sum.residual == nullptr && !in_float32_.contains(layers_.name_of(result))) {
    write_activated({sum.linear, fused::Activation::none}, result);
  } else {
    add_node(fused::linear_sum, sum_inputs(sum), {give_float32(result, false)});
  }
}

/// A pre-norm model's next residual has been asked for by now, because it is added after the norm.
void Fuser::write_norm(const Norm& norm, Ref result) {
  const std::optional<LinearSum> sum = layers_.as_linear_sum(norm.input);
  const std::string& input = layers_.name_of(norm.input);
  const bool is_sum_read = in_float32_.contains(input) && !given_.contains(input);
  Names inputs = sum ? sum_inputs(*sum) : embedding_inputs(norm.input);
  const bool computes_sum = !inputs.empty();
  inputs = computes_sum ? inputs : Names{read_float32(norm.input)};
  const Names weights = {
      add_weight(norm.scale != nullptr
                     ? vector_of(norm.scale, layers_)
                     : ones(DataType::float32, {result->dims.back().constant().value()})),
      norm.shift != nullptr ? add_weight(vector_of(norm.shift, layers_)) : ""};
  inputs.insert(sum ? inputs.end() : inputs.begin(), weights.begin(), weights.end());

  using fused::WideOutput;
  const WideOutput wide = computes_sum && is_sum_read                     ? WideOutput::sum
                          : in_float32_.contains(layers_.name_of(result)) ? WideOutput::normalized
                                                                          : WideOutput::unused;
  const std::string wide_name = wide == WideOutput::unused ? new_name("scratch")
                                : wide == WideOutput::sum  ? give_float32(norm.input, false)
                                                           : give_float32(result, true);
  add_node(sum ? fused::linear_norm : fused::norm, std::move(inputs),
           {give_float16(result), wide_name},
           {ir::real_attribute("epsilon", static_cast<float>(norm.epsilon)),
            attribute_of("rms", norm.is_rms), attribute_of("wide", wide)});
}

Names Fuser::product_inputs(std::span<const Columns> parts) {
  const ProductWeights joined = join_columns(parts, layers_, reader_);
  return {read_float16(parts.front().linear.input), add_weight(joined.weight),
          add_weight(joined.bias)};
}

/// A post-norm model's residual is a norm's result, which the next product reads in float16 anyway.
/// Reading the same copy spares a third of the layer's memory traffic.
Names Fuser::sum_inputs(const LinearSum& sum) {
  Names inputs = product_inputs(std::array{Columns::all_of(sum.linear)});
  inputs.push_back(sum.residual == nullptr         ? ""
                   : layers_.as_norm(sum.residual) ? read_float16(sum.residual)
                                                   : read_float32(sum.residual));
  return inputs;
}

/// The inputs of `fused::norm` from `x` on, if `sum` only adds up embeddings. Otherwise empty.
Names Fuser::embedding_inputs(Ref sum) {
  std::vector<Ref> terms = {sum};
  for (std::size_t i = 0; i < terms.size() && terms.size() <= max_embeddings;) {
    if (const std::vector<Ref> parts = layers_.inputs_of(terms[i], "Add");
        parts.size() == 2 && layers_.varies(terms[i])) {
      terms[i] = parts[0];
      terms.push_back(parts[1]);
    } else {
      ++i;
    }
  }
  // The operator takes its rows from the first indices, so a table of positions must not be first.
  std::ranges::stable_partition(terms, [&](Ref term) { return layers_.varies(term); });
  Names inputs = {""};
  for (const Ref term : terms) {
    const Names lookup = terms.size() <= max_embeddings ? table_and_indices(term, sum) : Names();
    if (lookup.empty()) {
      return {};
    }
    inputs.insert(inputs.end(), lookup.begin(), lookup.end());
  }
  return inputs;
}

Names Fuser::table_and_indices(Ref term, Ref sum) {
  if (term->rank() != 3 || term->dims[1] != sum->dims[1] || term->dims[2] != sum->dims[2]) {
    return {};
  }
  if (!layers_.varies(term)) {
    return layout_.position_lookup(term);
  }
  const std::vector<Ref> inputs = layers_.inputs_of(term, "Gather");
  const auto* const combine = term->as<symbolic::Combine>();
  if (inputs.size() != 2 || combine == nullptr ||
      combine->result != symbolic::Combine::Result::lookup || term->dims != sum->dims ||
      inputs[0]->rank() != 2 || !inputs[0]->operands.empty() || layers_.varies(inputs[0])) {
    return {};
  }
  return {read_float32(inputs[0]), read_float32(inputs[1])};
}

std::string Fuser::read_float16(Ref value) {
  in_float16_.insert(layers_.name_of(value));
  return float16_form(layers_.name_of(value));
}

std::string Fuser::read_float32(Ref value) {
  in_float32_.insert(layers_.name_of(value));
  return layers_.name_of(value);
}

std::string Fuser::give_float16(Ref value) {
  const std::string& name = layers_.name_of(value);
  in_float16_.erase(name);
  if (in_float32_.contains(name) && !given_.contains(name)) {
    add_cast(float16_form(name), give_float32(value, false), DataType::float32);
  }
  return float16_form(name);
}

std::string Fuser::give_float32(Ref value, bool spreads_nan) {
  given_[layers_.name_of(value)] = spreads_nan;
  return layers_.name_of(value);
}

/// If a NaN anywhere in a token has spread to all of the token's channels, one channel is enough.
void Fuser::add_probe(const std::string& name, bool spreads_nan) {
  const std::string probe = new_name("probe");
  probes_.push_back({probe, DataType::float32});
  if (spreads_nan) {
    add_node("Gather", {name, add_weight(Tensor(DataType::int64, {}))}, {probe},
             {attribute_of("axis", 2)}, "");
  } else {
    // The difference does not depend on the order of the additions.
    const std::string total = add("ReduceSum", {name}, {}, "");
    add_node("Sub", {total, total}, {probe}, {}, "");
  }
}

std::string Fuser::new_name(std::string_view kind) {
  return fmt::format("shapelane/fused/{}_{}", kind, names_++);
}

std::string Fuser::add(std::string op, Names inputs, std::vector<ir::Attribute> attributes,
                       std::string domain) {
  std::string output = new_name("tensor");
  add_node(std::move(op), std::move(inputs), {output}, std::move(attributes), std::move(domain));
  return output;
}

std::string Fuser::add_weight(const Tensor& values) {
  std::string name = new_name("weight");
  ir::add_initializer(result_, name, values);
  return name;
}

void Fuser::add_node(std::string op, Names inputs, Names outputs,
                     std::vector<ir::Attribute> attributes, std::string domain) {
  while (inputs.back().empty()) {
    inputs.pop_back();
  }
  std::string name = new_name(op);
  result_.graph.nodes.push_back({std::move(op), std::move(inputs), std::move(outputs),
                                 std::move(attributes), std::move(domain), std::move(name)});
}

void Fuser::add_cast(const std::string& input, const std::string& output, DataType type) {
  add_node("Cast", {input}, {output}, {attribute_of("to", type)}, "");
}

}  // namespace shapelane::fusion
