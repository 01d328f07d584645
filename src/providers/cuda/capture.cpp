#include "providers/cuda/capture.hpp"

#include <array>
#include <exception>
#include <vector>

#include "base/text.hpp"
#include "tensor/numeric.hpp"

namespace shapelane::cuda {
namespace {

constexpr int copy_node = 1;    // CU_GRAPH_NODE_TYPE_MEMCPY
constexpr int host_node = 3;    // CU_GRAPH_NODE_TYPE_HOST
constexpr int host_memory = 1;  // CU_MEMORYTYPE_HOST

/// Has the layout of CUDA_MEMCPY3D. Only the two memory types are read.
struct CopyParameters {
  struct End {
    std::array<std::size_t, 4> position;
    int memory_type;
    std::array<void*, 4> address;
    std::array<std::size_t, 2> pitch;
  };

  End source;
  End destination;
  std::array<std::size_t, 3> extent;
};

/// Throws `NotReplayable` unless the whole graph runs on the device. Host memory that a node copies
/// from is reused after the run, and a graph does not record what the host does with a value that
/// it reads back.
void require_device_only(void* graph) {
  std::size_t count = 0;
  driver().graph_nodes(graph, nullptr, &count);
  std::vector<void*> nodes(count);
  driver().graph_nodes(graph, count == 0 ? nullptr : nodes.data(), &count);
  for (void* const node : nodes) {
    int type = 0;
    driver().node_type(node, &type);
    CopyParameters copy{};
    if (type == copy_node) {
      driver().copy_node_parameters(node, &copy);
    }
    if (copy.destination.memory_type == host_memory) {
      throw NotReplayable{"a node reads values back from the GPU"};
    }
    if (type == host_node || copy.source.memory_type == host_memory) {
      throw NotReplayable{"a node copies from host memory on each run"};
    }
  }
}

}  // namespace

Handle capture(const Streams& streams, const std::function<void()>& enqueue) {
  void* recorded = nullptr;
  std::exception_ptr failure;
  {
    const auto lock = exclude_captures();
    driver().begin_capture(streams.work(), Driver::thread_local_capture);
    try {
      enqueue();
    } catch (...) {
      failure = std::current_exception();
    }
    driver().end_capture(streams.work(), &recorded);
  }
  const Handle graph = streams.gpu().own(recorded, driver().destroy_graph.unchecked);
  // This check comes before the rethrow. During a capture nothing is computed, so a node that reads
  // a value back gets garbage, and that may be the real cause of the failure.
  require_device_only(recorded);
  if (failure) {
    std::rethrow_exception(failure);
  }
  void* instance = nullptr;
  driver().instantiate(&instance, recorded, 0);
  return streams.gpu().own(instance, driver().destroy_instance.unchecked);
}

void require_same_outputs(const Model& model, const Request& request,
                          std::span<const Tensor> replayed, std::span<const Tensor> expected) {
  // A replay runs the same kernels, so only the order of atomic additions can differ.
  constexpr double tolerance = 2e-3;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (!(relative_error(replayed[i], expected[i]) <= tolerance)) {
      const std::string& name = model.outputs()[request.outputs[i].index].name;
      throw NotReplayable{fmt::format("a replay gave other values for {}", quote(name))};
    }
  }
}

std::unique_lock<std::mutex> exclude_captures() {
  static std::mutex mutex;
  return std::unique_lock(mutex);
}

}  // namespace shapelane::cuda
