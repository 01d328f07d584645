#include "providers/cuda/staging.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#include "providers/executor.hpp"
#include "tensor/elements.hpp"

namespace shapelane::cuda {
namespace {

/// Copying this many unwanted bytes is faster than starting another copy.
constexpr std::size_t max_copied_gap_bytes = std::size_t{32} << 10U;

/// One copy from a block of device memory to a block of pinned memory.
struct Transfer {
  std::size_t device_end() const { return device_offset + bytes; }
  std::size_t host_end() const { return host_offset + bytes; }

  std::size_t device_offset;
  std::size_t host_offset;
  std::size_t bytes;
};

std::size_t align(std::size_t bytes) { return (bytes + alignment - 1) / alignment * alignment; }

std::size_t aligned_size(const Tensor* tensor) {
  return tensor == nullptr ? 0 : align(tensor->bytes());
}

bool on_host(const Request::Output& output) { return output.device == Device{}; }

}  // namespace

StagingBuffers::StagingBuffers(std::span<const Tensor* const> like, StagingMemory& shared,
                               const Gpu& gpu) {
  for (const Tensor* tensor : like) {
    bytes_ += aligned_size(tensor);
  }
  if (!shared.block || shared.bytes < bytes_) {
    // Sizes are powers of two, so all the older blocks together are smaller than the newest block.
    const std::size_t bytes = std::bit_ceil(std::max<std::size_t>(bytes_, 1U << 16U));
    shared = {gpu.allocate(bytes), bytes};
  }
  memory_ = shared;
  const auto* address = static_cast<const std::byte*>(memory_.block.get());
  for (const Tensor* tensor : like) {
    tensors_.push_back(tensor == nullptr ? Tensor()
                                         : Tensor::borrow(tensor->type(), tensor->shape(), address,
                                                          Device::cuda(gpu.index())));
    address += aligned_size(tensor);
  }
}

void StagingBuffers::upload(std::span<const Tensor* const> inputs, const Streams& streams,
                            const PinnedPool& pinned, StagingMemory& gathered) const {
  const auto is_direct = [&](const Tensor* input) {
    return input != nullptr &&
           (input->device() != Device{} ||
            (input->bytes() >= min_direct_copy_bytes && pinned.contains(input->data())));
  };
  const bool one_copy = std::ranges::none_of(inputs, is_direct);
  if (gathered.bytes < bytes_ && !std::ranges::all_of(inputs, is_direct)) {
    streams.synchronize();
    gathered = {streams.gpu().allocate_pinned(std::bit_ceil(bytes_)), std::bit_ceil(bytes_)};
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr || inputs[i]->size() == 0) {
      continue;
    }
    Tensor buffer = tensors_[i];
    const void* source = inputs[i]->data();
    if (one_copy || !is_direct(inputs[i])) {
      source = std::memcpy(host_address(buffer, gathered.block), source, buffer.bytes());
    }
    if (!one_copy) {
      streams.copy(buffer.data(), source, buffer.bytes());
    }
  }
  if (one_copy) {
    streams.copy(memory_.block.get(), gathered.block.get(), bytes_);
  }
}

std::vector<Tensor> StagingBuffers::download(const Request& request, const Streams& streams,
                                             const PinnedPool& pinned) const {
  const std::vector<Request::Output>& outputs = request.outputs;
  const bool one_copy = std::ranges::all_of(outputs, on_host);
  const Handle block = std::ranges::any_of(outputs, on_host) ? pinned.acquire(bytes_) : nullptr;
  // A large output is returned as a view of the pinned block, because copying it again on the host
  // would take longer than the copy from the GPU.
  const bool as_views =
      request.packed || (bytes_ >= min_zero_copy_bytes && pinned.allows_output_views());
  if (one_copy) {
    streams.copy(block.get(), memory_.block.get(), bytes_);
  }
  std::vector<Tensor> results;
  results.reserve(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& buffer = tensors_[i];
    const bool host = on_host(outputs[i]);
    results.push_back(outputs[i].buffer != nullptr ? *outputs[i].buffer
                      : !host                      ? streams.allocate(buffer.type(), buffer.shape())
                      : as_views                   ? Tensor::borrow(buffer.type(), buffer.shape(),
                                                                    host_address(buffer, block), {}, block)
                                                   : uninitialized(buffer.type(), buffer.shape()));
    if (!one_copy) {
      streams.copy(host ? host_address(buffer, block) : results[i].data(), buffer.data(),
                   buffer.bytes());
    }
  }
  if (block) {
    streams.synchronize();
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (on_host(outputs[i]) && results[i].size() > 0 &&
        results[i].data() != host_address(tensors_[i], block)) {
      std::memcpy(results[i].data(), host_address(tensors_[i], block), results[i].bytes());
    }
  }
  return results;
}

std::vector<Tensor> StagingBuffers::download_parts(std::vector<Part> parts, const Streams& streams,
                                                   const PinnedPool& pinned) const {
  std::vector<std::size_t> by_address(parts.size());
  std::iota(by_address.begin(), by_address.end(), 0);
  std::ranges::sort(by_address, {}, [&](std::size_t part) { return parts[part].buffer; });
  std::vector<Transfer> transfers;
  std::vector<std::size_t> host_offsets(parts.size());
  for (const std::size_t part : by_address) {
    const Tensor& buffer = tensors_[parts[part].buffer];
    const std::size_t start = offset_of(buffer);
    if (transfers.empty() || start - transfers.back().device_end() > max_copied_gap_bytes) {
      transfers.push_back({start, transfers.empty() ? 0 : align(transfers.back().host_end()), 0});
    }
    Transfer& transfer = transfers.back();
    const std::size_t before = start - transfer.device_offset;
    host_offsets[part] = transfer.host_offset + before;
    transfer.bytes = before + byte_count(buffer.type(), element_count(parts[part].shape));
  }

  const Handle block = pinned.acquire(transfers.empty() ? 0 : transfers.back().host_end());
  auto* const host = static_cast<std::byte*>(block.get());
  const auto* const device = static_cast<const std::byte*>(memory_.block.get());
  for (const Transfer& transfer : transfers) {
    streams.copy(host + transfer.host_offset, device + transfer.device_offset, transfer.bytes);
  }
  std::vector<Tensor> results;
  results.reserve(parts.size());
  for (std::size_t i = 0; i < parts.size(); ++i) {
    results.push_back(Tensor::borrow(tensors_[parts[i].buffer].type(), std::move(parts[i].shape),
                                     host + host_offsets[i], {}, block));
  }
  streams.synchronize();
  return results;
}

void StagingBuffers::poison(const Streams& streams) const {
  driver().fill(memory_.block.get(), 0x55, bytes_, streams.work());
}

std::size_t StagingBuffers::offset_of(const Tensor& buffer) const {
  return static_cast<std::size_t>(static_cast<const std::byte*>(buffer.data()) -
                                  static_cast<const std::byte*>(memory_.block.get()));
}

void* StagingBuffers::host_address(const Tensor& buffer, const Handle& block) const {
  return static_cast<std::byte*>(block.get()) + offset_of(buffer);
}

}  // namespace shapelane::cuda
