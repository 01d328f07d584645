// How requests fill packed rows. tests/test_packing.py covers the models and the providers.

#include <thread>

#include "exports.hpp"
#include "tensor/numeric.hpp"

namespace shapelane::test {
namespace {

void expect_unpacked_answer(const Session& alone, const Tensors& request, const Tensors& answer) {
  for (const auto& [name, expected] : alone.run(request)) {
    EXPECT_LT(relative_error(answer.at(name), expected), 1e-4) << name;
  }
}

TEST(PackedRows, WaitingRequestsFillEachRowInAnyOrderOfArrival) {
  const Model model = tiny_export("bert-optimum");
  const Session session(model, {.providers = {Cpu{.workers = 1}}, .pack = 32});
  std::vector<Tensors> requests;
  for (const std::int64_t length : {20, 25, 30, 16, 2, 7, 16, 12}) {
    requests.push_back(text_of(model, length));
  }
  for (const Pending& answer : session.submit_all(requests)) {
    answer.get();
  }
  const Report report = session.report();
  EXPECT_EQ(report.executions, 4);
  EXPECT_EQ(report.lanes.at(0).padding, 0);
}

TEST(PackedRows, PaddedAndFullyMaskedRowsKeepTheirAnswers) {
  for (const char* name : {"bert-classifier-optimum", "mpnet-dynamo", "roberta-optimum"}) {
    const Model model = tiny_export(name);
    const Session alone(model, {.providers = {Cpu{}}, .no_batch = true});
    const Session session(model, {.providers = {Cpu{}}, .strict = true, .pack = 80});
    const std::vector requests = {text_of(model, 9), request_for(model), text_of(model, 30)};
    const std::vector<Pending> answers = session.submit_all(requests);
    for (std::size_t i = 0; i < requests.size(); ++i) {
      expect_unpacked_answer(alone, requests[i], answers[i].get());
    }
  }
}

TEST(PackedRows, ThreadsShareRowsAndTheModelForLongerRequests) {
  const Model model = tiny_export("bert-dynamo");
  const SessionOptions pooled = {.providers = {Cpu{}}, .pool = Pooling::mean};
  const Session alone(model, pooled);
  SessionOptions packed = pooled;
  packed.pack = 24;
  packed.pack_buckets = {8};
  const Session session(model, packed);
  std::vector<std::jthread> threads;
  for (std::int64_t first = 1; first <= 4; ++first) {
    threads.emplace_back([&, first] {
      for (std::int64_t length = first; length < 40; length += 4) {
        const Tensors request = text_of(model, length);
        expect_unpacked_answer(alone, request, session.run(request));
      }
    });
  }
  threads.clear();
  EXPECT_EQ(session.report().lanes.size(), 3);
}

TEST(PackedRows, AnAnswerGoesIntoTheCallersBuffer) {
  const Model model = tiny_export("bert-optimum");
  const Session alone(model, {.providers = {Cpu{}}});
  const Session session(model, {.providers = {Cpu{}}, .pack = 16});
  const Tensors request = text_of(model, 5);
  const auto [name, answer] = *alone.run(request).begin();
  const Tensors buffers = {{name, Tensor(answer.type(), answer.shape())}};
  session.run(request, {.buffers = buffers});
  expect_unpacked_answer(alone, request, buffers);
  expect_error(ErrorCode::bad_input, {name},
               [&] { session.run(text_of(model, 6), {.buffers = buffers}); });
}

}  // namespace
}  // namespace shapelane::test
