#pragma once

#include <optional>

#include "baseline/measure.hpp"
#include "helpers.hpp"
#include "runtime/cuda_gpu.hpp"
#include "tensor/numeric.hpp"

namespace shapelane::test {

using cuda::driver;
using testing::SizeIs;

inline std::vector<Report::Lane> graph_lanes(const Session& session) {
  std::vector<Report::Lane> lanes = session.report().lanes;
  std::erase_if(lanes, [](const Report::Lane& lane) { return lane.kind != "cuda-graph"; });
  return lanes;
}

/// Opens a test model on CUDA without batching, so that each shape has a lane of its own.
inline Session open(const std::string& model, const Cuda& options = {}) {
  return Session(model_file(model), {.providers = {options}, .no_batch = true});
}

/// Sends the model `softmax` this many different inputs of one shape, and checks the answers.
inline void repeat(const Session& session, const Shape& shape, int times) {
  for (int i = 0; i < times; ++i) {
    const Tensor x = synthetic_tensor(DataType::float32, shape, static_cast<unsigned>(i));
    ASSERT_LE(relative_error(session.run({{"x", x}}).at("y"), softmax_of(x)), 1e-6);
  }
}

/// Submits `count` requests to the model `wide`, and checks that every element of an answer is the
/// sum of its input row.
inline void expect_sums(const Session& session, std::int64_t count) {
  std::vector<Tensors> requests;
  requests.reserve(static_cast<std::size_t>(count));
  for (std::int64_t i = 0; i < count; ++i) {
    requests.push_back({{"x", floats({1, 512}, std::vector(512, static_cast<float>(i % 1000)))}});
  }
  const std::vector<Pending> all = session.submit_all(requests);
  for (std::size_t i = 0; i < all.size(); ++i) {
    ASSERT_EQ(values_of(all[i].get().at("y")),
              std::vector(512, static_cast<float>(i % 1000 * 512)));
  }
}

/// Gives the only lane of a model with 16-bit attention to this many shapes in turn, and checks
/// that each lane answers as an ordinary run does.
inline void evict_attention_lanes(int shapes) {
  const Session session = open("fused_attention", {.max_lanes = 1});
  for (int length = 1; length <= shapes; ++length) {
    const Tensors request = {{"x", synthetic_tensor(DataType::float16, {1, length + 1, 128})},
                             {"length", Tensor({1}, std::vector{length})}};
    const Tensors expected = session.run(request);
    const std::uint64_t before = session.report().warm_up_runs;
    while (session.report().warm_up_runs == before) {
      ASSERT_THAT(session.report().warnings, IsEmpty());
      session.run(request);
    }
    EXPECT_LE(largest_error(session.run(request), expected), 1e-3);
  }
}

/// A fixture that acts as an application with its own device memory and stream. It skips the test
/// if CUDA is not usable.
class OnGpu : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_WITHOUT("cuda");
    current_.emplace(gpu_.emplace(0));
    stream_ = gpu_->create_stream();
  }

  void* stream() const { return stream_.get(); }

  Tensor allocate(DataType type, const Shape& shape, std::size_t bytes) const {
    const cuda::Handle memory = gpu_->allocate(bytes);
    return Tensor::borrow(type, shape, memory.get(), Device::cuda(), memory);
  }

  Tensor upload(const Tensor& host) const {
    Tensor tensor = allocate(host.type(), host.shape(), host.bytes());
    driver().copy(tensor.data(), host.data(), host.bytes(), stream());
    driver().synchronize(stream());
    return tensor;
  }

  static std::vector<float> download(const Tensor& tensor, void* on) {
    EXPECT_EQ(tensor.device(), Device::cuda());
    std::vector<float> values(tensor.size());
    driver().copy(values.data(), tensor.data(), tensor.bytes(), on);
    driver().synchronize(on);
    return values;
  }
  std::vector<float> download(const Tensor& tensor) const { return download(tensor, stream()); }
  Tensor copy_to_host(const Tensor& tensor) const { return {tensor.shape(), download(tensor)}; }

 private:
  std::optional<cuda::Gpu> gpu_;
  std::optional<cuda::Gpu::Current> current_;
  cuda::Handle stream_;
};

}  // namespace shapelane::test
