#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <shapelane/tensor.hpp>

#include "graph/passes/pack_steps.hpp"
#include "runtime/cuda_gpu.hpp"

namespace shapelane::generation {

/// A paged KV cache: one float16 allocation on a GPU, shared by all sequences and handed out in
/// pages of `fused::page_entries` tokens. The caller keeps each sequence's page table.
class PagedCache {
 public:
  /// A page table: the indices of one sequence's pages, in token order.
  using Pages = std::vector<std::int32_t>;

  static std::int64_t pages_for(std::int64_t tokens);

  /// `gpu` is a CUDA device index. `width` is the number of float16 values that one token needs for
  /// its keys and values in all layers.
  PagedCache(int gpu, std::int64_t pages, std::int64_t width);

  /// The whole cache, as [tokens, width], to pass as the decoder graph's input `cache`.
  const Tensor& tensor() const { return tensor_; }
  /// The total number of pages, free or not.
  std::int64_t capacity() const { return pages_for(tensor_.shape()[0]); }

  /// Adds pages until `pages` can hold this many tokens. Returns false if too few are free, in
  /// which case `pages` keeps those that were added.
  bool grow(Pages& pages, std::int64_t tokens);
  void free(const Pages& pages) { free_.insert(free_.end(), pages.begin(), pages.end()); }

  /// Copies the cross-attention keys and values of one sequence into `pages`, which must be able to
  /// hold them. Each of `sources` names a tensor in `state` and its first column in the cache.
  /// Returns false, and copies nothing, if a value is too large for float16.
  bool write_sources(std::span<const passes::PackedSteps::Source> sources, const Tensors& state,
                     const Pages& pages);

 private:
  cuda::Gpu gpu_;
  cuda::Handle stream_;
  Tensor tensor_;
  Pages free_;
};

}  // namespace shapelane::generation
