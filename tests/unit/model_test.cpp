#include <random>

#include "base/files.hpp"
#include "base/os.hpp"
#include "base/text.hpp"
#include "graph/dataflow.hpp"
#include "graph/onnx_reader.hpp"
#include "graph/onnx_writer.hpp"
#include "helpers.hpp"
#include "model/fingerprint.hpp"
#include "model/model.hpp"
#include "onnx/fields.hpp"
#include "onnx/wire.hpp"

namespace shapelane::test {
namespace {

Model from_bytes(std::string_view bytes, const fs::path& folder = {}) {
  return Model::from_memory(std::as_bytes(std::span(bytes)), folder);
}

std::optional<std::string> obstacle_in(const std::string& name) {
  const Model model(model_file(name));
  return Dataflow(model.impl().ir).obstacle_to_replay();
}

TEST(Model, GivesItsSignature) {
  const Model model(model_file("scalars"));
  EXPECT_THAT(names_of(model.inputs()), ElementsAre("x", "gain"));
  EXPECT_EQ(describe(model.inputs()[0]), "float32 [N]");
  EXPECT_EQ(describe(model.outputs()[1]), "float32 []");
  EXPECT_EQ(describe(Model(model_file("any_rank")).inputs()[0]), "float32 of any shape");
}

TEST(Model, EverySpellingOfAnAnonymousDimensionIsDynamicAndNameless) {
  const Model model(model_file("unnamed"));
  for (const TensorInfo& input : model.inputs()) {
    EXPECT_EQ(input.shape->at(0).size, std::nullopt);
    EXPECT_EQ(input.shape->at(0).name, "");
  }
}

TEST(Model, AnInputWithADefaultIsOptionalButAnOldWeightIsNoInput) {
  EXPECT_TRUE(Model(model_file("default")).inputs().at(1).optional);
  EXPECT_THAT(names_of(Model(model_file("default_ir3")).inputs()), ElementsAre("x"));
}

TEST(Model, EveryTruncationIsRefused) {
  const std::string bytes = read_file(model_file("branch"));
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    expect_error(ErrorCode::bad_model, {"truncated"}, [&] { from_bytes(bytes.substr(0, size)); });
  }
}

TEST(Model, DamagedBytesAreReadOrRefusedButNothingElse) {
  std::mt19937 random(1);
  const std::string whole = read_file(model_file("branch"));
  for (int trial = 0; trial < 2000; ++trial) {
    std::string bytes = whole;
    bytes[random() % bytes.size()] = static_cast<char>(random());
    try {
      inspect(from_bytes(bytes), {});
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), ErrorCode::bad_model);
    }
  }
}

TEST(Model, AWrongFileIsNamedWithItsFault) {
  const fs::path folder = scratch_folder();
  const auto refused = [](const fs::path& file, const char* why) {
    expect_error(ErrorCode::bad_model, {file.string(), why}, [&] { Model{file}; });
  };
  refused(folder / "absent.onnx", os::is_windows ? "(error 2)" : "No such file");
  refused(folder, "folder");
  refused(write_file(folder / "empty.onnx", ""), "empty");
  refused(write_file(folder / "page.onnx", "<!DOCTYPE html>"), "not an ONNX model");
  refused(write_file(folder / "lfs.onnx", "version https://git-lfs.github.com/spec/v1\n"),
          "git lfs pull");
}

TEST(Model, MissingOrShortExternalWeightsAreNamed) {
  const fs::path folder = scratch_folder();
  const std::string bytes = read_file(model_file("external/model"));
  const fs::path file = write_file(folder / "model.onnx", bytes);
  expect_error(ErrorCode::bad_model, {"weights.bin", "No such file"}, [&] { Model{file}; });
  write_file(folder / "weights.bin", "short");
  expect_error(ErrorCode::bad_model, {"weights.bin", "truncated"}, [&] { Model{file}; });
  expect_error(ErrorCode::bad_model, {"weights.bin", "from_memory"}, [&] { from_bytes(bytes); });
}

TEST(Model, AnExternalWeightWithTheWrongLengthIsNotRead) {
  const Model model(model_file("external/model"));
  const ir::ConstantReader reader = constant_reader(model);
  const auto& weights = model.impl().ir.graph.initializers;
  ir::Constant weight =
      *std::ranges::find_if(weights, [](const auto& each) { return each.external.has_value(); });
  std::uint64_t& length = weight.external.value().length;
  EXPECT_EQ(reader.view(weight).bytes(), length);

  length -= sizeof(float);
  EXPECT_EQ(reader.view(weight).type(), DataType::undefined);
  EXPECT_TRUE(reader.numbers(weight, 0, 1).empty());

  length = 0;  // ONNX allows a model to leave the length out.
  EXPECT_EQ(reader.numbers(weight, 0, 1), std::vector{2.0});
}

TEST(Model, RunsFromAFileOrMemoryWithWeightsInsideOrOutside) {
  const fs::path external = model_file("external/model");
  for (const Model& model :
       {Model(external), from_bytes(read_file(external), external.parent_path()),
        from_bytes(read_file(model_file("double")))}) {
    const Tensors outputs = Session(model).run({{"x", floats({1, 32}, std::vector(32, 3.0F))}});
    EXPECT_EQ(values_of(outputs.at("y")), std::vector(32, 7.0F));
  }
}

TEST(Model, KeepsItsContentsWhenItsFilesChangeBeforeASessionIsMade) {
  const fs::path folder = scratch_folder() / "copy";
  fs::copy(model_file("external/model").parent_path(), folder);
  fs::copy(model_file("double"), folder / "double.onnx");
  const std::array models = {Model(folder / "model.onnx"), Model(folder / "double.onnx")};
  for (const fs::path& file : files_at(folder)) {
    write_file(file, std::string(fs::file_size(file), '\0'));
  }
  for (const Model& model : models) {
    const Tensors outputs = Session(model).run({{"x", floats({1, 32}, std::vector(32, 3.0F))}});
    EXPECT_EQ(values_of(outputs.at("y")), std::vector(32, 7.0F));
  }
}

TEST(Model, HasTheSameGraphAndFingerprintWhenItsWeightsStayInTheFile) {
  const fs::path file = scratch_folder() / "large.onnx";
  const Model small(model_file("double"));
  ir::Model graph = small.impl().ir;
  constexpr std::size_t count = 4'300'000;
  std::vector<float> values(count);
  values.back() = 5;
  const ir::Node weight = ir::constant_node("large", floats(values));
  graph.graph.initializers.push_back(ir::read_constant(
      {wire::bytes_at(weight.attributes.front().encoded.bytes, onnx::attribute::tensor)}));
  const std::string bytes = ir::write_onnx(graph);
  const Model large(write_file(file, bytes));
  EXPECT_LT(large.impl().bytes.size(), bytes.size() / 100);
  EXPECT_EQ(fingerprint(large), fingerprint(from_bytes(bytes)));
  const ir::Constant& stored = large.impl().ir.graph.initializers.back();
  EXPECT_THAT(constant_reader(large).numbers(stored, count - 2, 2), ElementsAre(0, 5));
  EXPECT_THAT(constant_reader(large).numbers(stored, count - 1, 2), IsEmpty());
  fs::resize_file(file, 100);
  EXPECT_THAT(constant_reader(large).numbers(stored, count - 2, 2), IsEmpty());
  expect_error(ErrorCode::failed, {"large.onnx", "has changed since"}, [&] { Session{large}; });
}

TEST(Dataflow, ShapesMadeFromShapesCanBeReplayed) {
  EXPECT_EQ(obstacle_in("shape_arithmetic"), std::nullopt);
  EXPECT_EQ(obstacle_in("append"), std::nullopt);
}

TEST(Dataflow, SaysWhatCannotBeReplayed) {
  EXPECT_THAT(obstacle_in("expand").value(), HasSubstr("depends on the values in 'size'"));
  EXPECT_THAT(obstacle_in("branch").value(), HasSubstr("control flow"));
  EXPECT_THAT(obstacle_in("random").value(), HasSubstr("random"));
}

TEST(Dataflow, ShapeArithmeticIsNotComputation) {
  const Model model(model_file("shape_arithmetic"));
  const std::vector<PlacedNode> placed = {
      {"", "Shape"}, {"", "Gather"}, {"", "Neg"}, {"new", "Gelu"}};
  EXPECT_THAT(
      Dataflow(model.impl().ir).computing(placed),
      ElementsAre(testing::Field(&PlacedNode::op, "Neg"), testing::Field(&PlacedNode::op, "Gelu")));
}

}  // namespace
}  // namespace shapelane::test
