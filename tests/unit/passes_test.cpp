#include "graph/passes/passes.hpp"

#include <numeric>
#include <set>

#include "baseline/measure.hpp"
#include "exports.hpp"
#include "graph/symbolic/inference.hpp"
#include "model/model.hpp"
#include "model/rewrite.hpp"
#include "tensor/numeric.hpp"

namespace shapelane::test {
namespace {

std::ptrdiff_t count_nodes(const ir::Model& model, std::string_view op) {
  return std::ranges::count(model.graph.nodes, op, &ir::Node::op);
}

void expect_same_answers(const Model& model, const ir::Model& rewritten, Tensors request = {}) {
  const SessionOptions options = {.providers = {Cpu{}}};
  request.merge(request_for(model));
  const Tensors expected = Session(model, options).run(request);
  const Tensors actual = Session(with_graph(model, rewritten, {}), options).run(request);
  ASSERT_EQ(actual.size(), expected.size());
  for (const auto& [name, tensor] : expected) {
    EXPECT_LT(relative_error(actual.at(name), tensor), 1e-5) << name;
  }
}

TEST(Passes, FoldingLeavesNoScaleThatIsComputedFromAShape) {
  for (const char* name : {"bert-optimum", "distilbert-classifier-optimum", "roberta-optimum"}) {
    SCOPED_TRACE(name);
    const Model model = tiny_export(name);
    ir::ConstantReader reader({});
    const ir::Model folded = passes::fold_shapes(model.impl().ir, reader).value();
    std::set<std::string> from_shapes;
    for (const ir::Node& node : folded.graph.nodes) {
      const auto is_from_shape = [&](const std::string& input) {
        return from_shapes.contains(input);
      };
      if (node.op == "Shape" || std::ranges::any_of(node.inputs, is_from_shape)) {
        EXPECT_NE(node.op, "Sqrt") << node.name;
        from_shapes.insert(node.outputs.begin(), node.outputs.end());
      }
    }
    EXPECT_GT(count_nodes(folded, "Sqrt"), 0);
    expect_same_answers(model, folded);
  }
}

TEST(Passes, AttentionAndResidualNormsAreFusedInEveryExport) {
  for (const std::string architecture : {"bert", "bert-classifier", "distilbert-classifier",
                                         "mpnet", "roberta", "vit", "wav2vec2"}) {
    for (const char* exporter : {"-optimum", "-dynamo"}) {
      SCOPED_TRACE(architecture + exporter);
      const Model model = tiny_export(architecture + exporter);
      ir::ConstantReader reader({});
      const ir::Model fused = passes::prepare_for_cuda(model.impl().ir, reader).value();
      EXPECT_EQ(count_nodes(fused, "MultiHeadAttention"), 2);
      EXPECT_EQ(count_nodes(fused, "Softmax"), 0);
      EXPECT_EQ(count_nodes(fused, "SkipLayerNormalization"), architecture == "wav2vec2" ? 5 : 4);
      expect_same_answers(model, fused);
    }
  }
}

TEST(Passes, AttentionIsFusedInTheEncodersOfGenerators) {
  const Tensors audio = {{"input_features", synthetic_tensor(DataType::float32, {3, 4, 16}, 0)}};
  Tensors text = {{"input_ids", Tensor(DataType::int64, {3, 7})}};
  const std::span<std::int64_t> ids = text.at("input_ids").values<std::int64_t>();
  std::iota(ids.begin(), ids.end(), 3);
  for (const std::string name : {"whisper", "t5", "mt5"}) {
    SCOPED_TRACE(name);
    const Model model(tiny_generator(name) / "encoder_model.onnx");
    ir::ConstantReader reader({});
    const ir::Model fused = passes::fuse_attention(model.impl().ir, reader).value();
    EXPECT_EQ(count_nodes(fused, "MultiHeadAttention"), 1);
    expect_same_answers(model, fused, name == "whisper" ? audio : text);
  }
}

TEST(Passes, AttentionWhoseWeightsAreAnOutputIsLeftAlone) {
  const Model model = tiny_export("bert-dynamo");
  ir::Model graph = model.impl().ir;
  const auto softmax = std::ranges::find(graph.graph.nodes, "Softmax", &ir::Node::op);
  graph.graph.outputs.push_back({{.name = softmax->outputs[0]}});
  ir::ConstantReader reader({});
  EXPECT_FALSE(passes::fuse_attention(graph, reader));
}

TEST(Passes, AClassifiersLastLayerRunsOnOnePosition) {
  for (const char* name : {"bert-classifier-optimum", "bert-classifier-dynamo",
                           "distilbert-classifier-optimum", "distilbert-classifier-dynamo"}) {
    SCOPED_TRACE(name);
    const Model model = tiny_export(name);
    ir::ConstantReader reader({});
    const ir::Model hoisted = passes::hoist_gather(model.impl().ir, reader).value();
    const symbolic::Program program = symbolic::infer_shapes(hoisted, reader);
    const auto is_narrow_product = [&](const ir::Node& node) {
      return node.op == "MatMul" && program.by_name.at(node.outputs[0])->dims.at(1) == 1;
    };
    // The attention's output projection, and the two products of the feed-forward block.
    EXPECT_EQ(std::ranges::count_if(hoisted.graph.nodes, is_narrow_product), 3);
    expect_same_answers(model, hoisted);
  }
}

TEST(Passes, ASequenceThatIsAlsoAnOutputKeepsAllItsPositions) {
  const Model model = tiny_export("bert-classifier-dynamo");
  ir::Model graph = model.impl().ir;
  const auto last_norm = std::ranges::find(graph.graph.nodes.rbegin(), graph.graph.nodes.rend(),
                                           "LayerNormalization", &ir::Node::op);
  graph.graph.outputs.push_back({{.name = last_norm->outputs[0]}});
  ir::ConstantReader reader({});
  EXPECT_FALSE(passes::hoist_gather(graph, reader));
}

TEST(Passes, ASequenceThatASubgraphReadsKeepsAllItsPositions) {
  const Model model = tiny_export("bert-classifier-dynamo");
  ir::Model graph = model.impl().ir;
  const auto last_norm = std::ranges::find(graph.graph.nodes.rbegin(), graph.graph.nodes.rend(),
                                           "LayerNormalization", &ir::Node::op);
  ir::Graph body;
  body.nodes.push_back({.op = "Neg", .inputs = {last_norm->outputs[0]}, .outputs = {"inner"}});
  graph.graph.nodes.push_back({.op = "CallBody",
                               .inputs = {"input_ids"},
                               .outputs = {"outer"},
                               .attributes = {{.name = "body", .graphs = {body}}},
                               .domain = "test"});
  ir::ConstantReader reader({});
  EXPECT_FALSE(passes::hoist_gather(graph, reader));
}

TEST(Passes, EveryExportsMaskConstantIsClampedOnceAndTheAnswersStay) {
  for (const std::string architecture : {"bert", "distilbert-classifier", "mpnet", "roberta"}) {
    for (const char* exporter : {"-optimum", "-dynamo"}) {
      SCOPED_TRACE(architecture + exporter);
      const Model model = tiny_export(architecture + exporter);
      ir::ConstantReader reader({});
      const ir::Model clamped = passes::clamp_mask_constants(model.impl().ir, reader).value();
      EXPECT_FALSE(passes::clamp_mask_constants(clamped, reader));
      Tensors request = request_for(model);
      request["attention_mask"].values<std::int64_t>().back() = 1;
      expect_same_answers(model, clamped, request);
    }
  }
}

TEST(Passes, ALargeConstantKeepsItsValueWhereItReachesMoreThanASoftmax) {
  const Model model(model_file("one_mask_constant"));
  ir::ConstantReader reader({});
  const ir::Model clamped = passes::clamp_mask_constants(model.impl().ir, reader).value();
  const auto is_clamped = [&](const std::string& output) {
    const auto gives = [&](const ir::Node& node) { return node.outputs[0] == output; };
    return std::ranges::find_if(clamped.graph.nodes, gives)->inputs.at(2) != "lowest";
  };
  EXPECT_TRUE(is_clamped("to_softmax"));
  EXPECT_FALSE(is_clamped("to_softmax_and_output"));
  EXPECT_FALSE(is_clamped("to_tiny_factor"));
  EXPECT_FALSE(is_clamped("to_log_softmax"));
}

TEST(Passes, AGraphWithNothingToRewriteIsNotCopied) {
  const Model model = tiny_export("resnet-optimum");
  ir::ConstantReader reader({});
  EXPECT_FALSE(passes::prepare_for_cuda(model.impl().ir, reader));
}

}  // namespace
}  // namespace shapelane::test
