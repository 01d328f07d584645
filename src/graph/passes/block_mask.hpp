#pragma once

#include <map>
#include <string>

#include "graph/passes/row_nodes.hpp"

namespace shapelane::passes {

/// Adds a block-diagonal attention mask to a graph that is being rewritten for sequence packing, in
/// which several sequences are concatenated along the token axis. The mask adds -10,000, which
/// float16 can hold, to every attention score whose query and key are in different sequences. It is
/// built from standard ONNX operators.
///
/// Where the model adds its own mask to the scores, the constant goes into that mask if
/// quantization allows. It is then added once for all layers, and providers still recognise the
/// attention and fuse it.
class BlockMask {
 public:
  /// `flow` is the analysis of the original graph, `layout` has the packed length, and `nodes`
  /// receives the new nodes. All the arguments must outlive this.
  BlockMask(const analysis::TokenFlow& flow, const RowLayout& layout, RowNodes& nodes);

  /// Call this for each node `original` and its copy `packed` in the rewritten graph. If one of the
  /// node's inputs needs the mask, this changes that input of `packed` to `input + mask`.
  void apply(const ir::Node& original, ir::Node& packed);

 private:
  /// The input of a node that gets the mask.
  struct Site {
    std::size_t input;
    symbolic::Ref scores;
    bool is_quantized{};
  };

  bool join_model_mask(const ir::Node& softmax);
  std::string mask_for(symbolic::Ref scores);

  const analysis::TokenFlow& flow_;
  const RowLayout& layout_;
  RowNodes& nodes_;
  std::map<const ir::Node*, Site> sites_;
  std::map<std::pair<DataType, Shape>, std::string> masks_;
  /// The sums that exist already, by their two operands.
  std::map<std::pair<std::string, std::string>, std::string> sums_;
};

}  // namespace shapelane::passes
