// What ragged rows ask of the GPU. The fake has one multiprocessor, so a full row has 128 tokens.
// The tests that also run on a real GPU are in unit/ragged_rows_test.cpp.

#include "fake_cuda.hpp"
#include "unit/ragged_rows.hpp"

namespace shapelane::test {
namespace {

using fake_cuda::activity;
using fake_cuda::behavior;

/// A fixture with a tiny BERT, and a session that gives its float32 answers.
class RaggedBert : public OnGpu {
 protected:
  std::vector<Tensors> texts(std::initializer_list<std::int64_t> lengths) const {
    std::vector<Tensors> requests;
    for (const std::int64_t length : lengths) {
      requests.push_back(text_of(model, length));
    }
    return requests;
  }

  const Model model = tiny_export("bert-optimum");
  const Session reference{model, {.providers = {Cpu{.threads = 1}}, .no_batch = true}};
};

TEST_F(RaggedBert, OneSessionCapturesEverySizeAtLoadAndTrafficOnlyLaunches) {
  const Session session(model, in_float16());
  const fake_cuda::Activity loaded = activity();
  EXPECT_EQ(loaded.graphs, 4 * 3) << "four sizes on each of three workers";
  expect_float32_answers(session, reference, texts({40, 40, 40, 20, 30, 9}));
  const fake_cuda::Activity after = activity();
  ASSERT_THAT(after.sessions, SizeIs(1));
  EXPECT_EQ(after.sessions[0].captures, loaded.sessions[0].captures);
  EXPECT_EQ(after.sessions[0].plain_runs, loaded.sessions[0].plain_runs);
  EXPECT_EQ(after.device_bytes, loaded.device_bytes);
  // In the order of arrival, the rows hold 120 and 59 tokens. Each takes one copy in each
  // direction.
  EXPECT_EQ(after.launches - loaded.launches, 2);
  EXPECT_EQ(after.copies - loaded.copies, 4);
  EXPECT_EQ(after.pageable_copies, 0);
}

TEST_F(RaggedBert, UnusedTokensStayOnTheGpu) {
  const Session session(model, in_float16({.workers = 1}));
  const auto bytes_copied_and_answered = [&](std::int64_t length) {
    const std::size_t before = activity().bytes_to_host;
    const std::size_t answered =
        session.run(text_of(model, length)).at("last_hidden_state").bytes();
    return std::pair(activity().bytes_to_host - before, answered);
  };
  const auto [few_copied, few_answered] = bytes_copied_and_answered(3);
  const auto [many_copied, many_answered] = bytes_copied_and_answered(30);
  EXPECT_EQ(many_copied - few_copied, many_answered - few_answered);
}

TEST_F(RaggedBert, AnswersForTheDeviceNeverPassThroughTheHost) {
  const Session session(model, in_float16({.workers = 1}));
  const auto bytes_to_host = [&](std::int64_t length) {
    const std::size_t before = activity().bytes_to_host;
    session.run(text_of(model, length), {.output_device = Device::cuda()});
    return activity().bytes_to_host - before;
  };
  EXPECT_EQ(bytes_to_host(30), bytes_to_host(3));
  EXPECT_EQ(requests_in_rows(session), 2);
}

TEST_F(RaggedBert, RowsWithAnswersForTheDeviceRunOnTheFirstGpu) {
  const Session session(model, in_float16({.workers = 1, .device_ids = {0, 1}}));
  behavior().latency = std::chrono::milliseconds(20);
  const Tensors full_row = texts_of(model, 4, 32);
  const Tensor expected = reference.run(full_row).at("last_hidden_state");
  for (const Pending& each :
       session.submit_all({full_row, full_row}, {.output_device = Device::cuda()})) {
    const Tensor answer = each.get().at("last_hidden_state");
    EXPECT_LT(relative_error(copy_to_host(answer), expected), 2e-2);
  }
}

TEST_F(RaggedBert, LargeAnswersAreViewsThatLaterRowsLeaveAlone) {
  SessionOptions options = in_float16({.workers = 1});
  options.pack = 256;
  const Session session(model, options);
  const Tensors four_texts = texts_of(model, 4, 32);
  const Tensor kept =
      session.submit_all({four_texts, text_of(model, 9)})[0].get().at("last_hidden_state");
  EXPECT_TRUE(fake_cuda::is_pinned(kept.data()));
  expect_float32_answers(session, reference, texts({40, 41, 42}));
  EXPECT_LT(relative_error(kept, reference.run(four_texts).at("last_hidden_state")), 1e-2);
}

TEST_F(RaggedBert, RowsRunWithoutGraphsIfThoseAreOffOrReplayWrongly) {
  const Session off(model, in_float16({.cuda_graph = false}));
  behavior().kernels = fake_cuda::Behavior::Kernels::copy_from_host;
  const Session refused(model, in_float16());
  EXPECT_THAT(refused.report().warnings, ElementsAre(HasSubstr("copies from host memory")));
  EXPECT_EQ(activity().graphs, 0);
  for (const Session* session : {&off, &refused}) {
    expect_float32_answers(*session, reference, texts({40, 40, 40, 20, 30, 9}));
    EXPECT_EQ(requests_in_rows(*session), 6);
  }
}

TEST_F(RaggedBert, AFailedCaptureIsTriedAgain) {
  behavior().failing_instantiations = 2;
  const Session session(model, in_float16({.workers = 1}));
  EXPECT_EQ(activity().graphs, 4);
  EXPECT_THAT(session.report().warnings, IsEmpty());
}

TEST_F(RaggedBert, RowsSpreadOverSeveralGpus) {
  const Session session(model, in_float16({.workers = 1, .device_ids = {0, 1}}));
  EXPECT_EQ(activity().graphs, 4 * 2);
  behavior().latency = std::chrono::milliseconds(20);
  const std::vector<Tensors> requests = texts({40, 40, 40, 40, 40, 40});
  expect_float32_answers(session, reference, requests);
  EXPECT_EQ(requests_in_rows(session), requests.size());
}

TEST_F(RaggedBert, ABadIdFailsAlone) {
  const Session session(model, in_float16());
  std::vector<Tensors> requests = texts({5, 6, 7});
  requests[1].at("input_ids").values<std::int64_t>()[2] = 1'000'000;
  const std::vector<Pending> answers = session.submit_all(requests);
  EXPECT_THROW(answers[1].get(), Error);
  for (const std::size_t i : {0U, 2U}) {
    EXPECT_LT(relative_error(answers[i].get().at("last_hidden_state"),
                             reference.run(requests[i]).at("last_hidden_state")),
              1e-2);
  }
}

TEST_F(RaggedBert, AFailedGpuIsReportedWithoutLoadingAnotherSession) {
  const Session session(model, in_float16());
  behavior().failed_gpu = 0;
  expect_error(ErrorCode::failed, {"the device has failed"},
               [&] { session.run(text_of(model, 5)); });
  EXPECT_THAT(session.report().device_error, HasSubstr("GPU 0"));
  EXPECT_THAT(activity().sessions, SizeIs(1));
}

TEST_F(RaggedBert, AFailedGpuIsReportedWhenInputsAreReadFromIt) {
  const Session session(model, in_float16());
  Tensors request = text_of(model, 5);
  request["input_ids"] = upload(request["input_ids"]);
  behavior().failed_gpu = 0;
  expect_error(ErrorCode::failed, {"the device has failed"}, [&] { session.run(request); });
  EXPECT_THAT(session.report().device_error, HasSubstr("GPU 0"));
}

TEST_F(RaggedBert, ARowThatCannotBeSplitOnTheDeviceRunsInHalves) {
  const Session session(model, in_float16({.workers = 1}));
  const std::vector<Tensors> requests = texts({40, 40, 40});
  const std::size_t answer_bytes = reference.run(requests[0]).at("last_hidden_state").bytes();
  // Splitting the row takes room for six answers. There is more room once that has failed.
  behavior().device_memory = activity().device_bytes + 5 * answer_bytes;
  behavior().on_synchronize = [calls = 0]() mutable {
    if (++calls == 2) {
      behavior().device_memory *= 2;
    }
  };
  const std::vector<Pending> answers =
      session.submit_all(requests, {.output_device = Device::cuda()});
  const Tensor expected = reference.run(requests[0]).at("last_hidden_state");
  for (const Pending& each : answers) {
    const Tensor answer = each.get().at("last_hidden_state");
    EXPECT_LT(relative_error(copy_to_host(answer), expected), 2e-2);
  }
  EXPECT_GT(requests_in_rows(session), requests.size());
}

TEST_F(RaggedBert, TheReportAndInspectSayWhyRequestsAreNotPacked) {
  EXPECT_THAT(inspect(model, in_float16()).packing.reason, HasSubstr("ragged rows"));
  const Model images = tiny_export("resnet-optimum");
  const Finding finding = inspect(images, in_float16()).packing;
  EXPECT_NE(finding.verdict, Verdict::proven);
  EXPECT_THAT(Session(images, in_float16()).report().notes, Contains(HasSubstr(finding.reason)));

  behavior().compute_capability_major = 7;
  const Report report = Session(model, in_float16()).report();
  EXPECT_FALSE(report.packed);
  EXPECT_THAT(report.notes, Contains(HasSubstr("compute capability is below 8.0")));
}

}  // namespace
}  // namespace shapelane::test
