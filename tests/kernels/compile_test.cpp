// Compiles the CUDA kernels for each supported compute capability, which needs NVRTC but no GPU.

#include "kernels/cuda/compiler.hpp"
#include "unit/helpers.hpp"

namespace shapelane::test {
namespace {

class KernelsCompile : public testing::TestWithParam<int> {};

/// Each kernel and each epilogue is compiled at least once.
TEST_P(KernelsCompile, ToMachineCode) {
  std::vector<kernels::KernelName> names = {
      {"thin_product.cuh", "thin_product<Activate<4, true>, 8>"},
      {"thin_product.cuh", "thin_product<StoreSums, 32>"},
      {"tiled_product.cuh", "tiled_product<Activate<2, false>, 64>"},
      {"tiled_product.cuh", "tiled_product<Activate<1, false>, 128>"},
      {"attention.cuh", "attention<32, true>"},
      {"cached_attention.cuh", "cached_attention<64>"},
      {"sample.cuh", "sample_tokens"},
      {"rows.cuh", "norm<2>"},
      {"rows.cuh", "rotary<false>"},
      {"rows.cuh", "reduce_sequences<0>"}};
  if (GetParam() == 90) {
    names.push_back({"hopper_products.cuh", "hopper_product<Activate<3, false>>"});
    names.push_back({"hopper_attention.cuh", "hopper_attention<true>"});
    names.push_back({"hopper_products.cuh", "hopper_product_norm<2>"});
  }
  for (const kernels::KernelName& name : names) {
    try {
      EXPECT_THAT(kernels::compile_kernel(name, GetParam()).cubin, testing::StartsWith("\177ELF"));
    } catch (const Error& error) {
      if (error.code() == ErrorCode::unavailable) {
        GTEST_SKIP() << error.what();
      }
      throw;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Capability, KernelsCompile, testing::Values(80, 86, 89, 90, 120),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace shapelane::test
