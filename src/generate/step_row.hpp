#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "generate/paged_cache.hpp"
#include "generate/sequence.hpp"
#include "model/request.hpp"

namespace shapelane::generation {

/// A stream whose KV cache is in a `PagedCache`.
struct PagedStream {
  std::int64_t cached{};  ///< How many of its tokens are in the cache.
  PagedCache::Pages pages{};
  std::int64_t source_tokens{};
  PagedCache::Pages source_pages{};
};

/// The input tensors for one run of a decoder with a paged KV cache. A *row* is a fixed number of
/// tokens from several streams, laid end to end. Each of those streams has a *slot*, which holds
/// its page table and its sampling settings. *Source* pages hold the keys and values for
/// cross-attention.
class StepRow {
 public:
  struct Sizes {
    std::int64_t tokens;
    std::int64_t slots;
    std::int64_t pages;  ///< The most that one stream has.
    std::int64_t source_pages;
    std::int64_t vocabulary;
  };

  /// The next `count` tokens of one stream.
  struct Part {
    Sequence* sequence;
    PagedStream* stream;
    std::int64_t count;
  };

  /// The row starts empty. `outputs` is the number of the graph's outputs.
  StepRow(const Sizes& sizes, const Tensor& cache, std::size_t outputs);
  StepRow(const StepRow&) = delete;
  StepRow& operator=(const StepRow&) = delete;

  const Sizes& sizes() const { return sizes_; }
  const Request& request() const { return request_; }

  /// Gives each part a slot, in their order. Their streams must have the pages for their tokens.
  void fill(std::span<const Part> parts);

 private:
  template <class Element>
  std::span<Element> row_of(passes::StepInput input, std::int64_t row);
  void fill_slot(std::int64_t slot, const Part& part);
  void fill_token(std::int64_t token, std::int64_t slot, const Part& part, std::int64_t position);

  Sizes sizes_;
  std::vector<Tensor> inputs_;
  Request request_;
};

}  // namespace shapelane::generation
