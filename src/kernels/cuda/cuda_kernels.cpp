#include "kernels/cuda/cuda_kernels.hpp"

#include "base/text.hpp"

namespace shapelane::kernels {
namespace {

constexpr const char* store_sums = "StoreSums";
/// Above this many rows, other streams gain more from a free multiprocessor than a kernel gains
/// from an early start.
constexpr int max_rows_to_start_early = 2048;

Launch norm_launch(int rows, int channels) {
  return {{"rows.cuh", fmt::format("norm<{}>", divide_up(channels, 32 * 8))},
          divide_up(rows, row_kernel_threads / 32),
          row_kernel_threads};
}

Launch attention_launch(const AttentionArguments& arguments) {
  const Heads& heads = arguments.heads;
  return {{"attention.cuh",
           fmt::format("attention<{}, {}>", heads.head_size, arguments.distance_bias != nullptr)},
          divide_up(heads.rows, AttentionTile::tokens) * heads.query_heads,
          AttentionTile::threads,
          AttentionTile::shared_bytes(heads.head_size)};
}

Launch hopper_attention_launch(const AttentionArguments& arguments) {
  using Tile = HopperAttentionTile;
  return {{"hopper_attention.cuh",
           fmt::format("hopper_attention<{}>", arguments.distance_bias != nullptr)},
          divide_up(arguments.heads.rows, Tile::queries) * arguments.heads.query_heads,
          Tile::threads,
          Tile::shared_bytes};
}

}  // namespace

void CudaKernels::run(const LinearArguments& arguments, void* stream) const {
  multiply(
      fmt::format("Activate<{}, {}>", static_cast<int>(arguments.activation), arguments.is_gated),
      arguments.product, &arguments, stream);
}

void CudaKernels::run(const LinearSumArguments& arguments, void* stream) const {
  multiply(store_sums, arguments.product, &arguments, stream);
}

void CudaKernels::run(const LinearNormArguments& arguments, void* stream) const {
  const Product& product = arguments.product;
  const std::optional<Launch> whole = product_norm_launch(product, gpu_);
  prepare_product(store_sums, product);
  library_.prepare(norm_launch(product.rows, product.columns).kernel);
  if (whole) {
    library_.prepare(whole->kernel);
  }
  if (whole &&
      (forced_ ? forced_ == ProductKernel::hopper : 2 * whole->blocks > gpu_.multiprocessors)) {
    launch_on_hopper(*whole, product, &arguments, stream);
    return;
  }
  run(LinearSumArguments{product, arguments.norm.wide_output}, stream);
  run(norm_of_sums(arguments), stream);
}

void CudaKernels::run(const NormArguments& arguments, void* stream) const {
  launch(norm_launch(arguments.rows, arguments.channels), arguments.rows, stream, {&arguments});
}

void CudaKernels::run(const RotaryArguments& arguments, void* stream) const {
  launch({{"rows.cuh", fmt::format("rotary<{}>", arguments.is_interleaved)},
          arguments.heads.rows,
          row_kernel_threads},
         arguments.heads.rows, stream, {&arguments});
}

void CudaKernels::run(const AttentionArguments& arguments, void* stream) const {
  const Heads& heads = arguments.heads;
  const Launch general = attention_launch(arguments);
  if (gpu_.uses_hopper && heads.head_size == HopperAttentionTile::head_size) {
    const Launch on_hopper = hopper_attention_launch(arguments);
    library_.prepare(general.kernel);
    library_.prepare(on_hopper.kernel);
    if (forced_ ? forced_ == ProductKernel::hopper : on_hopper.blocks >= gpu_.multiprocessors) {
      const int columns = (heads.query_heads + 2 * heads.kv_heads) * heads.head_size;
      const TensorMap qkv =
          map_of_matrix(heads.qkv, heads.rows, columns, HopperAttentionTile::tokens);
      launch(on_hopper, heads.rows, stream, {&arguments, &qkv});
      return;
    }
  }
  launch(general, heads.rows, stream, {&arguments});
}

void CudaKernels::run(const CachedAttentionArguments& arguments, void* stream) const {
  const Heads& heads = arguments.heads;
  using Block = CachedAttentionBlock;
  const int per_row = heads.kv_heads * divide_up(heads.query_heads / heads.kv_heads, Block::heads);
  // Smaller blocks that all run at once end sooner than larger blocks that take turns.
  int threads = Block::max_threads;
  while (threads > Block::min_threads &&
         heads.rows * per_row > Block::resident_threads / threads * gpu_.multiprocessors) {
    threads /= 2;
  }
  launch({.kernel = {"cached_attention.cuh", fmt::format("cached_attention<{}>", heads.head_size)},
          .blocks = heads.rows,
          .threads = threads,
          .block_rows = per_row},
         heads.rows, stream, {&arguments});
}

void CudaKernels::run(const SampleArguments& arguments, void* stream) const {
  launch({{"sample.cuh", "sample_tokens"}, arguments.rows, sample_threads}, arguments.rows, stream,
         {&arguments});
}

void CudaKernels::run(const ReduceArguments& arguments, void* stream) const {
  launch({.kernel = {"rows.cuh",
                     fmt::format("reduce_sequences<{}>", static_cast<int>(arguments.reduction))},
          .blocks = arguments.slots,
          .threads = row_kernel_threads,
          .block_rows = divide_up(arguments.channels, row_kernel_threads)},
         arguments.slots, stream, {&arguments});
}

void CudaKernels::prepare_product(const std::string& epilogue, const Product& product) const {
  for (const ProductKernel kernel : forced_ ? std::vector{*forced_} : kernels_for(product, gpu_)) {
    library_.prepare(product_launch(kernel, epilogue, product, gpu_).kernel);
  }
}

void CudaKernels::multiply(const std::string& epilogue, const Product& product,
                           const void* arguments, void* stream) const {
  prepare_product(epilogue, product);
  const ProductKernel kernel = forced_.value_or(choose_kernel(product, gpu_));
  Launch chosen = product_launch(kernel, epilogue, product, gpu_);
  kernel == ProductKernel::hopper ? launch_on_hopper(std::move(chosen), product, arguments, stream)
                                  : launch(std::move(chosen), product.rows, stream, {arguments});
}

void CudaKernels::launch_on_hopper(Launch launch, const Product& product, const void* arguments,
                                   void* stream) const {
  const TensorMap x = map_of_matrix(product.x, product.rows, product.depth, HopperTile<1>::rows);
  const TensorMap weight = map_of_weight(product);
  this->launch(std::move(launch), product.rows, stream, {arguments, &x, &weight});
}

void CudaKernels::launch(Launch launch, int rows, void* stream,
                         std::initializer_list<const void*> arguments) const {
  launch.starts_early = rows <= max_rows_to_start_early;
  library_.launch(launch, stream, arguments);
}

GpuTraits traits_of(const cuda::Gpu& gpu) {
  return {cuda::multiprocessor_count(gpu.index()), cuda::compute_capability(gpu.index()) == 90};
}

}  // namespace shapelane::kernels
