#include "providers/cuda/slicer.hpp"

#include "tensor/elements.hpp"

namespace shapelane::cuda {
namespace {

/// A slice along `axis` is one contiguous block for each index of the axes before `axis`. This
/// calls `copy` with each block's offset in `part`, its offset in `batch`, and its length. `start`
/// is where the first block lies in `batch`, and is advanced to the next part's start.
template <class Copy>
void for_each_block(const Tensor& part, const Tensor& batch, std::size_t axis, std::size_t& start,
                    const Copy& copy) {
  if (part.size() == 0) {
    return;
  }
  const auto sizes = part.shape().begin();
  const std::size_t blocks = element_count({sizes, sizes + static_cast<std::ptrdiff_t>(axis)});
  const std::size_t length = part.bytes() / blocks;
  for (std::size_t block = 0; block < blocks; ++block) {
    copy(block * length, block * (batch.bytes() / blocks) + start, length);
  }
  start += length;
}

std::byte* address_in(Tensor& tensor, std::size_t offset) {
  return static_cast<std::byte*>(tensor.data()) + offset;
}

const std::byte* address_in(const Tensor& tensor, std::size_t offset) {
  return static_cast<const std::byte*>(tensor.data()) + offset;
}

}  // namespace

template <class Enqueue>
void Slicer::run_and_wait(const Enqueue& enqueue) const {
  const Gpu::Current current(streams_.gpu());
  try {
    streams_.wait_for_caller();
    enqueue();
  } catch (...) {
    // The tensors are about to be freed, and a copy may still be queued.
    driver().synchronize.unchecked(streams_.work());
    throw;
  }
  streams_.synchronize();
}

Tensor Slicer::concatenate(std::span<const Tensor* const> parts, std::size_t axis,
                           const Shape& shape) const {
  std::int64_t rows = 0;
  for (const Tensor* part : parts) {
    rows += part->shape()[axis];
  }
  Tensor batch;
  run_and_wait([&] {
    batch = streams_.allocate(parts.front()->type(), shape);
    if (rows < shape[axis]) {
      driver().fill(batch.data(), 0, batch.bytes(), streams_.work());
    }
    std::size_t start = 0;
    for (const Tensor* part : parts) {
      for_each_block(*part, batch, axis, start,
                     [&](std::size_t from, std::size_t to, std::size_t length) {
                       streams_.copy(address_in(batch, to), address_in(*part, from), length);
                     });
    }
  });
  return batch;
}

std::vector<Tensor> Slicer::split(const Tensor& batch, std::size_t axis,
                                  std::span<const std::int64_t> rows) const {
  std::vector<Tensor> parts;
  parts.reserve(rows.size());
  run_and_wait([&] {
    Shape shape = batch.shape();
    std::size_t start = 0;
    for (const std::int64_t count : rows) {
      shape[axis] = count;
      Tensor& part = parts.emplace_back(streams_.allocate(batch.type(), shape));
      for_each_block(part, batch, axis, start,
                     [&](std::size_t to, std::size_t from, std::size_t length) {
                       streams_.copy(address_in(part, to), address_in(batch, from), length);
                     });
    }
  });
  return parts;
}

Tensor Slicer::download(const Tensor& tensor) const {
  Tensor on_host = uninitialized(tensor.type(), tensor.shape());
  copy(on_host.data(), tensor.data(), tensor.bytes());
  return on_host;
}

Tensor Slicer::allocate(DataType type, const Shape& shape) const {
  Tensor tensor;
  run_and_wait([&] { tensor = streams_.allocate(type, shape); });
  return tensor;
}

void Slicer::copy(void* to, const void* from, std::size_t bytes) const {
  run_and_wait([&] { streams_.copy(to, from, bytes); });
}

}  // namespace shapelane::cuda
