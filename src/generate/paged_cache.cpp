#include "generate/paged_cache.hpp"

#include <algorithm>
#include <numeric>

#include <shapelane/error.hpp>

#include "graph/fused_operators.hpp"
#include "tensor/elements.hpp"
#include "tensor/numeric.hpp"

namespace shapelane::generation {

std::int64_t PagedCache::pages_for(std::int64_t tokens) {
  return (tokens + fused::page_entries - 1) / fused::page_entries;
}

PagedCache::PagedCache(int gpu, std::int64_t pages, std::int64_t width)
    : gpu_(gpu), free_(static_cast<std::size_t>(pages)) {
  const cuda::Gpu::Current current(gpu_);
  const Shape shape = {pages * fused::page_entries, width};
  const std::size_t bytes = byte_count(DataType::float16, element_count(shape));
  const cuda::Handle memory = gpu_.allocate(bytes);
  tensor_ = Tensor::borrow(DataType::float16, shape, memory.get(), Device::cuda(gpu), memory);
  stream_ = gpu_.create_stream();
  cuda::driver().fill(memory.get(), 0, bytes, stream_.get());
  cuda::driver().synchronize(stream_.get());
  std::iota(free_.rbegin(), free_.rend(), 0);
}

bool PagedCache::grow(Pages& pages, std::int64_t tokens) {
  while (std::ssize(pages) < pages_for(tokens) && !free_.empty()) {
    pages.push_back(free_.back());
    free_.pop_back();
  }
  return std::ssize(pages) >= pages_for(tokens);
}

bool PagedCache::write_sources(std::span<const passes::PackedSteps::Source> sources,
                               const Tensors& state, const Pages& pages) {
  const std::int64_t width = tensor_.shape()[1];
  const std::int64_t page_size = width * fused::page_entries;
  std::vector<std::uint16_t> entries(pages.size() * static_cast<std::size_t>(page_size));
  for (const auto& [input, column] : sources) {
    Tensor halves;
    try {
      halves = convert(state.at(input), DataType::float16);
    } catch (const Error&) {
      return false;
    }
    const std::int64_t tokens = halves.shape().at(2);
    const std::int64_t size = halves.shape().at(3);
    for (std::int64_t row = 0; row < halves.shape()[1] * tokens; ++row) {
      std::copy_n(static_cast<const std::uint16_t*>(halves.data()) + row * size, size,
                  entries.begin() + row % tokens * width + column + row / tokens * size);
    }
  }
  const cuda::Gpu::Current current(gpu_);
  for (const std::uint16_t* from = entries.data(); const std::int32_t page : pages) {
    cuda::driver().copy(static_cast<std::uint16_t*>(tensor_.data()) + page * page_size, from,
                        static_cast<std::size_t>(page_size) * sizeof *from, stream_.get());
    from += page_size;
  }
  cuda::driver().synchronize(stream_.get());
  return true;
}

}  // namespace shapelane::generation
