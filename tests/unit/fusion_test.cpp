// Which layers become fused operators. ragged_rows_test.cpp and float16_test.cpp check the answers.

#include "exports.hpp"
#include "graph/analysis/obstacle.hpp"
#include "graph/fused_operators.hpp"
#include "graph/graph_index.hpp"
#include "graph/passes/fuse_transformer.hpp"
#include "graph/passes/pack_ragged.hpp"
#include "model/model.hpp"

namespace shapelane::test {
namespace {

using testing::Not;
using testing::Pair;
using OperatorCounts = std::map<std::string, int>;

/// Counts the nodes that run for each request.
OperatorCounts count_operators(const ir::Model& model) {
  const ir::GraphIndex index(model);
  OperatorCounts counts;
  for (const ir::Node& node : model.graph.nodes) {
    if (index.at(node.outputs[0]).varies && node.op != "Identity") {
      ++counts[node.domain == fused::domain ? "fused " + node.op : node.op];
    }
  }
  return counts;
}

OperatorCounts ragged_operators(const Model& model) {
  ir::ConstantReader reader = constant_reader(model);
  const analysis::Question question{.pad_values = std::vector<double>(model.inputs().size()),
                                    .outputs = {0}};
  const analysis::TokenFlow flow(model.impl().ir, reader, question);
  return count_operators(passes::pack_ragged(flow, reader, 128).model);
}

TEST(Fusion, BertBecomesFiveOperatorsForEachLayerAndOneProbe) {
  for (const char* name : {"bert-optimum", "bert-dynamo"}) {
    EXPECT_THAT(ragged_operators(tiny_export(name)),
                ElementsAre(Pair("Gather", 1), Pair("fused Attention", 2), Pair("fused Linear", 4),
                            Pair("fused LinearNorm", 4), Pair("fused Norm", 1)))
        << name;
  }
}

TEST(Fusion, RotaryPositionsAndGatesAreFused) {
  for (const char* name : {"modernbert-optimum", "modernbert-dynamo"}) {
    EXPECT_THAT(
        ragged_operators(tiny_export(name)),
        ElementsAre(Pair("Gather", 1), Pair("fused Attention", 2), Pair("fused Linear", 4),
                    Pair("fused LinearNorm", 4), Pair("fused Norm", 1), Pair("fused Rotary", 2)))
        << name;
  }
}

TEST(Fusion, SpelledOutNormsProductsAndActivationsAreFused) {
  const OperatorCounts counts = ragged_operators(Model(model_file("spelled_out_encoder")));
  EXPECT_THAT(counts, testing::IsSupersetOf({Pair("fused Linear", 2), Pair("fused LinearNorm", 2),
                                             Pair("fused Norm", 1), Pair("fused Rotary", 1)}));
  for (const char* op : {"Gemm", "Mul", "ReduceMean", "Sigmoid"}) {
    EXPECT_FALSE(counts.contains(op)) << op;
  }
}

TEST(Fusion, AnUnknownActivationStaysInOnnxRuntime) {
  EXPECT_THAT(ragged_operators(Model(model_file("clipped_activation"))), Contains(Pair("Clip", 1)));
}

TEST(Fusion, AttentionThatComputesSomethingElseIsRefusedWithItsReason) {
  for (const auto& [name, reason] : {std::pair{"capped_scores", "does more to its scores"},
                                     {"masked_queries", "does more to its scores"},
                                     {"rotated_queries_only", "rotates its queries"}}) {
    try {
      ragged_operators(Model(model_file(name)));
      ADD_FAILURE() << name << " was packed";
    } catch (const analysis::Obstacle& obstacle) {
      EXPECT_THAT(obstacle.reason, HasSubstr("the Softmax node"));
      EXPECT_THAT(obstacle.reason, HasSubstr(reason));
    }
  }
}

TEST(Fusion, WithoutRowsOnlyAttentionWithNoMaskIsFused) {
  const auto fuse = [](const char* name) {
    const Model model = tiny_export(name);
    ir::ConstantReader reader = constant_reader(model);
    const std::optional<passes::FusedGraph> fused =
        passes::fuse_transformer(model.impl().ir, reader);
    return fused ? count_operators(fused->model) : OperatorCounts();
  };
  for (const char* name : {"vit-optimum", "vit-dynamo", "wav2vec2-optimum", "wav2vec2-dynamo"}) {
    const OperatorCounts counts = fuse(name);
    EXPECT_THAT(counts, Contains(Pair("fused Attention", 2))) << name;
    EXPECT_THAT(counts, Not(Contains(testing::Key("MatMul")))) << name;
  }
  EXPECT_THAT(fuse("bert-optimum"), IsEmpty());
}

}  // namespace
}  // namespace shapelane::test
