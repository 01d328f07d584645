#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/analysis/analysis.hpp"
#include "graph/symbolic/program.hpp"

namespace shapelane::analysis {

/// Analyses a model for sequence packing, which concatenates several token sequences into one row
/// with no padding between them. It classifies each node by how it combines tokens.
///
/// A node that treats each token, or each pair of a query and a key, on its own keeps its operator,
/// and `Operand` says which of its inputs must be rebuilt for the packed row. A node that combines
/// tokens, such as attention's softmax or a pooling sum, gets a `Role` that tells the packing pass
/// how to keep the sequences apart. Immutable.
class TokenFlow {
 public:
  /// What a node that depends on the request's values does along the token axis.
  enum class Role : std::uint8_t {
    per_token,
    attention_weights,  ///< A softmax over the keys, for each query.
    attention_values,   ///< The sum over the keys that those weights make.
    running_sum,        ///< A cumulative sum of integers, as in RoBERTa's positions.
    // These four give one result for each sequence, from a tensor of [batch, length, ...].
    first_token,
    sum,
    maximum,
    minimum,
    per_sequence,  ///< Works on such results, as a classifier's head does.
  };

  /// How a node uses one of its inputs.
  enum class Operand : std::uint8_t {
    request,      ///< Values that come from the request.
    by_sequence,  ///< One such value for each sequence, which is broadcast over its tokens.
    constant,     ///< A weight, a shape, or anything else that is the same for every token.
    by_distance,  ///< Depends on the distance between two tokens, as a relative bias does.
    by_position,  ///< Depends on a token's position, as an embedding or a rotary angle does.
  };

  /// One node that the outputs need, and that depends on the request's values.
  struct Step {
    const ir::Node* node;
    Role role{};
    std::vector<Operand> operands{};  ///< One for each of the node's inputs.
  };

  /// Throws an `Obstacle` that names a node if the model cannot be packed. `model` must have no
  /// local functions, and must outlive this. `question.outputs` lists the outputs to analyse, and
  /// `question.pad_values` gives each input's padding value. Its other fields are ignored.
  TokenFlow(const ir::Model& model, ir::ConstantReader& reader, const Question& question);

  const ir::Model& model() const { return model_; }
  /// The graph, lowered to primitive operations with symbolic shapes. A `Ref` is one of its
  /// tensors, and a symbol is a dynamic dimension of the inputs.
  const symbolic::Program& program() const { return program_; }
  /// The indices of the outputs that the steps compute.
  const std::vector<std::size_t>& outputs() const { return outputs_; }
  /// In topological order.
  const std::vector<Step>& steps() const { return steps_; }
  /// The conditions that a request's values, such as its attention mask, must meet to be packed.
  /// They ensure that every query has at least one unmasked key.
  const Conditions& conditions() const { return conditions_; }
  /// True if the model's own mask is proven to keep padding out of attention.
  bool masks_padding() const { return masks_padding_; }
  /// True if the analysis covers sequences of this length.
  bool covers(std::int64_t length) const;

  symbolic::Ref value(const std::string& name) const { return program_.by_name.at(name); }
  /// Null for an input or an initializer.
  const ir::Node* producer(const std::string& name) const;
  /// True if the tensor depends on the values in a request, and not only on their shapes.
  bool varies(symbolic::Ref value) const { return facts_[value->id].varies; }
  /// True if the tensor depends on the values of an input that is not a mask.
  bool holds_data(symbolic::Ref value) const { return facts_[value->id].holds_data; }
  /// How a tensor that does not vary depends on the tokens' positions.
  Operand use_of(symbolic::Ref value) const { return facts_[value->id].use; }
  /// The axes whose size depends on the sequence length.
  symbolic::Axes token_axes(symbolic::Ref value) const;

  /// The size of each of the inputs' dynamic dimensions, for this batch size and sequence length.
  std::vector<std::int64_t> sizes_for(std::int64_t rows, std::int64_t length) const;
  /// The value of a size for this batch size and sequence length.
  std::int64_t evaluate(const symbolic::Expr& size, std::int64_t rows, std::int64_t length) const;
  Shape shape_of(symbolic::Ref value, std::int64_t rows, std::int64_t length) const;

 private:
  class Classifier;

  /// What is known about one value of the program.
  struct Facts {
    bool varies{};
    bool holds_data{};
    /// True if the value has two token axes, and is zero wherever their sequences differ.
    bool is_block_diagonal{};
    Operand use{Operand::constant};  ///< For a value that does not vary.
  };

  const ir::Model& model_;
  std::vector<std::size_t> outputs_;
  symbolic::Program program_;
  std::size_t batch_{};   ///< The symbol of the batch size.
  std::size_t length_{};  ///< The symbol of the sequence length.
  std::unordered_map<std::string_view, const ir::Node*> producers_;
  std::vector<Facts> facts_;  ///< By `Value::id`.
  std::vector<Step> steps_;
  Conditions conditions_;
  bool masks_padding_{};
};

}  // namespace shapelane::analysis
