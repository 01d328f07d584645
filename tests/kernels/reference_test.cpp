// Runs each CUDA kernel and its CPU reference on the same seeded operands.

#include <numeric>

#include "base/text.hpp"
#include "kernels/cuda/cuda_kernels.hpp"
#include "operands.hpp"
#include "unit/helpers.hpp"

namespace shapelane::test {
namespace {

using namespace kernels;
using fused::Activation;
using fused::WideOutput;

struct ProductShape {
  int rows;
  int columns;
  int depth;
};

enum class Residual { none, half, wide };

Product random_product(Operands& memory, const ProductShape& shape, Residual residual,
                       bool has_bias = true, float size = 1) {
  const auto [rows, columns, depth] = shape;
  return {memory.random<Half>(rows * depth, size),
          memory.random<Half>(columns * depth, 4 * size / std::sqrt(static_cast<float>(depth))),
          has_bias ? memory.random<float>(columns) : nullptr,
          residual == Residual::half ? memory.random<Half>(rows * columns) : nullptr,
          residual == Residual::wide ? memory.random<float>(rows * columns, 30) : nullptr,
          rows,
          columns,
          depth};
}

Normalization random_norm(Operands& memory, int rows, int channels, bool is_rms, WideOutput wide) {
  return {memory.random<float>(channels, 2),
          is_rms ? nullptr : memory.random<float>(channels),
          1e-5F,
          is_rms,
          wide,
          memory.output<Half>(rows * channels),
          memory.output<float>(rows * channels, wide != WideOutput::unused)};
}

/// Sequences that lie end to end in one row.
struct RaggedRow {
  explicit RaggedRow(const std::vector<int>& lengths) {
    for (const int length : lengths) {
      const int start = tokens();
      firsts.push_back(start);
      lasts.push_back(start + length - 1);
      starts.insert(starts.end(), static_cast<std::size_t>(length), start);
      ends.insert(ends.end(), static_cast<std::size_t>(length), start + length);
    }
  }

  int tokens() const { return static_cast<int>(starts.size()); }

  std::vector<int> starts, ends;   ///< For each token.
  std::vector<int> firsts, lasts;  ///< For each sequence.
};

/// A row with the lengths 1 and 512 among short ones.
RaggedRow random_row(unsigned seed) {
  std::mt19937 random(seed);
  std::vector<int> lengths = {1, 1, 512, 64};
  std::generate_n(std::back_inserter(lengths), 9, [&] { return 1 + random() % 70; });
  std::ranges::shuffle(lengths, random);
  return RaggedRow(lengths);
}

/// Masks a third of the keys at random, and a run of them that is longer than a tile.
std::vector<long long> mask_with_gaps(const RaggedRow& row) {
  std::mt19937 random(2);
  std::vector<long long> mask;
  for (int token = 0; token < row.tokens(); ++token) {
    const auto at = static_cast<std::size_t>(token);
    const bool is_in_run = row.ends[at] - row.starts[at] == 512 && token < row.starts[at] + 150;
    mask.push_back(token + 1 == row.ends[at] || (!is_in_run && random() % 3 != 0) ? 1 : 0);
  }
  return mask;
}

class KernelsOnGpu : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    // This loads NVRTC, if it came with ONNX Runtime's CUDA libraries.
    why_unusable("cuda");
    try {
      if (cuda::compute_capability(0) >= min_kernel_capability) {
        shared = std::make_unique<Shared>();
      }
    } catch (const Error&) {
      // `SetUp` skips the tests.
    }
  }

  static void TearDownTestSuite() { shared.reset(); }

  void SetUp() override {
    if (!shared) {
      GTEST_SKIP() << "needs an NVIDIA GPU of compute capability 8.0 or later";
    }
  }

  static const cuda::Gpu& gpu() { return shared->gpu; }
  static CudaKernels gpu_kernels() { return {shared->library, traits_of(shared->gpu)}; }

  /// The kernels that this GPU has for products. Those for other GPUs run on Hopper as well.
  static std::vector<ProductKernel> product_kernels() {
    using enum ProductKernel;
    std::vector all = {thin_8, thin_32, square_64, square_128};
    if (traits_of(shared->gpu).uses_hopper) {
      all.push_back(hopper);
    }
    return all;
  }

  /// `make` returns an operator's arguments in the `Operands` that it is given. Returns the
  /// reference's outputs. The operator runs with each of `forced` in turn.
  template <class Make>
  static std::vector<double> expect_same(const Make& make,
                                         const std::vector<ProductKernel>& forced = {{}}) {
    Operands on_host(nullptr);
    reference_kernels().run(make(on_host), nullptr);
    std::vector<double> expected = on_host.outputs();
    for (const ProductKernel kernel : forced) {
      Operands on_gpu(&shared->gpu);
      // Few multiprocessors give each block of a persistent kernel several tiles.
      const GpuTraits traits{4, traits_of(shared->gpu).uses_hopper};
      CudaKernels(shared->library, traits, kernel).run(make(on_gpu), nullptr);
      const std::vector<double> actual = on_gpu.outputs();
      // The tolerance is two units in float16's last place.
      const auto [got, wanted] = std::ranges::mismatch(actual, expected, [](double a, double b) {
        return std::isnan(b) ? std::isnan(a) : std::abs(a - b) <= 2e-3 * std::max(std::abs(b), 0.5);
      });
      EXPECT_TRUE(got == actual.end())
          << fmt::format("with product kernel {}, element {} is {} and not {}",
                         static_cast<int>(kernel), got - actual.begin(), *got, *wanted);
    }
    return expected;
  }

 private:
  /// The tests share their compiled kernels.
  struct Shared {
    cuda::Gpu gpu{0};
    cuda::Gpu::Current current{gpu};
    Diagnostics diagnostics;
    KernelLibrary library{gpu, std::nullopt, diagnostics};
  };
  static inline std::unique_ptr<Shared> shared;
};

/// Where it applies, `hopper` forces Hopper's attention. Any other choice forces the general
/// kernel.
const std::vector attention_kernels = {ProductKernel::thin_8, ProductKernel::hopper};

const auto is_nan = [](double value) { return std::isnan(value); };

TEST_F(KernelsOnGpu, ProductsMatchAtEveryTileEdge) {
  for (const ProductShape& shape :
       {ProductShape{1, 128, 8}, {33, 160, 72}, {777, 416, 200}, {130, 192, 1608}}) {
    SCOPED_TRACE(shape.rows);
    expect_same(
        [&](Operands& memory) {
          return LinearArguments{random_product(memory, shape, Residual::none, shape.rows > 1),
                                 Activation::gelu, false,
                                 memory.output<Half>(shape.rows * shape.columns)};
        },
        product_kernels());
    for (const Residual residual : {Residual::half, Residual::wide}) {
      expect_same(
          [&](Operands& memory) {
            return LinearSumArguments{random_product(memory, shape, residual),
                                      memory.output<float>(shape.rows * shape.columns)};
          },
          product_kernels());
    }
  }
}

TEST_F(KernelsOnGpu, ProductsTakeAnyMultipleOfEightColumns) {
  using enum ProductKernel;
  expect_same(
      [](Operands& memory) {
        return LinearSumArguments{random_product(memory, {70, 136, 40}, Residual::half),
                                  memory.output<float>(70 * 136)};
      },
      {thin_8, thin_32, square_64, square_128});
}

TEST_F(KernelsOnGpu, EveryActivationMatchesWithAndWithoutAGate) {
  using enum Activation;
  for (const auto& [activation, is_gated] :
       {std::pair{none, false}, {gelu_tanh, false}, {relu, false}, {silu, true}, {gelu, true}}) {
    SCOPED_TRACE(static_cast<int>(activation));
    expect_same(
        [&, activation = activation, is_gated = is_gated](Operands& memory) {
          return LinearArguments{random_product(memory, {50, 128, 64}, Residual::none, true, 1.5F),
                                 activation, is_gated,
                                 memory.output<Half>(50 * (is_gated ? 64 : 128))};
        },
        {ProductKernel::thin_8, product_kernels().back()});
  }
}

TEST_F(KernelsOnGpu, AnOverflowGivesNan) {
  const std::vector<double> expected = expect_same(
      [](Operands& memory) {
        return LinearArguments{random_product(memory, {9, 128, 8}, Residual::none, true, 300),
                               Activation::gelu, false, memory.output<Half>(9 * 128)};
      },
      product_kernels());
  EXPECT_TRUE(std::ranges::any_of(expected, is_nan));
}

TEST_F(KernelsOnGpu, AProductWithANormMatchesInOneKernelAndInTwo) {
  struct Case {
    ProductShape shape;
    Residual residual;
    bool is_rms;
    WideOutput wide;
  };
  for (const Case& each : {Case{{300, 384, 264}, Residual::half, false, WideOutput::unused},
                           {{129, 768, 64}, Residual::wide, false, WideOutput::sum},
                           {{1, 768, 8}, Residual::none, true, WideOutput::normalized},
                           {{40, 1152, 72}, Residual::half, false, WideOutput::normalized},
                           {{70, 1024, 128}, Residual::wide, true, WideOutput::sum}}) {
    SCOPED_TRACE(each.shape.rows);
    expect_same(
        [&](Operands& memory) {
          return LinearNormArguments{
              random_product(memory, each.shape, each.residual),
              random_norm(memory, each.shape.rows, each.shape.columns, each.is_rms, each.wide)};
        },
        product_kernels());
  }
}

TEST_F(KernelsOnGpu, ANormAddsEmbeddingsAndGivesNanForABadIndex) {
  for (const int channels : {8, 384, 1032}) {
    const std::vector<double> expected = expect_same([&](Operands& memory) {
      const auto table = [&](int entries) { return memory.random<float>(entries * channels); };
      return NormArguments{channels == 384 ? nullptr : table(5),
                           {{table(7), {nullptr, memory.copy_of<long long>({0, 6, -7, 7, 3})}, 7},
                            {},
                            {table(2), {memory.copy_of<int>({1, 0, -1, 0, 1}), nullptr}, 2}},
                           random_norm(memory, 5, channels, channels == 8, WideOutput::normalized),
                           5,
                           channels};
    });
    EXPECT_EQ(std::ranges::count_if(expected, is_nan), 2 * channels);
  }
}

TEST_F(KernelsOnGpu, RotaryMatchesInBothLayouts) {
  for (const bool is_interleaved : {false, true}) {
    expect_same([&](Operands& memory) {
      constexpr int count = 6 * (12 + 2 * 4) * 64;
      return RotaryArguments{
          {memory.random<Half>(count), 6, 3, 12, 4, 64},
          memory.random<float>(9 * 20),
          memory.random<float>(9 * 20),
          {is_interleaved ? nullptr : memory.copy_of<int>({0, 8, 1, 9, 4, 2}), nullptr},
          9,
          20,
          is_interleaved,
          memory.output<Half>(count)};
    });
  }
}

TEST_F(KernelsOnGpu, AttentionMatchesOnRaggedRowsWithGapsInTheMask) {
  struct Case {
    int head_size;
    int kv_heads;
    bool has_mask;
    int bias_heads;
  };
  for (unsigned seed = 0; const Case& each : {Case{32, 2, false, 0},
                                              {32, 2, true, 0},
                                              {64, 2, true, 2},
                                              {64, 1, false, 0},
                                              {24, 1, false, 1},
                                              {128, 1, true, 0}}) {
    SCOPED_TRACE(seed);
    const RaggedRow row = random_row(seed++);
    const std::vector<double> expected = expect_same(
        [&](Operands& memory) {
          const int tokens = row.tokens();
          const int size = each.head_size;
          return AttentionArguments{
              {memory.random<Half>(tokens * (2 + 2 * each.kv_heads) * size, 2), tokens, tokens, 2,
               each.kv_heads, size},
              memory.copy_of(row.starts),
              memory.copy_of(row.ends),
              each.has_mask ? memory.copy_of(mask_with_gaps(row)) : nullptr,
              each.bias_heads > 0 ? memory.random<float>(each.bias_heads * 1023, 3) : nullptr,
              each.bias_heads > 1 ? 1023 : 0,
              511,
              2 / std::sqrt(static_cast<float>(size)),
              memory.output<Half>(tokens * 2 * size)};
        },
        attention_kernels);
    EXPECT_TRUE(std::ranges::none_of(expected, is_nan));
  }
}

TEST_F(KernelsOnGpu, AttentionMatchesOnBatchesOfOneLength) {
  for (const int length : {1, 197}) {
    expect_same(
        [&](Operands& memory) {
          const int rows = 3 * length;
          return AttentionArguments{
              .heads = {memory.random<Half>(rows * 3 * 64, 2), rows, length, 1, 1, 64},
              .scale = 0.25F,
              .output = memory.output<Half>(rows * 64)};
        },
        attention_kernels);
  }
}

TEST_F(KernelsOnGpu, KeysAndValuesAreAppendedToTheCache) {
  for (const int pairs : {0, 16}) {
    expect_same([&](Operands& memory) {
      constexpr int count = 4 * (6 + 2 * 2) * 32;
      return RotaryArguments{.heads = {memory.random<Half>(count), 4, 1, 6, 2, 32},
                             .cos = pairs > 0 ? memory.random<float>(9 * pairs) : nullptr,
                             .sin = pairs > 0 ? memory.random<float>(9 * pairs) : nullptr,
                             .positions = {memory.copy_of<int>({0, 8, 1, 4}), nullptr},
                             .entries = 9,
                             .pairs = pairs,
                             .output = memory.output<Half>(count),
                             .cache = {memory.output<Half>(5 * 136) + 8, 136},
                             .cache_entries = memory.copy_of<int>({4, -1, 0, 2})};
    });
  }
}

TEST_F(KernelsOnGpu, CachedAttentionFollowsThePagesOfEachSlot) {
  // More rows get smaller blocks, and a block takes up to eight heads.
  for (const auto& sizes :
       {std::array{8, 5, 4}, {64, 3, 2}, {80, 5, 22}, {64, 10, 6}, {128, 3, 4}, {32, 40, 4}}) {
    const int head_size = sizes[0];
    const int rows = sizes[1];
    const int heads = sizes[2];
    const int stride = (heads + 4) * head_size;
    SCOPED_TRACE(testing::PrintToString(sizes));
    std::vector<int> slots;
    std::vector<int> last_keys;
    for (int row = 0; row < rows; ++row) {
      slots.push_back(row % 5 % 2);
      last_keys.push_back(std::array{0, 63, 511, 5, 130}.at(static_cast<std::size_t>(row % 5)));
    }
    expect_same([&](Operands& memory) {
      const int width = 16 + 2 * 2 * head_size;
      const Half* const cache = memory.random<Half>(9 * fused::page_entries * width, 2);
      return CachedAttentionArguments{
          .heads = {memory.random<Half>(rows * stride, 2), rows, 1, heads, 2, head_size},
          .query_stride = stride,
          .cache = {const_cast<Half*>(cache) + 16, width},
          .pages = memory.copy_of<int>({7, 0, 3, 2, 6, 1, 4, 5, 8, 0, 0, 0, 0, 0, 0, 0}),
          .pages_per_slot = 8,
          .slots = memory.copy_of(slots),
          .last_keys = memory.copy_of(last_keys),
          .distance_bias = rows == 5 && heads > 2 ? memory.random<float>(heads * 512, 3) : nullptr,
          .bias_stride = 512,
          .scale = 2 / std::sqrt(static_cast<float>(head_size)),
          .output = memory.output<Half>(rows * heads * head_size)};
    });
  }
}

TEST_F(KernelsOnGpu, SamplingChoosesTheHostsTokens) {
  constexpr int rows = 24;
  constexpr int vocabulary = 5003;
  constexpr int words = (vocabulary + 31) / 32;
  const auto sample_on = [&](Operands& memory, const Kernels& kernels) {
    std::vector<double> sampling;
    std::vector<long long> seeds;
    for (std::size_t row = 0; row < rows; ++row) {
      sampling.insert(sampling.end(),
                      {std::array{0.0, 0.7, 1.5}[row % 3],
                       std::array{1.0, 40.0, 5003.0, 5003.0}[row % 4], row % 8 < 3 ? 1 : 0.8});
      seeds.insert(seeds.end(), {static_cast<long long>(row) - 5, 3});
    }
    // A third of each row is suppressed, and all of the last row.
    std::vector<int> suppressed(static_cast<std::size_t>(rows) * words, 0x49249249);
    std::fill_n(suppressed.end() - words, words, -1);
    kernels.run(
        SampleArguments{memory.random<float>(rows * (vocabulary + 5), 6), vocabulary + 5,
                        memory.copy_of(sampling), memory.copy_of(seeds), memory.copy_of(suppressed),
                        rows, vocabulary, memory.output<int>(rows)},
        nullptr);
    return memory.outputs();
  };
  Operands on_host(nullptr);
  Operands on_gpu(&gpu());
  const std::vector<double> expected = sample_on(on_host, reference_kernels());
  EXPECT_EQ(sample_on(on_gpu, gpu_kernels()), expected);
  EXPECT_EQ(std::ranges::count(expected, -1), 1);
}

TEST_F(KernelsOnGpu, SequencesAreReduced) {
  using enum fused::SequenceReduction;
  const RaggedRow row = random_row(0);
  const auto slots = static_cast<int>(row.firsts.size());
  for (const fused::SequenceReduction reduction : {sum, maximum, minimum}) {
    expect_same([&](Operands& memory) {
      return ReduceArguments{memory.random<float>(row.tokens() * 131),
                             memory.copy_of(row.firsts),
                             memory.copy_of(row.lasts),
                             slots,
                             131,
                             reduction,
                             memory.output<float>(slots * 131)};
    });
  }
}

}  // namespace
}  // namespace shapelane::test
