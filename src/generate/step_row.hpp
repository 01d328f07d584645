#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "generate/paged_cache.hpp"
#include "generate/sequence.hpp"
#include "model/request.hpp"

namespace shapelane::generation {

/// Where one sequence's keys and values are in the paged KV cache. The `source_` fields describe
/// the encoder's tokens, which cross-attention reads.
struct PagedStream {
  std::int64_t cached{};  ///< How many of its tokens are in the cache.
  PagedCache::Pages pages{};
  std::int64_t source_tokens{};
  PagedCache::Pages source_pages{};
};

/// The reusable input tensors for one run of a decoder with a paged KV cache. A *row* is a fixed
/// number of tokens from several sequences, laid end to end. Each of those sequences has a *slot*,
/// which holds its page table and its sampling settings. *Source* pages hold the keys and values
/// for cross-attention. Call `fill`, and then run `request()`.
class StepRow {
 public:
  struct Sizes {
    std::int64_t tokens;
    std::int64_t slots;
    std::int64_t pages;  ///< The most pages that one sequence can have.
    std::int64_t source_pages;
    std::int64_t vocabulary;
  };

  /// The next `count` tokens of one sequence, starting at the first token that is not yet cached.
  struct Part {
    Sequence* sequence;
    PagedStream* stream;
    std::int64_t count;
  };

  /// The row starts empty. `cache` is the paged KV cache's tensor, and `outputs` is the number of
  /// the graph's outputs.
  StepRow(const Sizes& sizes, const Tensor& cache, std::size_t outputs);
  StepRow(const StepRow&) = delete;
  StepRow& operator=(const StepRow&) = delete;

  const Sizes& sizes() const { return sizes_; }
  const Request& request() const { return request_; }

  /// Replaces the row's contents, and gives each part a slot, in order. The parts must fit
  /// `sizes()`, and must already have the pages for their tokens. It does not advance
  /// `PagedStream::cached`.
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
