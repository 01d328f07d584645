// Points shapelane at the fake CUDA library, and checks after every test that no CUDA rule was
// broken and that nothing was leaked.

#include "fake_cuda.hpp"
#include "kernels/operators.hpp"
#include "unit/helpers.hpp"

namespace shapelane::test {
namespace {

class FakeRuntime : public testing::Environment {
  void SetUp() override {
    for (const fs::path& file :
         fs::directory_iterator(build_folder() / "lib/shapelane/cpu/onnxruntime/capi")) {
      if (file.filename().string().starts_with("libonnxruntime.so")) {
        [[maybe_unused]] const Runtime runtime(fake_cuda::wrap_onnx_runtime(file));
      }
    }
    fake_cuda::replace_cuda_operators([](OrtSessionOptions* borrowed) {
      Ort::SessionOptions options(borrowed);
      kernels::add_reference_operators(options);
      options.release();
    });
    // Without this check, the tests would be skipped, or would run on a real GPU.
    const ProviderStatus status = provider_status("cuda");
    ASSERT_EQ(status.reason, "");
    ASSERT_THAT(status.devices, Contains(HasSubstr("Fake GPU")));
  }
};

class CleanGpuCheck : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override { before_ = fake_cuda::activity(); }

  void OnTestEnd(const testing::TestInfo& /*test*/) override {
    const fake_cuda::Activity after = fake_cuda::reset();
    EXPECT_THAT(after.violations, IsEmpty());
    EXPECT_EQ(after.device_bytes, before_.device_bytes) << "device memory was leaked";
    EXPECT_EQ(after.pinned_bytes, before_.pinned_bytes) << "pinned memory was leaked";
    EXPECT_EQ(after.handles, before_.handles) << "a stream, event, pool or graph was leaked";
  }

  fake_cuda::Activity before_;
};

[[maybe_unused]] const bool is_registered = [] {
  testing::AddGlobalTestEnvironment(new FakeRuntime);
  testing::UnitTest::GetInstance()->listeners().Append(new CleanGpuCheck);
  return true;
}();

}  // namespace
}  // namespace shapelane::test
