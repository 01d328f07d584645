#include "graph/fusion/attention_nodes.hpp"

#include <algorithm>

namespace shapelane::fusion {

void AttentionNodes::write(const Attention& attention, Ref result, Names sequences,
                           const std::string& positions) {
  const ir::Attribute heads = attribute_of("heads", attention.sizes.heads);
  std::string qkv = project({&attention.queries, &attention.keys, &attention.values});
  if (attention.queries.is_rotated()) {
    const Names tables = rotary_tables(attention.queries);
    qkv = fuser_.add(fused::rotary, {qkv, tables[0], tables[1], positions},
                     {heads, attribute_of("interleaved", attention.queries.is_interleaved())});
  }
  sequences.insert(sequences.begin(), qkv);
  sequences.push_back(bias_table(attention.scores.distance_bias, attention.sizes.heads));
  fuser_.add_node(fused::attention, std::move(sequences), {fuser_.give_float16(result)},
                  {heads, ir::real_attribute("scale", static_cast<float>(attention.scale()))});
}

std::string AttentionNodes::project(std::initializer_list<const Projection*> projections) {
  std::vector<Columns> parts;
  for (std::size_t row = 0; const Projection* const each : projections) {
    parts.push_back({each->linear(), each->columns(), row, 1});
    row += each->columns().size();
  }
  return fuser_.add(fused::linear, fuser_.product_inputs(parts));
}

Names AttentionNodes::rotary_tables(const Projection& queries) {
  if (!queries.is_rotated()) {
    return {"", ""};
  }
  const Rotation last = queries.rotation_at(queries.positions() - 1);
  if (const auto known =
          std::ranges::find(rotary_tables_, last, &std::pair<Rotation, Names>::first);
      known != rotary_tables_.end()) {
    return known->second;
  }
  Rotation all;
  for (std::int64_t position = 0; position < queries.positions(); ++position) {
    const Rotation each = queries.rotation_at(position);
    all.cos.insert(all.cos.end(), each.cos.begin(), each.cos.end());
    all.sin.insert(all.sin.end(), each.sin.begin(), each.sin.end());
  }
  const Shape shape = {queries.positions(), std::ssize(last.cos)};
  const Names tables = {fuser_.add_weight({shape, all.cos}), fuser_.add_weight({shape, all.sin})};
  return rotary_tables_.emplace_back(last, tables).second;
}

std::string AttentionNodes::bias_table(const std::vector<float>& bias, std::int64_t heads) {
  std::string& table = bias_tables_[bias];
  if (table.empty() && !bias.empty()) {
    table = fuser_.add_weight({{heads, std::ssize(bias) / heads}, bias});
  }
  return table;
}

}  // namespace shapelane::fusion
