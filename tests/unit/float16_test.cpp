// Models that run in float16 without packed rows, on a real GPU and on the fake.

#include "ragged_rows.hpp"

namespace shapelane::test {
namespace {

using Float16 = OnGpu;

TEST_F(Float16, VisionAndAudioModelsKeepTheirAnswers) {
  for (const auto& [name, converted] : {std::pair{"vit-optimum", "2 fused Attention"},
                                        {"vit-dynamo", "2 fused Attention"},
                                        {"wav2vec2-optimum", "2 fused Attention"},
                                        {"resnet-optimum", " Conv"},
                                        {"resnet-dynamo", " Conv"}}) {
    SCOPED_TRACE(name);
    const Model model = tiny_export(name);
    const Session session(model, in_float16());
    expect_float32_answers(session, on_cpu_alone(model), std::vector(4, request_for(model)));
    EXPECT_THAT(session.report().precision, HasSubstr(converted));
    EXPECT_THAT(session.report().warnings, IsEmpty());
  }
}

TEST_F(Float16, TextWithoutBatchingKeepsItsAnswersAndItsMasksInFloat32) {
  for (const char* name : {"bert-optimum", "mpnet-dynamo", "modernbert-optimum"}) {
    SCOPED_TRACE(name);
    const Model model = tiny_export(name);
    SessionOptions options = in_float16();
    options.no_batch = true;
    const Session session(model, options);
    expect_float32_answers(session, on_cpu_alone(model), {text_of(model, 9), text_of(model, 20)});
    EXPECT_THAT(session.report().precision, HasSubstr(" MatMul"));
    EXPECT_THAT(session.report().notes, Contains(HasSubstr("not fused: outside ragged rows")));
    EXPECT_THAT(session.report().warnings, IsEmpty());
  }
}

TEST_F(Float16, AnImageThatOverflowsRunsAgainInFloat32) {
  for (const char* name : {"vit-dynamo", "resnet-optimum"}) {
    SCOPED_TRACE(name);
    const Model model = tiny_export(name);
    const Session session(model, in_float16());
    std::vector<Tensors> requests = {request_for(model), request_for(model), request_for(model)};
    requests[1].at("pixel_values").values<float>()[40] = 1e6F;
    expect_float32_answers(session, on_cpu_alone(model), requests);
    // The fake computes convolutions in float32, so only a NaN is sure to reach a probe.
    requests[1].at("pixel_values").values<float>()[40] = NAN;
    session.run(requests[1]);
    const Report report = session.report();
    EXPECT_THAT(report.warnings, ElementsAre(HasSubstr("overflowed float16")));
    EXPECT_EQ(report.lanes.back().kind, "float32");
  }
}

}  // namespace
}  // namespace shapelane::test
