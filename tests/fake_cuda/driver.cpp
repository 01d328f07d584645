// The functions of the CUDA driver API that shapelane calls. The constants and struct layouts are
// written here a second time on purpose, so that a change to shapelane's copies fails the tests.

#include <array>
#include <cstdio>
#include <cstring>
#include <thread>

#include "gpu.hpp"

namespace fake_cuda {
namespace {

/// A CUDA event: the point that a stream had reached when the event was last recorded.
struct Event {
  std::shared_ptr<Stream> stream;
  std::uint64_t position{};
};

/// A memory pool only remembers its GPU.
struct Pool {
  int gpu;
};

/// Each GPU's context is the address of its index.
std::array<int, gpu_count> contexts = {0, 1};
thread_local std::vector<int> context_stack;

int current_gpu() { return context_stack.back(); }

template <class Body>
Status call_without_context(const Body& body) {
  const auto guard = lock();
  try {
    body();
    return Status::success;
  } catch (const CudaError& error) {
    return error.status;
  }
}

template <class Body>
Status call(const Body& body) {
  return call_without_context([&] {
    if (context_stack.empty()) {
      violation(Status::invalid_context, "the driver was called with no current context");
    }
    body();
  });
}

void require_working_gpu() {
  if (behavior().failed_gpu == current_gpu()) {
    throw CudaError(Status::illegal_address, "the GPU has failed");
  }
}

template <class Value>
Status answer(Value* result, Value value) {
  *result = value;
  return Status::success;
}

template <class Object>
Object* create(Object object) {
  ++counters().handles;
  return new Object(std::move(object));
}

template <class Object>
void destroy(Object* object) {
  --counters().handles;
  delete object;
}

/// Like the real driver, this waits for the device before it frees the memory.
Status free_memory(void* address) {
  return call([&] {
    finish_all_work();
    release(address);
  });
}

/// Only a copy between device memory and pinned memory is fully asynchronous. The driver reads a
/// pageable source before it returns, and waits for a copy to a pageable destination.
void copy(void* to, const void* from, std::size_t size, Stream& stream) {
  const auto is_pageable = [](const void* address) {
    return !is_device_address(address) && !is_pinned(address);
  };
  const Node::Kind kind = !is_device_address(to)     ? Node::Kind::copy_to_host
                          : !is_device_address(from) ? Node::Kind::copy_from_host
                                                     : Node::Kind::copy_on_device;
  ++counters().copies;
  counters().bytes_to_host += kind == Node::Kind::copy_to_host ? size : 0;
  counters().pageable_copies += is_pageable(to) || is_pageable(from) ? 1 : 0;
  if (is_pageable(to)) {
    stream.synchronize();
    std::memcpy(to, buffer_at(from, size).data(), size);
  } else if (is_pageable(from)) {
    stream.enqueue({kind, [target = buffer_at(to, size),
                           bytes = std::string(static_cast<const char*>(from), size)] {
                      std::memcpy(target.data(), bytes.data(), bytes.size());
                    }});
  } else {
    stream.enqueue({kind, [target = buffer_at(to, size), source = buffer_at(from, size)] {
                      std::memmove(target.data(), source.data(), source.size);
                    }});
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

Status cuInit(unsigned /*flags*/) { return Status::success; }

Status cuDriverGetVersion(int* version) { return answer(version, 13000); }

Status cuGetErrorString(Status status, const char** text) {
  return answer(text, status == Status::out_of_memory ? "out of memory" : "a rule was broken");
}

Status cuDeviceGetCount(int* count) { return answer(count, gpu_count); }

Status cuDeviceGet(int* device, int index) { return answer(device, index); }

Status cuDeviceGetName(char* name, int size, int device) {
  std::snprintf(name, static_cast<std::size_t>(size), "Fake GPU %d", device);
  return Status::success;
}

Status cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  constexpr int multiprocessor_count = 16;
  constexpr int compute_capability_major = 75;
  return answer(value, attribute == compute_capability_major ? behavior().compute_capability_major
                       : attribute == multiprocessor_count   ? 1
                                                             : 0);
}

Status cuDeviceTotalMem_v2(std::size_t* bytes, int /*device*/) {
  return answer(bytes, behavior().device_memory);
}

Status cuDevicePrimaryCtxRetain(int** context, int device) {
  return answer(context, &contexts.at(static_cast<std::size_t>(device)));
}

Status cuDevicePrimaryCtxRelease_v2(int /*device*/) { return Status::success; }

Status cuCtxSynchronize() { return call(synchronize_device); }

Status cuCtxPushCurrent_v2(const int* context) {
  context_stack.push_back(*context);
  return Status::success;
}

Status cuCtxPopCurrent_v2(void** /*context*/) {
  return call([] { context_stack.pop_back(); });
}

Status cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  return call([&] {
    require_working_gpu();
    *total = behavior().device_memory;
    *free = *total - counters().device_bytes;
  });
}

Status cuMemAlloc_v2(void** address, std::size_t size) {
  return call([&] { *address = allocate(current_gpu(), size); });
}

Status cuMemFree_v2(void* address) { return free_memory(address); }

Status cuMemHostAlloc(void** address, std::size_t size, unsigned /*flags*/) {
  return call([&] { *address = allocate(Allocation::pinned, size); });
}

Status cuMemFreeHost(void* address) { return free_memory(address); }

Status cuMemPoolCreate(Pool** pool, const int* properties) {
  return call([&] {
    // CUmemPoolProps starts with allocType, handleTypes, location.type and location.id.
    if (properties[0] != 1 || properties[1] != 0 || properties[2] != 1) {
      violation(Status::invalid_value, "a pool's properties do not ask for plain device memory");
    }
    *pool = create(Pool{properties[3]});
  });
}

Status cuMemPoolSetAttribute(Pool* /*pool*/, int /*attribute*/, void* /*value*/) {
  return Status::success;
}

Status cuMemPoolDestroy(Pool* pool) {
  return call([&] { destroy(pool); });
}

Status cuMemAllocFromPoolAsync(void** address, std::size_t size, Pool* pool, void* /*stream*/) {
  return call([&] { *address = allocate(pool->gpu, size); });
}

Status cuMemFreeAsync(void* address, void* stream) {
  return call([&] { stream_at(stream)->enqueue({Node::Kind::kernel, [=] { release(address); }}); });
}

Status cuPointerGetAttribute(std::uint64_t* value, int attribute, const void* address) {
  return call([&] {
    constexpr int buffer_id = 7;
    const std::shared_ptr<Allocation> allocation = allocation_at(address);
    if (attribute != buffer_id || !allocation) {
      throw CudaError(Status::invalid_value, "the pointer has no such attribute");
    }
    *value = allocation->id;
  });
}

Status cuMemcpyAsync(void* to, const void* from, std::size_t size, void* stream) {
  return call([&] {
    if (size > 0) {
      copy(to, from, size, *stream_at(stream));
    }
  });
}

Status cuMemsetD8Async(void* address, unsigned char value, std::size_t size, void* stream) {
  return call([&] {
    stream_at(stream)->enqueue({Node::Kind::kernel, [target = buffer_at(address, size), value] {
                                  if (target.size > 0) {
                                    std::memset(target.data(), value, target.size);
                                  }
                                }});
  });
}

Status cuStreamCreate(void** stream, unsigned /*flags*/) {
  return call([&] { *stream = create_stream(current_gpu()); });
}

Status cuStreamDestroy_v2(void* stream) {
  return call([&] { destroy_stream(stream); });
}

Status cuStreamSynchronize(void* stream) {
  if (behavior().on_synchronize) {
    behavior().on_synchronize();
  }
  std::this_thread::sleep_for(behavior().latency);
  return call([&] { stream_at(stream)->synchronize(); });
}

Status cuEventCreate(Event** event, unsigned /*flags*/) {
  return call([&] { *event = create(Event{}); });
}

Status cuEventDestroy_v2(Event* event) {
  return call([&] { destroy(event); });
}

Status cuEventRecord(Event* event, void* stream) {
  return call([&] { *event = {stream_at(stream), stream_at(stream)->position()}; });
}

Status cuStreamWaitEvent(void* stream, Event* event, unsigned /*flags*/) {
  return call([&] {
    // An event that was never recorded counts as complete.
    if (event->stream) {
      stream_at(stream)->enqueue(
          {Node::Kind::kernel, [point = *event] { point.stream->run_until(point.position); }});
    }
  });
}

Status cuStreamBeginCapture_v2(void* stream, int mode) {
  return call([&] {
    constexpr int thread_local_mode = 1;
    if (stream == nullptr || mode != thread_local_mode) {
      violation(Status::invalid_value, "a capture would disturb the work of other threads");
    }
    stream_at(stream)->begin_capture();
  });
}

Status cuStreamEndCapture(void* stream, Graph** graph) {
  return call([&] { *graph = create(*stream_at(stream)->end_capture()); });
}

Status cuGraphGetNodes(Graph* graph, Node** nodes, std::size_t* count) {
  for (std::size_t i = 0; nodes != nullptr && i < *count; ++i) {
    nodes[i] = &graph->at(i);
  }
  return answer(count, graph->size());
}

Status cuGraphNodeGetType(const Node* node, int* type) {
  constexpr int kernel = 0;
  constexpr int memory_copy = 1;
  return answer(type, node->kind == Node::Kind::kernel ? kernel : memory_copy);
}

Status cuGraphMemcpyNodeGetParams(const Node* node, std::byte* parameters) {
  // CUDA_MEMCPY3D has 200 bytes, with srcMemoryType at offset 32 and dstMemoryType at offset 120.
  constexpr int host = 1;
  constexpr int device = 2;
  std::memset(parameters, 0, 200);
  std::memcpy(parameters + 32, node->kind == Node::Kind::copy_from_host ? &host : &device, 4);
  std::memcpy(parameters + 120, node->kind == Node::Kind::copy_to_host ? &host : &device, 4);
  return Status::success;
}

Status cuGraphDestroy(Graph* graph) {
  return call([&] { destroy(graph); });
}

Status cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, std::uint64_t /*flags*/) {
  return call([&] {
    if (behavior().failing_instantiations > 0) {
      --behavior().failing_instantiations;
      throw CudaError(Status::out_of_memory, "out of memory");
    }
    *executable = create(*graph);
    ++counters().graphs;
  });
}

Status cuGraphExecDestroy(Graph* executable) {
  return call([&] {
    destroy(executable);
    --counters().graphs;
  });
}

Status cuGraphLaunch(Graph* executable, void* stream) {
  return call([&] {
    require_working_gpu();
    for (const Node& node : *executable) {
      stream_at(stream)->enqueue(node);
    }
    ++counters().launches;
  });
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

}  // namespace fake_cuda
