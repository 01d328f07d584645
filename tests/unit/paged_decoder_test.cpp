// Generation with the KV cache on the GPU, on a real GPU and on the fake.

#include "ragged_rows.hpp"

namespace shapelane::test {
namespace {

using PagedDecoder = OnGpu;
using TokenLists = std::vector<std::vector<std::int64_t>>;

/// Requests of many lengths for a tiny generator.
std::vector<Tensors> requests_to(const std::string& name,
                                 std::initializer_list<std::int64_t> lengths) {
  std::vector<Tensors> requests;
  for (const std::int64_t length : lengths) {
    std::vector<std::int64_t> ids(static_cast<std::size_t>(length));
    std::ranges::generate(ids,
                          [next = length]() mutable { return 3 + (next = next * 31 % 997) % 60; });
    requests.push_back(
        name != "whisper"
            ? prompt_of(ids)
            : Tensors{{"input_features", synthetic_tensor(DataType::float32, {1, 4, 16},
                                                          static_cast<unsigned>(length))}});
  }
  return requests;
}

TokenLists answers_of(const Generator& generator, const std::vector<Tensors>& requests,
                      StreamOptions options = {.max_tokens = 12}) {
  options.stop_tokens.emplace();
  std::vector<Pending> streams;
  streams.reserve(requests.size());
  for (const Tensors& request : requests) {
    streams.push_back(generator.submit(request, options));
  }
  TokenLists answers(streams.size());
  std::ranges::transform(streams, answers.begin(),
                         [](const Pending& each) { return tokens_in(each.get()); });
  return answers;
}

Generator float32_generator(const std::string& name) {
  return Generator(tiny_generator(name), {.providers = {Cpu{.threads = 1}}});
}

/// Random weights often give two tokens nearly equal logits. So one stream may part from float32,
/// by choosing the token that float32 ranks second.
void expect_float32_tokens(const Generator& generator, const std::string& name,
                           const std::vector<Tensors>& requests) {
  const Generator reference = float32_generator(name);
  const TokenLists actual = answers_of(generator, requests);
  const TokenLists expected = answers_of(reference, requests);
  int parted = 0;
  for (std::size_t i = 0; i < requests.size(); ++i) {
    ASSERT_EQ(actual[i].size(), expected[i].size());
    if (const auto [own, best] = std::ranges::mismatch(actual[i], expected[i]);
        own != actual[i].end()) {
      const StreamOptions without_best = {.max_tokens = own - actual[i].begin() + 1,
                                          .suppressed_tokens = std::vector{*best},
                                          .forced_tokens = std::vector(actual[i].begin(), own)};
      EXPECT_EQ(answers_of(reference, {requests[i]}, without_best)[0].back(), *own)
          << "stream " << i;
      EXPECT_EQ(++parted, 1);
    }
  }
}

TEST_F(PagedDecoder, GreedyTokensAreThoseOfFloat32) {
  for (const char* name : {"mistral", "gpt2", "whisper", "mt5"}) {
    SCOPED_TRACE(name);
    const Generator generator(tiny_generator(name), in_float16());
    const std::vector<Tensors> requests = requests_to(name, {3, 9, 30, 1, 17});
    expect_float32_tokens(generator, name, requests);
    const Report report = generator.report();
    EXPECT_TRUE(report.packed);
    EXPECT_THAT(report.warnings, IsEmpty());
    EXPECT_EQ(report.lanes.front().kind, "cuda-graph");
  }
}

TEST_F(PagedDecoder, PromptsCrossPagesRowsAndTheSlidingWindow) {
  const Generator generator(tiny_generator("mistral"), in_float16());
  const std::vector<Tensors> requests = requests_to("mistral", {60, 140, 125, 133, 141, 63});
  expect_float32_tokens(generator, "mistral", requests);
  EXPECT_THAT(generator.report().warnings, IsEmpty());
}

TEST_F(PagedDecoder, SamplingAndTheRulesForTokensAreThoseOfTheHost) {
  const StreamOptions options = {.max_tokens = 8,
                                 .temperature = 0.8,
                                 .top_k = 20,
                                 .top_p = 0.9,
                                 .seed = 7,
                                 .suppressed_tokens = std::vector<std::int64_t>{5, 31, 32, 63},
                                 .forced_tokens = std::vector<std::int64_t>{-1, 9}};
  const std::vector<Tensors> requests = requests_to("gpt2", {3, 8, 5});
  EXPECT_EQ(answers_of(Generator(tiny_generator("gpt2"), in_float16()), requests, options),
            answers_of(float32_generator("gpt2"), requests, options));
}

/// A page of this model has 64 tokens of 128 bytes.
TEST_F(PagedDecoder, StreamsWaitForPagesAndOneThatNeverFitsMovesToTheHost) {
  const Generator generator(tiny_generator("mistral"), in_float16(),
                            {.memory_budget = ByteSize{std::uint64_t{2} * 64 * 128}});
  std::vector<Tensors> requests = requests_to("mistral", {60, 9, 58, 3, 17});
  expect_float32_tokens(generator, "mistral", requests);
  EXPECT_THAT(generator.report().warnings, IsEmpty());
  requests = requests_to("mistral", {125, 3});
  expect_float32_tokens(generator, "mistral", requests);
  EXPECT_THAT(generator.report().warnings,
              ElementsAre(HasSubstr("outgrew the KV cache on the GPU")));
}

/// The four prompts do not fit one row, so the last prompt overflows in a chunk that does not end
/// it.
TEST_F(PagedDecoder, AnOverflowInAPromptMovesToTheHostAndLeavesThePagesUsable) {
  const fs::path folder = build_folder() / "test-models/loud_decoder";
  const Generator generator(folder, in_float16());
  const Generator reference(folder, {.providers = {Cpu{.threads = 1}}});
  const StreamOptions quiet = {.max_tokens = 4, .suppressed_tokens = std::vector<std::int64_t>{63}};
  std::vector<Tensors> requests = requests_to("mistral", {140, 141, 142, 143});
  requests.back().at("input_ids").values<std::int64_t>()[1] = 63;
  EXPECT_EQ(answers_of(generator, requests, quiet).back(),
            answers_of(reference, requests, quiet).back());
  EXPECT_THAT(generator.report().warnings, ElementsAre(HasSubstr("overflowed float16")));

  const auto runs_in_float32 = [&] {
    std::uint64_t count = 0;
    for (const Report::Lane& lane : generator.report().lanes) {
      count += lane.shapes.starts_with("float32") ? lane.executions : 0;
    }
    return count;
  };
  const std::uint64_t before = runs_in_float32();
  EXPECT_GT(before, 0);
  answers_of(generator, requests_to("mistral", {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}), quiet);
  EXPECT_EQ(runs_in_float32(), before);
}

TEST_F(PagedDecoder, AMaskedSourceMovesToTheHost) {
  const Generator generator(tiny_generator("mt5"), in_float16());
  std::vector<Tensors> requests = requests_to("mt5", {4, 6});
  requests[0]["attention_mask"] = Tensor({1, 4}, std::vector<std::int64_t>{1, 0, 1, 1});
  expect_float32_tokens(generator, "mt5", requests);
  EXPECT_THAT(generator.report().warnings,
              ElementsAre(HasSubstr("masks some of its encoder's tokens")));
}

TEST_F(PagedDecoder, AnExportThatIsNotRecognisedStillGeneratesAndSaysWhy) {
  const Generator generator(tiny_generator("llama"), in_float16());
  const std::vector<Tensors> requests = requests_to("llama", {3, 8});
  expect_float32_tokens(generator, "llama", requests);
  EXPECT_THAT(generator.report().warnings, Contains(HasSubstr("not a multiple of 8")));
}

}  // namespace
}  // namespace shapelane::test
