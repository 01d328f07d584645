#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "graph/attributes.hpp"
#include "graph/fusion/weights.hpp"

namespace shapelane::fusion {

using Names = std::vector<std::string>;

/// Writes the fused nodes of a graph, backward from its outputs. By the time it reaches a tensor,
/// it therefore knows whether readers want that tensor in float32, in float16, or not at all. The
/// float32 form keeps the tensor's name.
class Fuser {
 public:
  /// The part of a pass that knows how tokens are laid out, on which attention and positions
  /// depend.
  class TokenLayout {
   public:
    /// Writes the nodes for `value` and returns true, if that is the result of an attention.
    virtual bool fuse_attention(Ref value) = 0;
    /// A table and the indices into it that give each token its row of the constant `value`, which
    /// is [batch or 1, length, channels]. Empty to leave the constant as it is.
    virtual Names position_lookup(Ref /*value*/) { return {}; }

   protected:
    ~TokenLayout() = default;
  };

  /// Adds nodes and weights to `result`. All the arguments must outlive this.
  Fuser(const Layers& layers, const ir::ConstantReader& reader, ir::Model& result,
        TokenLayout& layout)
      : layers_(layers), reader_(reader), result_(result), layout_(layout) {}

  /// Says that an output, or a node that is not fused, reads this tensor.
  void need(const std::string& name);

  /// Call this for each node, in reverse topological order. Returns true if the caller must keep
  /// the node, and `need` its inputs.
  bool must_keep(const ir::Node& node);

  /// Completes the fused nodes, after the last call of `must_keep`.
  void finish();

  /// Tensors that hold a NaN if float16 overflowed.
  const std::vector<TensorInfo>& probes() const { return probes_; }
  /// A clause for each product or norm that was kept.
  const std::vector<std::string>& unfused() const { return unfused_; }

  /// The inputs x, weight and bias of a fused product.
  Names product_inputs(std::span<const Columns> parts);
  /// The name under which a fused node must give the value in float16.
  std::string give_float16(Ref value);
  /// These add a node or a weight, and return the name of the new tensor.
  std::string add(std::string op, Names inputs, std::vector<ir::Attribute> attributes = {},
                  std::string domain = fused::domain);
  std::string add_weight(const Tensor& values);
  /// Adds a node whose outputs have the given names.
  void add_node(std::string op, Names inputs, Names outputs,
                std::vector<ir::Attribute> attributes = {}, std::string domain = fused::domain);

 private:
  bool fuse(Ref value);
  void write_activated(const ActivatedLinear& activated, Ref result);
  void write_linear_sum(const LinearSum& sum, Ref result);
  void write_norm(const Norm& norm, Ref result);
  Names sum_inputs(const LinearSum& sum);
  Names embedding_inputs(Ref sum);
  Names table_and_indices(Ref term, Ref sum);

  /// These return the name under which a fused node reads the value.
  std::string read_float16(Ref value);
  std::string read_float32(Ref value);
  std::string give_float32(Ref value, bool spreads_nan);

  std::string new_name(std::string_view kind);
  void add_probe(const std::string& name, bool spreads_nan);
  void add_cast(const std::string& input, const std::string& output, DataType type);

  const Layers& layers_;
  const ir::ConstantReader& reader_;
  ir::Model& result_;
  TokenLayout& layout_;
  std::set<std::string> in_float32_;  ///< The tensors that are read in float32.
  std::set<std::string> in_float16_;  ///< Those read in float16, until a fused node gives them.
  /// The float32 tensors that fused nodes give, and whether a NaN spreads over their channels.
  std::map<std::string, bool> given_;
  std::set<std::string> read_outside_;  ///< All that `need` was called with.
  std::vector<TensorInfo> probes_;
  std::vector<std::string> unfused_;
  std::size_t names_{};
};

/// An integer attribute, from a number, a flag or an enum.
template <class Value>
ir::Attribute attribute_of(const char* name, Value value) {
  return ir::integer_attribute(name, static_cast<std::int64_t>(value));
}

}  // namespace shapelane::fusion
