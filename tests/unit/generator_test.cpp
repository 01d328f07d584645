// tests/test_generate.py compares the tokens themselves with those of a plain loop.

#include <array>
#include <cmath>
#include <future>
#include <numeric>
#include <stdexcept>

#include "exports.hpp"
#include "kernels/sampler.hpp"

namespace shapelane::test {
namespace {

using TokenIds = std::vector<std::int64_t>;

Generator tiny_llama(const GeneratorOptions& options = {}) {
  return Generator(tiny_generator("llama"), {.providers = {Cpu{.threads = 1}}}, options);
}

StreamOptions exactly(std::int64_t tokens) {
  return {.max_tokens = tokens, .stop_tokens = TokenIds()};
}

Tensors numbered_prompt(std::int64_t number) {
  TokenIds ids(static_cast<std::size_t>(1 + number * 3 % 7));
  std::iota(ids.begin(), ids.end(), 3 + number);
  return prompt_of(ids);
}

/// Blocks a generator's thread in a stream's first token, so that other streams queue up.
class HeldStream {
 public:
  explicit HeldStream(const Generator& generator, StreamOptions options = exactly(1))
      : pending(generator.submit(numbered_prompt(0), holding(std::move(options)))) {
    is_held_.get_future().wait();
  }

  void release() { released_.set_value(); }

 private:
  StreamOptions holding(StreamOptions options) {
    options.on_token = [this, is_first = true,
                        released = released_.get_future().share()](std::int64_t /*token*/) mutable {
      if (std::exchange(is_first, false)) {
        is_held_.set_value();
        released.wait();
      }
      return true;
    };
    return options;
  }

  std::promise<void> is_held_;
  std::promise<void> released_;

 public:
  Pending pending;
};

/// Expects streams that start together to get the tokens that each gets alone. Returns the runs of
/// the decoder that they took together.
std::uint64_t run_together(const Generator& generator, std::int64_t count,
                           const StreamOptions& options) {
  HeldStream held(generator);
  const std::uint64_t before = generator.report().executions;
  std::vector<Pending> streams;
  streams.reserve(static_cast<std::size_t>(count));
  for (std::int64_t i = 0; i < count; ++i) {
    streams.push_back(generator.submit(numbered_prompt(i), options));
  }
  held.release();
  for (const Pending& stream : streams) {
    stream.get();
  }
  const std::uint64_t executions = generator.report().executions - before;
  for (std::int64_t i = 0; const Pending& stream : streams) {
    EXPECT_EQ(tokens_in(stream.get()), tokens_in(generator.generate(numbered_prompt(i), options)))
        << "stream " << i;
    ++i;
  }
  EXPECT_THAT(generator.report().warnings, IsEmpty());
  return executions;
}

TEST(Generator, StreamsOfDifferentLengthsShareEveryStep) {
  EXPECT_EQ(run_together(tiny_llama(), 6, exactly(10)), 6 + 9);
  EXPECT_EQ(run_together(tiny_llama({.max_streams = 2}), 6, exactly(10)), 6 + 3 * 9);
}

TEST(Generator, ASeedGivesTheSameTokensInAnyBatch) {
  const Generator generator = tiny_llama();
  StreamOptions options = exactly(10);
  options.temperature = 3;
  const auto draw = [&] { return tokens_in(generator.generate(numbered_prompt(0), options)); };
  EXPECT_NE(draw(), draw());
  options.seed = 7;
  run_together(generator, 4, options);
}

TEST(Generator, StreamsWaitWhileTheMemoryBudgetIsFull) {
  // A token takes 128 bytes, and a step holds the old and the new cache: 17 tokens take 4,352.
  EXPECT_EQ(run_together(tiny_llama({.memory_budget = ByteSize{1}}), 4, exactly(10)), 4 * 10);
  EXPECT_EQ(run_together(tiny_llama({.memory_budget = ByteSize{9000}}), 4, exactly(10)), 4 + 2 * 9);
}

TEST(Generator, AStreamThatOutgrowsTheBudgetRebuildsItsCacheAndLosesNoToken) {
  const Generator generator(tiny_generator("t5"), {.providers = {Cpu{.threads = 1}}},
                            {.memory_budget = ByteSize{20000}});
  run_together(generator, 2, exactly(100));
  EXPECT_THAT(generator.report().notes, Contains(HasSubstr("outgrew the memory budget")));
}

TEST(Generator, ACallbackSeesEachTokenAndMayEndOrFailItsStream) {
  const Generator generator = tiny_llama();
  const TokenIds whole = tokens_in(generator.generate(numbered_prompt(1), exactly(8)));
  TokenIds seen;
  StreamOptions options = exactly(8);
  options.on_token = [&](std::int64_t token) {
    seen.push_back(token);
    return seen.size() < 3;
  };
  const TokenIds answer = tokens_in(generator.generate(numbered_prompt(1), options));
  EXPECT_EQ(answer, seen);
  EXPECT_EQ(seen, TokenIds(whole.begin(), whole.begin() + 3));

  options.on_token = [](std::int64_t /*token*/) -> bool { throw std::runtime_error("no room"); };
  expect_error(ErrorCode::failed, {"no room"},
               [&] { generator.generate(numbered_prompt(1), options); });
  options.on_token = [&](std::int64_t /*token*/) {
    return generator.generate(numbered_prompt(1)).empty();
  };
  expect_error(ErrorCode::bad_input, {"cannot wait for a stream"},
               [&] { generator.generate(numbered_prompt(1), options); });
}

TEST(Generator, CancellingEndsAQueuedStreamAndAbandoningEndsARunningOne) {
  Generator generator = tiny_llama();
  HeldStream running(generator, exactly(50));
  const Pending queued = generator.submit(numbered_prompt(1));
  const Pending other = generator.submit(numbered_prompt(2), exactly(4));
  EXPECT_EQ(generator.report().queued, 2);
  EXPECT_TRUE(queued.cancel());
  EXPECT_FALSE(running.pending.cancel());
  running.pending.abandon();
  running.release();
  generator.close();
  expect_error(ErrorCode::cancelled, {}, [&] { queued.get(); });
  expect_error(ErrorCode::cancelled, {}, [&] { running.pending.get(); });
  EXPECT_EQ(tokens_in(other.get()).size(), 4);
  EXPECT_EQ(generator.report().executions, 1 + 4);
  expect_error(ErrorCode::closed, {}, [&] { generator.generate(numbered_prompt(1)); });
}

TEST(Generator, RefusesAPromptPastTheLimitAndWarnsOfAnAnswerThatReachesIt) {
  const Generator generator(tiny_generator("gpt2"), {.providers = {Cpu{.threads = 1}}});
  expect_error(ErrorCode::bad_input, {"has 49 tokens", "the model takes at most 48"},
               [&] { generator.generate(prompt_of(TokenIds(49, 5))); });
  EXPECT_EQ(tokens_in(generator.generate(prompt_of(TokenIds(46, 5)), exactly(9))).size(), 3);
  EXPECT_THAT(generator.report().warnings, ElementsAre(HasSubstr("limit of 48 positions")));
}

TEST(Generator, RefusesABadStreamByItsCause) {
  const Generator generator = tiny_llama();
  const auto refuses = [&](const Tensors& inputs, const StreamOptions& options, const char* cause) {
    expect_error(ErrorCode::bad_input, {cause}, [&] { generator.generate(inputs, options); });
  };
  const Tensors prompt = prompt_of({5});
  refuses({}, {}, "'input_ids' is missing");
  refuses(prompt_of({}), {}, "no tokens");
  refuses(prompt_of({5, 64}), {}, "the token 64");
  refuses({{"input_ids", Tensor(DataType::int64, {2, 3})}}, {}, "input_ids");
  refuses(prompt, {.max_tokens = 0}, "max_tokens is 0");
  refuses(prompt, {.temperature = NAN}, "temperature is nan");
  refuses(prompt, {.top_k = 0}, "top_k is 0");
  refuses(prompt, {.top_p = 0}, "top_p is 0");
  refuses(prompt, {.forced_tokens = TokenIds{-2}}, "forced_tokens has the token -2");
  EXPECT_EQ(generator.report().executions, 0);
}

TEST(Sampler, DrawsEachTokenAsOftenAsItsTruncatedSoftmaxSays) {
  const std::array logits = {std::log(0.15F), std::log(0.5F), std::log(0.05F), std::log(0.3F)};
  const auto expect_shares = [&](const kernels::Sampling& sampling, std::vector<double> shares) {
    constexpr std::uint64_t draws = 4000;
    const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
    std::vector<double> counts(logits.size());
    for (std::uint64_t index = 0; index < draws; ++index) {
      ++counts.at(static_cast<std::size_t>(kernels::sample(logits, sampling, index)));
    }
    for (std::size_t token = 0; token < counts.size(); ++token) {
      EXPECT_NEAR(counts[token] / draws, shares[token] / total, shares[token] == 0 ? 0 : 0.025);
    }
  };
  expect_shares({}, {0, 1, 0, 0});
  expect_shares({.temperature = 1}, {0.15, 0.5, 0.05, 0.3});
  expect_shares({.temperature = 0.5}, {0.0225, 0.25, 0.0025, 0.09});
  expect_shares({.temperature = 1, .top_k = 3}, {0.15, 0.5, 0, 0.3});
  expect_shares({.temperature = 1, .top_p = 0.7}, {0, 0.5, 0, 0.3});
  expect_shares({.temperature = 1, .top_k = 2, .top_p = 0.6}, {0, 1, 0, 0});
  expect_error(ErrorCode::failed, {"NaN"}, [] { kernels::sample(std::array{1.0F, NAN}, {}, 0); });
}

}  // namespace
}  // namespace shapelane::test
