// What each provider makes of the session option `precision`. float16_test.cpp has CUDA's part.

#include <bit>
#include <cstring>

#include "helpers.hpp"
#include "tensor/numeric.hpp"

namespace shapelane::test {
namespace {

OptionMap sent(const Provider& provider, Precision precision) {
  const SessionOptions options{.providers = {provider}, .precision = precision};
  return inspect(Model(model_file("softmax")), options).providers.at(0).options();
}

TEST(PrecisionOption, BecomesTheProvidersOwnOption) {
  EXPECT_EQ(sent(OpenVino{.device = "GPU"}, Precision::fp16).at("precision"), "FP16");
  EXPECT_EQ(sent(OpenVino{.device = "GPU"}, Precision::fp32).at("precision"), "FP32");
  EXPECT_EQ(sent(Provider("qnn"), Precision::fp16).at("enable_htp_fp16_precision"), "1");
  EXPECT_EQ(sent(Provider("tensorrt"), Precision::fp16).at("trt_fp16_enable"), "1");
  EXPECT_EQ(sent(Provider("tensorrt"), Precision::fp32).at("trt_fp16_enable"), "0");
}

TEST(PrecisionOption, MustAgreeWithTheProvidersOwnOption) {
  expect_error(ErrorCode::bad_setup, {"the precision is fp16", "precision=FP32"}, [] {
    sent(OpenVino{.device = "GPU", .precision = OpenVino::Precision::fp32}, Precision::fp16);
  });
}

TEST(PrecisionOption, IsRefusedByAFirstChoiceThatCannotComputeInIt) {
  const std::vector<std::pair<Provider, Precision>> refusals = {
      {Provider("cpu"), Precision::fp16},
      {Provider("tensorrt-rtx"), Precision::fp16},
      {OpenVino{.device = "CPU"}, Precision::fp16},
      {OpenVino{.device = "NPU"}, Precision::fp32},
      {Provider("qnn"), Precision::fp32}};
  for (const auto& refusal : refusals) {
    expect_error(ErrorCode::bad_setup, {refusal.first.name() + " cannot take the precision"},
                 [&] { sent(refusal.first, refusal.second); });
  }
}

TEST(PrecisionOption, WarnsIfALaterChoiceCannotComputeInIt) {
  const Provider absent("cuda", {{"device_id", "99"}});
  const Session session(Model(model_file("softmax")),
                        {.providers = {absent, Provider("cpu")}, .precision = Precision::fp16});
  EXPECT_THAT(session.report().warnings,
              testing::Contains(HasSubstr("the precision is fp16, but cpu runs this model")));
}

TEST(PrecisionOption, IsKeptInAPlan) {
  const fs::path file = scratch_folder() / "plan.json";
  Plan{.model = model_file("softmax"), .options = {.precision = Precision::fp16}}.save(file);
  EXPECT_EQ(Plan::load(file).options.precision, Precision::fp16);
}

// float32 has a loop of its own, for a model's weights. float64 takes the general path.
TEST(PrecisionOption, WeightsRoundAsAnyOtherValueDoes) {
  constexpr std::uint32_t first_overflow = 0x477FF000;
  std::vector<float> values;
  // Each multiple of 0x1000 is a normal float16, or is halfway between two.
  for (std::uint32_t bits = 0x1000; bits < first_overflow; bits += 0x1000) {
    for (const std::uint32_t near : {bits - 1, bits, bits + 1}) {
      values.push_back(std::bit_cast<float>(near | (bits & 0x4000U) << 17U));
    }
  }
  const Tensor fast = convert(floats(values), DataType::float16);
  const Tensor general = convert(convert(floats(values), DataType::float64), DataType::float16);
  EXPECT_EQ(std::memcmp(fast.data(), general.data(), fast.bytes()), 0);
}

}  // namespace
}  // namespace shapelane::test
