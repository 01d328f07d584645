#pragma once

#include <string>

namespace shapelane::kernels {

/// Identifies one CUDA kernel in the sources under device/, which are compiled into the library.
struct KernelName {
  std::string file;        ///< Such as `rows.cuh`.
  std::string expression;  ///< The function with its template arguments, such as `norm<2>`.
};

/// One kernel's machine code.
struct CompiledKernel {
  std::string symbol;
  std::string cubin;
};

/// Compiles a kernel for one compute capability, such as 89. It needs no GPU and no CUDA toolkit,
/// but only NVRTC, which comes with ONNX Runtime's CUDA libraries. Throws `unavailable` if NVRTC is
/// missing, and `failed` with the compiler's messages.
CompiledKernel compile_kernel(const KernelName& name, int capability);

/// A digest of all the kernels' sources, for cache keys.
const std::string& kernel_sources_digest();

}  // namespace shapelane::kernels
