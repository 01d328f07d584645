#include "tune/search_steps.hpp"

#include "exports.hpp"

namespace shapelane::test {
namespace {

TEST(SearchSteps, Float16OnCudaIsTriedWithAutomaticBatchingWhateverHasWonSoFar) {
  const Model model = tiny_export("bert-optimum");
  tune::TuneOptions options{.given = {.options = {.tolerance = 5e-3}}};
  const tune::Traffic traffic{};
  const tune::Planner planner(options, model, traffic);
  tune::CandidateConfig config{.provider = Cuda{}, .bucket_count = 29};
  ASSERT_TRUE(planner.options_for(config).no_auto_batch);

  tune::kernel_steps(options, model, planner, Cuda{}).front().apply(config);
  EXPECT_EQ(planner.describe(config), "cuda, fp16, automatic batching");
  EXPECT_FALSE(planner.options_for(config).no_auto_batch);
}

}  // namespace
}  // namespace shapelane::test
