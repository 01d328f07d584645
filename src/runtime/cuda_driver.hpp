#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace shapelane::cuda {

/// The functions of the CUDA driver API that shapelane calls, loaded from the driver at run time.
/// Every CUDA handle and device address is passed as a `void*`.
///
/// NVIDIA's cuda.h is proprietary, and including it would make every build depend on CUDA, even a
/// CPU-only build. The driver's ABI is stable across versions, unlike the CUDA runtime's, so the
/// few signatures, constants and struct layouts that shapelane needs are declared where they are
/// used.
struct Driver {
  using Status = int;

  /// One driver function. Calling it throws `failed`, with the function's name, if CUDA returns an
  /// error. `unchecked` returns the status instead, for use in destructors.
  template <class... Arguments>
  struct Call {
    void operator()(Arguments... arguments) const { check(unchecked(arguments...), name); }

    const char* name;
    Status (*unchecked)(Arguments...) = reinterpret_cast<Status (*)(Arguments...)>(find(name));
  };

  Call<unsigned> init{"cuInit"};
  Call<int*> version{"cuDriverGetVersion"};
  Call<int*> device_count{"cuDeviceGetCount"};
  Call<int*, int> device{"cuDeviceGet"};
  Call<char*, int, int> device_name{"cuDeviceGetName"};
  Call<int*, int, int> device_attribute{"cuDeviceGetAttribute"};
  Call<std::size_t*, int> device_memory{"cuDeviceTotalMem_v2"};
  Call<std::size_t*, std::size_t*> free_memory{"cuMemGetInfo_v2"};
  Call<void**, int> retain_context{"cuDevicePrimaryCtxRetain"};
  Call<void*> push_context{"cuCtxPushCurrent_v2"};
  Call<void**> pop_context{"cuCtxPopCurrent_v2"};

  Call<void**, std::size_t> allocate{"cuMemAlloc_v2"};
  Call<void*> free{"cuMemFree_v2"};
  Call<void**, std::size_t, unsigned> allocate_pinned{"cuMemHostAlloc"};
  Call<void*> free_pinned{"cuMemFreeHost"};
  Call<void**, const void*> create_pool{"cuMemPoolCreate"};
  Call<void*, int, void*> set_pool_attribute{"cuMemPoolSetAttribute"};
  Call<void*> destroy_pool{"cuMemPoolDestroy"};
  Call<void**, std::size_t, void*, void*> allocate_from_pool{"cuMemAllocFromPoolAsync"};
  Call<void*, void*> free_to_pool{"cuMemFreeAsync"};
  Call<void*, int, const void*> pointer_attribute{"cuPointerGetAttribute"};
  Call<void*, const void*, std::size_t, void*> copy{"cuMemcpyAsync"};
  Call<void*, unsigned char, std::size_t, void*> fill{"cuMemsetD8Async"};

  Call<void**, unsigned> create_stream{"cuStreamCreate"};
  Call<void*> destroy_stream{"cuStreamDestroy_v2"};
  Call<void*> synchronize{"cuStreamSynchronize"};
  Call<void**, unsigned> create_event{"cuEventCreate"};
  Call<void*> destroy_event{"cuEventDestroy_v2"};
  Call<void*, void*> record_event{"cuEventRecord"};
  Call<void*, void*, unsigned> wait_for_event{"cuStreamWaitEvent"};

  static constexpr int thread_local_capture = 1;  // CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
  Call<void*, int> begin_capture{"cuStreamBeginCapture_v2"};
  Call<void*, void**> end_capture{"cuStreamEndCapture"};
  Call<void*, void**, std::size_t*> graph_nodes{"cuGraphGetNodes"};
  Call<void*, int*> node_type{"cuGraphNodeGetType"};
  Call<void*, void*> copy_node_parameters{"cuGraphMemcpyNodeGetParams"};
  Call<void*> destroy_graph{"cuGraphDestroy"};
  Call<void**, void*, std::uint64_t> instantiate{"cuGraphInstantiateWithFlags"};
  Call<void*> destroy_instance{"cuGraphExecDestroy"};
  Call<void*, void*> launch{"cuGraphLaunch"};

 private:
  static void* find(const char* name);
  static void check(Status status, const char* name);
};

/// Loads and initializes the driver on first use. Throws `unavailable` if there is no driver or no
/// GPU.
const Driver& driver();

}  // namespace shapelane::cuda
