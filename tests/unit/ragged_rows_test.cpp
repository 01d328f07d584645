// Ragged rows, on a real GPU and on the fake. fake_cuda/ragged_test.cpp has the tests that need to
// see what the GPU was asked to do.

#include "ragged_rows.hpp"

#include <thread>

namespace shapelane::test {
namespace {

using RaggedRows = OnGpu;

/// A request for the model `loud_token`, which overflows float16 on the id 7.
Tensors text_with(std::int64_t id) {
  return {{"input_ids", Tensor({1, 3}, std::vector<std::int64_t>{1, id, 2})},
          {"attention_mask", Tensor({1, 3}, std::vector{1, 1, 1})}};
}

TEST_F(RaggedRows, EachRequestGetsItsOwnAnswerEvenWithGapsInItsMask) {
  for (const char* name :
       {"bert-optimum", "bert-classifier-dynamo", "roberta-dynamo", "roberta-optimum",
        "mpnet-optimum", "mpnet-dynamo", "distilbert-classifier-optimum"}) {
    SCOPED_TRACE(name);
    const Model model = tiny_export(name);
    SessionOptions options = in_float16({.workers = 1});
    options.strict = true;
    const Session session(model, options);
    std::vector<Tensors> requests;
    for (const std::int64_t length : {9, 1, 40, 33, 2, 17, 38, 5}) {
      requests.push_back(text_of(model, length));
    }
    requests[2].at("attention_mask").values<std::int64_t>()[11] = 0;
    requests[5].at("attention_mask").values<std::int64_t>()[16] = 0;
    expect_float32_answers(session, on_cpu_alone(model), requests);
    EXPECT_TRUE(session.report().packed);
    EXPECT_EQ(requests_in_rows(session), requests.size());
    EXPECT_EQ(graph_lanes(session).size(), session.report().lanes.size());
    EXPECT_THAT(session.report().warnings, IsEmpty());
  }
}

TEST_F(RaggedRows, RotaryPositionsLocalWindowsAndGatesKeepTheirAnswers) {
  for (const Model& model :
       {tiny_export("modernbert-optimum"), tiny_export("modernbert-dynamo"),
        Model(model_file("spelled_out_encoder")), Model(model_file("clipped_activation"))}) {
    SCOPED_TRACE(model.file().filename().string());
    const Session session(model, in_float16({.workers = 1}));
    std::vector<Tensors> requests;
    for (const std::int64_t length : {9, 1, 40, 33, 2}) {
      Tensor& mask = requests.emplace_back(text_of(model, length)).at("attention_mask");
      mask = convert(mask, model.inputs()[1].type);
    }
    expect_float32_answers(session, on_cpu_alone(model), requests);
    EXPECT_EQ(requests_in_rows(session), requests.size());
    EXPECT_THAT(session.report().notes, IsEmpty());
  }
}

TEST_F(RaggedRows, EveryPoolingRunsInTheRow) {
  const Model model = tiny_export("bert-dynamo");
  for (const Pooling pooling : {Pooling::mean, Pooling::cls, Pooling::max, Pooling::last}) {
    SCOPED_TRACE(to_string(pooling));
    SessionOptions options = in_float16({.workers = 1});
    options.pool = pooling;
    options.normalize = true;
    const Session session(model, options);
    std::vector<Tensors> requests = {text_of(model, 9), text_of(model, 1), text_of(model, 30)};
    requests[2].at("attention_mask").values<std::int64_t>()[29] = 0;
    expect_float32_answers(
        session, Session(model, {.providers = {Cpu{}}, .pool = pooling, .normalize = true}),
        requests);
    EXPECT_EQ(requests_in_rows(session), requests.size());
    EXPECT_THAT(session.report().notes, IsEmpty());
    EXPECT_THAT(session.report().warnings, IsEmpty());
  }
}

TEST_F(RaggedRows, ALoneRequestRunsOnTheSmallestRowThatHoldsIt) {
  const Model model = tiny_export("bert-dynamo");
  const Session session(model, in_float16());
  expect_float32_answers(session, on_cpu_alone(model), {text_of(model, 32)});
  const Report report = session.report();
  ASSERT_THAT(report.lanes, SizeIs(1));
  EXPECT_EQ(report.lanes[0].shapes, "packed rows of 32 tokens");
  EXPECT_EQ(report.lanes[0].padding, 0);
}

TEST_F(RaggedRows, ThreadsMixPooledRequestsWithThoseThatCannotBePacked) {
  const Model model = tiny_export("bert-optimum");
  SessionOptions options = in_float16();
  options.pool = Pooling::mean;
  options.pack = 36;
  const Session session(model, options);
  const Session reference(model, {.providers = {Cpu{.threads = 1}}, .pool = Pooling::mean});
  std::vector<std::jthread> threads;
  for (std::int64_t first = 1; first <= 4; ++first) {
    threads.emplace_back([&, first] {
      std::vector<Tensors> requests;
      for (std::int64_t length = first; length <= 40; length += 4) {
        requests.push_back(text_of(model, length));
      }
      expect_float32_answers(session, reference, requests);
    });
  }
  threads.clear();
  EXPECT_EQ(requests_in_rows(session), 36);
}

TEST_F(RaggedRows, RequestsOnTheDeviceArePackedToo) {
  for (const std::optional<Pooling> pool : {std::optional<Pooling>(), {Pooling::mean}}) {
    const Model model = tiny_export("bert-optimum");
    SessionOptions options = in_float16();
    options.pool = pool;
    options.pack = 32;
    const Session session(model, options);
    const Session reference(model, {.providers = {Cpu{.threads = 1}}, .pool = pool});
    // The third request takes two rows, and shares each of them with another request.
    const std::vector<Tensors> requests = {text_of(model, 5), text_of(model, 6),
                                           texts_of(model, 4, 9), text_of(model, 8),
                                           texts_of(model, 2, 12)};
    std::vector<Tensors> on_device = requests;
    for (Tensors& request : on_device) {
      for (auto& [name, input] : request) {
        input = upload(input);
      }
    }
    session.warm_up(on_device, {.output_device = Device::cuda()});
    const std::vector<Pending> together =
        session.submit_all(on_device, {.output_device = Device::cuda()});
    for (std::size_t i = 0; i < requests.size(); ++i) {
      const auto [name, expected] = *reference.run(requests[i]).begin();
      const Tensor buffer = allocate(expected.type(), expected.shape(), expected.bytes());
      const Tensor merged = together[i].get().at(name);
      session.run(requests[i], {.buffers = {{name, buffer}}});
      const Tensor alone = session.run(on_device[i], {.output_device = Device::cuda()}).at(name);
      for (const Tensor& answer : {merged, buffer, alone}) {
        EXPECT_LT(relative_error(copy_to_host(answer), expected), 2e-2) << i;
      }
      EXPECT_LT(relative_error(session.run(on_device[i]).at(name), expected), 2e-2) << i;
    }
    EXPECT_EQ(requests_in_rows(session), 4 * requests.size());
    for (const Report::Lane& lane : session.report().lanes) {
      EXPECT_THAT(lane.shapes, HasSubstr("packed rows"));
    }
  }
}

TEST_F(RaggedRows, InputsOnTheDeviceAreReadAfterTheCallersStreamHasWrittenThem) {
  const Model model = tiny_export("bert-optimum");
  const Session session(model, in_float16({.stream = stream()}));
  Tensors request = text_of(model, 6);
  const Tensor expected = on_cpu_alone(model).run(request).at("last_hidden_state");
  const Tensor ids = upload(request["input_ids"]);
  Tensor& late = request["input_ids"] = upload(request["attention_mask"]);
  constexpr std::size_t ballast_bytes = std::size_t{16} << 20U;
  Tensor ballast = allocate(DataType::uint8, {}, ballast_bytes);
  for (int pass = 0; pass < 200; ++pass) {
    driver().fill(ballast.data(), 0, ballast_bytes, stream());
  }
  driver().copy(late.data(), ids.data(), ids.bytes(), stream());
  const Tensor answer =
      session.run(request, {.output_device = Device::cuda()}).at("last_hidden_state");
  EXPECT_LT(relative_error(copy_to_host(answer), expected), 2e-2);
  EXPECT_EQ(requests_in_rows(session), 1);
}

TEST_F(RaggedRows, ARequestOnTheDeviceThatOverflowsRunsAgain) {
  const Model model(model_file("loud_token"));
  const Session session(model, in_float16());
  Tensors request = text_with(7);
  const auto [name, expected] = *on_cpu_alone(model).run(request).begin();
  request["input_ids"] = upload(request["input_ids"]);
  const Tensor buffer = allocate(expected.type(), expected.shape(), expected.bytes());
  session.run(request, {.buffers = {{name, buffer}}});
  EXPECT_LT(relative_error(copy_to_host(buffer), expected), 2e-2);
  EXPECT_THAT(session.report().notes, Contains(HasSubstr("gave a NaN in a packed row")));
}

TEST_F(RaggedRows, AnOverflowRunsAgainAndLeavesItsNeighboursPacked) {
  const Model model(model_file("loud_token"));
  const Session session(model, in_float16());
  expect_float32_answers(session, on_cpu_alone(model),
                         {text_with(3), text_with(4), text_with(7), text_with(5)});
  const Report report = session.report();
  EXPECT_THAT(report.notes, Contains(HasSubstr("gave a NaN in a packed row")));
  EXPECT_TRUE(report.packed);
}

TEST_F(RaggedRows, PackingStopsWhenMostRequestsOverflow) {
  const Model model(model_file("loud_token"));
  SessionOptions options = in_float16();
  options.pack = 32;
  const Session session(model, options);
  const Session reference = on_cpu_alone(model);
  expect_float32_answers(session, reference, std::vector(64, text_with(7)));
  EXPECT_FALSE(session.report().packed);
  EXPECT_THAT(session.report().warnings, Contains(HasSubstr("no longer packed")));
  const std::uint64_t tried = requests_in_rows(session);
  expect_float32_answers(session, reference, {text_with(7), text_with(3)});
  EXPECT_EQ(requests_in_rows(session), tried);
}

}  // namespace
}  // namespace shapelane::test
