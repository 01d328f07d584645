#pragma once

#include <array>
#include <cstdint>

#include "runtime/cuda_driver.hpp"

namespace shapelane::kernels {

/// The driver's functions for loading and launching kernels. They are apart from `cuda::Driver`, so
/// that a session which runs none of our kernels does not need them.
struct LaunchDriver {
  template <class... Arguments>
  using Call = cuda::Driver::Call<Arguments...>;

  /// Has the layout of CUlaunchAttribute.
  struct Attribute {
    int id;
    alignas(8) std::array<unsigned, 16> value;
  };

  /// Has the layout of CUlaunchConfig.
  struct Config {
    std::array<unsigned, 3> grid;
    std::array<unsigned, 3> block;
    unsigned shared_bytes;
    void* stream;
    const Attribute* attributes;
    unsigned attribute_count;
  };

  Call<void**, const void*> load_module{"cuModuleLoadData"};
  Call<void*> unload_module{"cuModuleUnload"};
  Call<void**, void*, const char*> find_function{"cuModuleGetFunction"};
  Call<int*, int, void*> function_attribute{"cuFuncGetAttribute"};
  Call<void*, int, int> set_function_attribute{"cuFuncSetAttribute"};
  Call<const Config*, void*, const void* const*, void**> launch{"cuLaunchKernelEx"};
  Call<void*, int, unsigned, const void*, const std::uint64_t*, const std::uint64_t*,
       const unsigned*, const unsigned*, int, int, int, int>
      encode_tensor_map{"cuTensorMapEncodeTiled"};
};

inline const LaunchDriver& launch_driver() {
  static const LaunchDriver instance;
  return instance;
}

}  // namespace shapelane::kernels
