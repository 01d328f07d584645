#pragma once

#include <optional>

#include "kernels/cuda/product_launches.hpp"
#include "kernels/kernels.hpp"

namespace shapelane::kernels {

/// The lowest compute capability that the kernels run on.
constexpr int min_kernel_capability = 80;

/// Launches the CUDA kernels of the fused transformer operators on one GPU. Each `run` queues one
/// operator on the CUDA stream `stream`. It chooses the kernel of each matrix product and attention
/// by the number of input rows (M). An operator's first run starts to compile its kernels for every
/// M in the background, so that a later request seldom waits for the compiler. The GPU's context
/// must be current on the calling thread.
class CudaKernels final : public Kernels {
 public:
  /// `library` must outlive this. Tests may set `forced` to use one kernel for every M.
  /// Attention then uses Hopper's kernel only if `forced` is `hopper`.
  CudaKernels(const KernelLibrary& library, GpuTraits gpu,
              std::optional<ProductKernel> forced = std::nullopt)
      : library_(library), gpu_(gpu), forced_(forced) {}

  void run(const LinearArguments& arguments, void* stream) const override;
  void run(const LinearSumArguments& arguments, void* stream) const override;
  void run(const LinearNormArguments& arguments, void* stream) const override;
  void run(const NormArguments& arguments, void* stream) const override;
  void run(const RotaryArguments& arguments, void* stream) const override;
  void run(const AttentionArguments& arguments, void* stream) const override;
  void run(const CachedAttentionArguments& arguments, void* stream) const override;
  void run(const SampleArguments& arguments, void* stream) const override;
  void run(const ReduceArguments& arguments, void* stream) const override;

 private:
  void prepare_product(const std::string& epilogue, const Product& product) const;
  void multiply(const std::string& epilogue, const Product& product, const void* arguments,
                void* stream) const;
  void launch_on_hopper(Launch launch, const Product& product, const void* arguments,
                        void* stream) const;
  void launch(Launch launch, int rows, void* stream,
              std::initializer_list<const void*> arguments) const;

  const KernelLibrary& library_;
  GpuTraits gpu_;
  std::optional<ProductKernel> forced_;
};

/// Queries the GPU for the properties that decide which kernels it runs.
GpuTraits traits_of(const cuda::Gpu& gpu);

}  // namespace shapelane::kernels
