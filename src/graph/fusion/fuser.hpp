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

/// Replaces a float32 transformer's linear layers, activations and norms with float16 fused
/// operators. Call `need` for each graph output, `must_keep` for each node from last to first, and
/// then `finish`.
///
/// Working backward tells it whether a tensor's consumers want float32, float16, or nothing at all.
/// The float32 form keeps the tensor's name.
class Fuser {
 public:
  /// Callbacks for attention and position embeddings, which depend on how the calling pass arranges
  /// the tokens of its sequences.
  class TokenLayout {
   public:
    /// If `value` is the result of an attention, adds the fused nodes for it and returns true.
    virtual bool fuse_attention(Ref value) = 0;
    /// Returns the names of an embedding table and of per-token indices into it, which together
    /// replace the position embedding `value`, a constant of [batch or 1, length, channels]. Empty
    /// to leave the constant as it is.
    virtual Names position_lookup(Ref /*value*/) { return {}; }

   protected:
    ~TokenLayout() = default;
  };

  /// `layers` recognizes the linear layers, activations and norms of the original graph, and
  /// `reader` reads its weights. A `Ref` is one of that graph's tensors, with its symbolic shape.
  /// New nodes and weights go into `result`. All the arguments must outlive this.
  Fuser(const Layers& layers, const ir::ConstantReader& reader, ir::Model& result,
        TokenLayout& layout)
      : layers_(layers), reader_(reader), result_(result), layout_(layout) {}

  /// Says that an output, or a node that is not fused, reads this tensor.
  void need(const std::string& name);

  /// Tries to fuse the node. Call this for each node, in reverse topological order. Returns false
  /// if the node is fused or unused. Otherwise the caller must keep the node, and `need` its
  /// inputs.
  bool must_keep(const ir::Node& node);

  /// Adds the remaining casts and the overflow checks, after the last call of `must_keep`.
  void finish();

  /// Small tensors that hold a NaN if float16 overflowed, for the caller to add as graph outputs.
  const std::vector<TensorInfo>& probes() const { return probes_; }
  /// A message for each MatMul or LayerNormalization with a rank-3 output that was left unfused
  /// because of its weights or sizes.
  const std::vector<std::string>& unfused() const { return unfused_; }

  // The calling pass adds its own nodes, such as attention, with the functions below.

  /// Combines the weight columns of linear layers that share an input, such as the Q, K and V
  /// projections, into one weight and one bias. Returns the names of the inputs x, weight and bias
  /// for a fused matrix product.
  Names product_inputs(std::span<const Columns> parts);
  /// Records that a fused node computes `value` in float16, and returns the name for that output.
  /// Adds a cast if the value is also needed in float32.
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
  std::set<std::string> in_float16_;  ///< Those read in float16 that have no producer yet.
  /// The float32 outputs of fused nodes, and whether a NaN spreads over all of a token's channels.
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
