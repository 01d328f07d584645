#include "packing/batch.hpp"

#include <algorithm>

#include "packing/slices.hpp"
#include "providers/device_slicer.hpp"

namespace shapelane {

Batch::Batch(const BatchLayout& layout, std::span<Job* const> jobs, std::int64_t rows, Sizes sizes,
             const Options& options)
    : jobs_(jobs), rows_(rows), sizes_(std::move(sizes)), request_(to_host(jobs.front()->request)) {
  first_rows_.reserve(jobs.size() + 1);
  first_rows_.push_back(0);
  for (const Job* job : jobs) {
    first_rows_.push_back(first_rows_.back() + job->rows);
    pads_ = pads_ || job->sizes != sizes_;
  }
  for (std::size_t i = 0; request_.has_device_state && i < request_.outputs.size(); ++i) {
    request_.outputs[i].device = jobs.front()->request.outputs[i].device;
  }
  request_.packed = true;
  request_.load = {.requests = jobs.size()};
  inputs_.resize(request_.inputs.size());
  for (std::size_t input = 0; input < inputs_.size(); ++input) {
    if (request_.inputs[input] != nullptr) {
      inputs_[input] = pack(layout, input, options);
      request_.inputs[input] = &inputs_[input];
    }
  }
}

Tensor Batch::pack(const BatchLayout& layout, std::size_t input, const Options& options) {
  const Job& first = *jobs_.front();
  const Tensor& own = *first.request.inputs[input];
  const std::optional<std::size_t> axis = layout.batch_axis(input);
  Shape shape = layout.shape_in_batch(first, input, rows_, sizes_);
  if (shape == own.shape()) {
    request_.load.elements += own.size();
    return own;
  }
  if (request_.has_device_state) {
    std::vector<const Tensor*> parts(jobs_.size());
    std::ranges::transform(jobs_, parts.begin(),
                           [&](const Job* job) { return job->request.inputs[input]; });
    if (std::ranges::any_of(parts, [](const Tensor* part) { return part->device() != Device{}; })) {
      request_.load.elements += element_count(shape);
      return options.allocator->slicer()->concatenate(parts, axis.value(), shape);
    }
  }
  Tensor packed = options.allocator != nullptr
                      ? options.allocator->allocate(own.type(), std::move(shape))
                      : uninitialized(own.type(), std::move(shape));
  if (pads_) {
    fill(packed, options.pad_values.empty() ? layout.pad_value(input) : options.pad_values[input]);
  }
  std::size_t given = 0;
  for (std::size_t job = 0; job < (axis ? jobs_.size() : 1); ++job) {
    const Tensor& part = *jobs_[job]->request.inputs[input];
    write_slice(part, packed, {axis.value_or(0), first_rows_[job]});
    given += part.size();
  }
  if (axis && first_rows_.back() < rows_) {
    const Tensor filler = read_slice(own, {}, layout.shape_in_batch(first, input, 1, first.sizes));
    for (std::int64_t row = first_rows_.back(); row < rows_; ++row) {
      write_slice(filler, packed, {*axis, row});
    }
  }
  request_.load.elements += packed.size();
  request_.load.padding += packed.size() - given;
  return packed;
}

RowJob::RowJob(const BatchLayout& layout, const Job& whole, std::int64_t row,
               const Sizes& max_sizes)
    : inputs_(whole.request.inputs.size()),
      job_{to_host(whole.request), Job::Mode::batched, {}, 1, whole.sizes, whole.bucket} {
  std::ranges::transform(whole.sizes, max_sizes, job_.sizes.begin(), std::ranges::min);
  for (std::size_t input = 0; input < inputs_.size(); ++input) {
    if (const Tensor* const tensor = whole.request.inputs[input]) {
      const std::optional<std::size_t> axis = layout.batch_axis(input);
      inputs_[input] = read_slice(*tensor, axis ? BatchSlice{*axis, row} : BatchSlice{},
                                  layout.shape_in_batch(whole, input, 1, job_.sizes));
      job_.request.inputs[input] = &inputs_[input];
    }
  }
}

}  // namespace shapelane
