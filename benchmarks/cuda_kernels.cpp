// Times each fused operator of one encoder layer on its own, as CUDA graphs replay it, and prints
// the rate of arithmetic that it reaches. This shows which kernel limits a packed encoder.

#include <chrono>

#include "../tests/kernels/operands.hpp"
#include "harness.hpp"
#include "kernels/cuda/cuda_kernels.hpp"

namespace shapelane::benchmark {
namespace {

using namespace kernels;

constexpr int heads = 12;

/// The microseconds that one call of `enqueue` takes on the GPU, at best.
double time_of(const cuda::Gpu& gpu, const std::function<void(void*)>& enqueue) {
  constexpr int repeats = 30;
  const cuda::Driver& driver = cuda::driver();
  const cuda::Handle stream = gpu.create_stream();
  enqueue(stream.get());
  driver.begin_capture(stream.get(), cuda::Driver::thread_local_capture);
  for (int i = 0; i < repeats; ++i) {
    enqueue(stream.get());
  }
  void* graph = nullptr;
  void* instance = nullptr;
  driver.end_capture(stream.get(), &graph);
  driver.instantiate(&instance, graph, 0);
  std::chrono::duration<double, std::micro> best = std::chrono::hours(1);
  for (int round = 0; round < 5; ++round) {
    const auto start = std::chrono::steady_clock::now();
    driver.launch(instance, stream.get());
    driver.synchronize(stream.get());
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  driver.destroy_instance(instance);
  driver.destroy_graph(graph);
  return best.count() / repeats;
}

/// The operators of a BERT layer, on a row of sequences whose lengths are around `length`.
struct Layer {
  Layer(test::Operands& memory, int tokens, int channels, int length) {
    const auto product = [&](const Half* x, int columns, int depth, const Half* residual) {
      const float size = 1 / std::sqrt(static_cast<float>(depth));
      return Product{x,
                     memory.random<Half>(columns * depth, size),
                     memory.random<float>(columns),
                     residual,
                     nullptr,
                     tokens,
                     columns,
                     depth};
    };
    const auto buffer = [&](int columns) { return memory.output<Half>(tokens * columns); };
    const auto norm = [&] {
      return Normalization{.scale = memory.random<float>(channels, 2),
                           .shift = memory.random<float>(channels),
                           .output = buffer(channels),
                           .wide_output = memory.output<float>(tokens * channels)};
    };
    std::vector<int> starts;
    std::vector<int> ends;
    for (std::mt19937 random(0); std::ssize(starts) < tokens;) {
      const auto start = static_cast<int>(starts.size());
      const int spread = std::uniform_int_distribution(-40, 40)(random);
      ends.resize(static_cast<std::size_t>(std::min(start + length + spread, tokens)),
                  std::min(start + length + spread, tokens));
      starts.resize(ends.size(), start);
    }
    const Half* const x = memory.random<Half>(tokens * channels, 2);
    qkv = {product(x, 3 * channels, channels, nullptr), {}, false, buffer(3 * channels)};
    attention = {.heads = {qkv.output, tokens, tokens, heads, heads, channels / heads},
                 .starts = memory.copy_of(starts),
                 .ends = memory.copy_of(ends),
                 .key_mask = memory.copy_of(std::vector<long long>(starts.size(), 1)),
                 .scale = 0.125F,
                 .output = buffer(channels)};
    out = {product(attention.output, channels, channels, x), norm()};
    up = {product(out.norm.output, 4 * channels, channels, nullptr), fused::Activation::gelu, false,
          buffer(4 * channels)};
    down = {product(up.output, channels, 4 * channels, out.norm.output), norm()};
  }

  void run(const Kernels& kernels, void* stream) const {
    kernels.run(qkv, stream);
    kernels.run(attention, stream);
    kernels.run(out, stream);
    kernels.run(up, stream);
    kernels.run(down, stream);
  }

  LinearArguments qkv{};
  AttentionArguments attention{};
  LinearNormArguments out{};
  LinearArguments up{};
  LinearNormArguments down{};
};

void print_layer(const cuda::Gpu& gpu, const Kernels& kernels, const Layer& layer) {
  const auto microseconds = [&](const auto& arguments) {
    return time_of(gpu, [&](void* stream) { kernels.run(arguments, stream); });
  };
  const auto with_rate = [&](const auto& arguments) {
    const Product& product = arguments.product;
    const double time = microseconds(arguments);
    return fmt::format("{:7.1f} ({:3.0f})", time,
                       2e-6 * product.rows * product.columns * product.depth / time);
  };
  fmt::print("{} {:9.1f} {} {} {} {:7.1f}\n", with_rate(layer.qkv), microseconds(layer.attention),
             with_rate(layer.out), with_rate(layer.up), with_rate(layer.down),
             time_of(gpu, [&](void* stream) { layer.run(kernels, stream); }));
}

bool measure(const std::filesystem::path& /*build*/) {
  // This loads NVRTC, if it came with ONNX Runtime's CUDA libraries.
  provider_status("cuda");
  try {
    fmt::print("{}\n", cuda::describe_gpu(0));
  } catch (const Error& error) {
    fmt::print("skipped: {}\n", error.what());
    return true;
  }
  const cuda::Gpu gpu(0);
  const cuda::Gpu::Current current(gpu);
  Diagnostics diagnostics;
  const KernelLibrary library(gpu, std::nullopt, diagnostics);
  const GpuTraits traits = traits_of(gpu);
  const int full_row = 128 * traits.multiprocessors;
  fmt::print(
      "Microseconds, and in brackets TFLOP/s\n"
      "channels tokens length Hopper           QKV attention  output, norm      up, GELU"
      "    down, norm   layer\n");
  for (const int channels : {384, 768}) {
    for (const auto& [tokens, length] :
         {std::pair{32, 72}, {256, 50}, {2048, 50}, {full_row, 50}, {full_row, 456}}) {
      test::Operands memory(&gpu);
      const Layer layer(memory, tokens, channels, length);
      for (const bool uses_hopper : {true, false}) {
        if (uses_hopper == traits.uses_hopper || (!uses_hopper && tokens == full_row)) {
          fmt::print("{:8} {:6} {:6} {:6} ", channels, tokens, length, uses_hopper);
          print_layer(gpu, CudaKernels(library, {traits.multiprocessors, uses_hopper}), layer);
        }
      }
    }
  }
  return true;
}

}  // namespace
}  // namespace shapelane::benchmark

int main(int count, char** words) {
  return shapelane::benchmark::run(count, words, shapelane::benchmark::measure);
}
