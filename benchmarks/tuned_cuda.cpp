// The plans that `tune` writes for MiniLM on a GPU, against the best setup by hand, and against
// plain ONNX Runtime.
//
// Usage: tuned_cuda [BUILD [GOAL]]

#include "runtime/cuda_gpu.hpp"
#include "throughput.hpp"
#include "tuning.hpp"

namespace shapelane::benchmark {
namespace {

constexpr double tolerance = 5e-3;
constexpr double target_over_hand = 0.9;
constexpr double target_over_plain = 5;
constexpr std::size_t timed_stride = 997;

Plan tuned(const std::filesystem::path& build, const std::string& goal,
           const std::vector<Tensors>& samples) {
  return Plan::load(tune(build, "minilm", "minilm-cuda-" + goal, samples,
                         {"--goal", goal, "--tolerance", fmt::to_string(tolerance)}));
}

bool throughput(const std::filesystem::path& build, const Plan& plan, const PlainOrt& plain,
                const std::vector<Tensors>& unseen) {
  const std::array sessions = {
      Session(build / "models/minilm-fp16/model.onnx",
              {.providers = {Cuda{}},
               .profiles = {Profile::parse("batch_size=1:64:1024,sequence_length=1:48:256")},
               .batch = "batch_size",
               .pad = {"sequence_length"}}),
      Session(plan.model, plan.options)};
  std::array loads = {CheckedLoad(plain, unseen), CheckedLoad(plain, unseen)};
  std::array<std::vector<double>, 2> rates;
  for (std::size_t side = 0; side < 2; ++side) {
    sessions[side].warm_up(unseen);
    loads[side].run(sessions[side], Seconds(1), 1);
    loads[side].run(sessions[side], Seconds(2), timed_stride);
  }
  for (std::size_t turn = 0; turn < 6; ++turn) {
    rates[turn % 2].push_back(loads[turn % 2].run(sessions[turn % 2], Seconds(3), timed_stride));
  }
  const double ratio = median(rates[1]) / median(rates[0]);
  const bool met = ratio >= target_over_hand && loads[1].error() <= tolerance;
  fmt::print("  by hand {:.0f} a second, the plan {:.0f}: {:.2f}x, error {:.1e}: {}\n",
             median(rates[0]), median(rates[1]), ratio, loads[1].error(), met ? "met" : "MISSED");
  return met;
}

Tensors on_gpu(const Tensors& tensors) {
  const cuda::Gpu gpu(0);
  const cuda::Gpu::Current current(gpu);
  Tensors copies;
  for (const auto& [name, tensor] : tensors) {
    const cuda::Handle memory = gpu.allocate(tensor.bytes());
    cuda::driver().copy(memory.get(), tensor.data(), tensor.bytes(), nullptr);
    cuda::driver().synchronize(nullptr);
    copies[name] =
        Tensor::borrow(tensor.type(), tensor.shape(), memory.get(), Device::cuda(), memory);
  }
  return copies;
}

bool latency(const Plan& plan, const PlainOrt& plain) {
  const Session session(plan.model, plan.options);
  const Tensors request = sentences(1, 32);
  const Tensors expected = plain.run(request);
  const Tensors inputs = on_gpu(request);
  const RunOptions options = {.buffers = on_gpu(expected)};
  session.warm_up({inputs}, options);
  const std::vector<Timings> timings = time_in_turns(
      {plain.bind(inputs, options.buffers), [&] { session.run(inputs, options); }}, Seconds(2));
  const double error = largest_error(session.run(inputs), expected);
  const double speedup = timings[0].median() / timings[1].median();
  const bool met = speedup >= target_over_plain && error <= tolerance;
  fmt::print(
      "  1x32, device to device: plain {:.3f} ms, the plan {:.3f}: {:.2f}x, error {:.1e}: {}\n",
      timings[0].median() * 1e3, timings[1].median() * 1e3, speedup, error, met ? "met" : "MISSED");
  return met;
}

bool all(const std::filesystem::path& build) {
  if (!announce("cuda")) {
    return true;
  }
  const std::vector<Tensors> traffic = read_traffic(build / "models/traffic/paragraphs.txt");
  const PlainOrt plain(Model(build / "models/minilm/model.onnx"), 0);
  bool met = true;
  if (is_chosen("throughput")) {
    met &= throughput(build, tuned(build, "throughput", half_of(traffic, 0)), plain,
                      half_of(traffic, 1));
  }
  if (is_chosen("latency")) {
    met &= latency(tuned(build, "latency", half_of(traffic, 0)), plain);
  }
  return met;
}

}  // namespace
}  // namespace shapelane::benchmark

int main(int count, char** words) {
  return shapelane::benchmark::run(count, words, shapelane::benchmark::all);
}
