#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <shapelane/tensor.hpp>

#include "graph/passes/pack_steps.hpp"
#include "runtime/cuda_gpu.hpp"

namespace shapelane::generation {

/// The KV caches of all streams, in one allocation on a GPU that is handed out page by page.
class PagedCache {
 public:
  using Pages = std::vector<std::int32_t>;

  static std::int64_t pages_for(std::int64_t tokens);

  /// `width` is the number of float16 values that one token needs.
  PagedCache(int gpu, std::int64_t pages, std::int64_t width);

  /// The input `cache` of the fused operators.
  const Tensor& tensor() const { return tensor_; }
  std::int64_t capacity() const { return pages_for(tensor_.shape()[0]); }

  /// Adds pages until `pages` can hold this many tokens. Returns false if too few are free.
  bool grow(Pages& pages, std::int64_t tokens);
  void free(const Pages& pages) { free_.insert(free_.end(), pages.begin(), pages.end()); }

  /// Copies an encoder's keys and values from `state` into `pages`. Returns false, and copies
  /// nothing, if they are too large for float16.
  bool write_sources(std::span<const passes::PackedSteps::Source> sources, const Tensors& state,
                     const Pages& pages);

 private:
  cuda::Gpu gpu_;
  cuda::Handle stream_;
  Tensor tensor_;
  Pages free_;
};

}  // namespace shapelane::generation
