#include "providers/cuda/staging.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "support/elements.hpp"

namespace shapelane::cuda {
namespace {

/// Kernels choose their vector width by alignment; this is what CUDA's own allocations have.
constexpr std::size_t alignment = 256;

std::size_t room_for(const Tensor* tensor) {
  return tensor == nullptr ? 0 : (tensor->bytes() + alignment - 1) / alignment * alignment;
}

bool on_host(const Request::Output& output) { return output.device == Device{}; }

}  // namespace

Staging::Staging(std::span<const Tensor* const> like, StagingMemory& shared, const Gpu& gpu) {
  for (const Tensor* tensor : like) {
    bytes_ += room_for(tensor);
  }
  if (!shared.device || shared.bytes < bytes_) {
    // Doubling keeps all the older blocks together smaller than the newest.
    const std::size_t bytes = std::bit_ceil(std::max<std::size_t>(bytes_, 1U << 16U));
    shared = {gpu.allocate(bytes), gpu.allocate_pinned(bytes), bytes};
  }
  memory_ = shared;
  const auto* place = static_cast<const std::byte*>(memory_.device.get());
  for (const Tensor* tensor : like) {
    tensors_.push_back(tensor == nullptr ? Tensor()
                                         : Tensor::borrow(tensor->type(), tensor->shape(), place,
                                                          Device::cuda(gpu.index())));
    place += room_for(tensor);
  }
}

void Staging::upload(std::span<const Tensor* const> inputs, const Streams& streams) const {
  const bool together = std::ranges::all_of(
      inputs, [](const Tensor* input) { return input == nullptr || input->device() == Device{}; });
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr || inputs[i]->size() == 0) {
      continue;
    }
    Tensor place = tensors_[i];
    const void* source = inputs[i]->data();
    if (inputs[i]->device() == Device{}) {
      source = std::memcpy(pinned(place), source, place.bytes());
    }
    if (!together) {
      streams.copy(place.data(), source, place.bytes());
    }
  }
  if (together) {
    streams.copy(memory_.device.get(), memory_.pinned.get(), bytes_);
  }
}

std::vector<Tensor> Staging::download(std::span<const Request::Output> outputs,
                                      const Streams& streams) const {
  const bool together = std::ranges::all_of(outputs, on_host);
  if (together) {
    streams.copy(memory_.pinned.get(), memory_.device.get(), bytes_);
  }
  std::vector<Tensor> results;
  results.reserve(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& place = tensors_[i];
    const bool host = on_host(outputs[i]);
    if (outputs[i].buffer != nullptr) {
      results.push_back(*outputs[i].buffer);
    } else {
      results.push_back(host ? uninitialized(place.type(), place.shape())
                             : streams.allocate(place.type(), place.shape()));
    }
    if (!together) {
      streams.copy(host ? pinned(place) : results[i].data(), place.data(), place.bytes());
    }
  }
  if (std::ranges::any_of(outputs, on_host)) {
    streams.synchronize();
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (on_host(outputs[i]) && results[i].size() > 0) {
      std::memcpy(results[i].data(), pinned(tensors_[i]), results[i].bytes());
    }
  }
  return results;
}

void Staging::spoil(const Streams& streams) const {
  driver().fill(memory_.device.get(), 0x55, bytes_, streams.work());
}

void* Staging::pinned(const Tensor& place) const {
  const auto offset = static_cast<const std::byte*>(place.data()) -
                      static_cast<const std::byte*>(memory_.device.get());
  return static_cast<std::byte*>(memory_.pinned.get()) + offset;
}

}  // namespace shapelane::cuda
