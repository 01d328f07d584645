#include "packing/batch_layout.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "packing/budget.hpp"
#include "setup/setup.hpp"

namespace shapelane {
namespace {

using NewShapes = ExecutorTraits::NewShapes;

/// These two apply where no profile bounds the batch size.
constexpr std::int64_t default_max_rows = 1024;
constexpr Range default_compiled_rows = {1, 8, 8};
/// The most elements in all the outputs of a batch, unless the user has set a budget.
constexpr double max_output_elements_on_host = 0x1p22;
/// A GPU runs a full batch faster if it is a multiple of this.
constexpr std::int64_t rows_per_tile = 16;

BucketSizes bucket_sizes_for(const ExecutorTraits& traits, std::size_t dimensions) {
  switch (traits.new_shapes) {
    case NewShapes::compiled:
      return compiled_sizes;
    case NewShapes::recorded:
      return {8, dimensions > 1 ? 2 : 4};
    case NewShapes::free:
      break;
  }
  return {2, 8};
}

void append(std::string& key, std::int64_t number) {
  key.append(reinterpret_cast<const char*>(&number), sizeof number);
}

bool within(const std::optional<Range>& range, std::int64_t size) {
  return !range || (range->min <= size && size <= range->max);
}

double volume(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), 1.0, [](double product, std::int64_t size) {
    return product * static_cast<double>(size);
  });
}

}  // namespace

BatchLayout::BatchLayout(const Setup& setup, const ExecutorTraits& traits)
    : traits_(traits),
      budget_(setup.options.batch_budget),
      analysis_(setup.analysis ? &*setup.analysis : nullptr),
      has_batch_(!setup.batched.empty()),
      pads_up_to_profiles_(pads_up_to_profiles(setup)),
      padded_dimensions_(
          has_batch_ || pads_to_buckets() || pads_up_to_profiles_ ? setup.padded.size() : 0),
      proves_merging_(setup.proves_merging()),
      proves_padding_(has_padding() && setup.proves_padding()) {
  for (const std::string& label : setup.padded) {
    bucket_sizes_.push_back(bucket_sizes_for(traits, padded_dimensions_).for_axis(setup, label));
    max_sizes_.push_back(proves_padding_ ? analysis_->largest_padded(label) : INT64_MAX);
  }
  for (const TensorInfo& info : setup.model.inputs()) {
    const auto given = setup.options.pad_values.find(info.name);
    inputs_.push_back({std::nullopt,
                       std::vector<std::optional<std::size_t>>(info.shape ? info.shape->size() : 0),
                       given == setup.options.pad_values.end() ? 0 : given->second});
  }
  for (Bounds bounds : setup.bounds_or_declared()) {
    ProfileLimits& limits = limits_.emplace_back();
    limits.sizes.resize(padded_dimensions_);
    for (std::size_t input = 0; input < inputs_.size(); ++input) {
      for (std::size_t i = 0; i < bounds.inputs[input].size(); ++i) {
        Bounds::Axis& axis = bounds.inputs[input][i];
        if (setup.batched.contains(axis.label)) {
          inputs_[input].batch_axis = i;
          limits.rows = axis.range ? std::exchange(axis.range, {}) : limits.rows;
        } else if (const auto padded = setup.padded.find(axis.label);
                   has_padding() && padded != setup.padded.end()) {
          const auto index = static_cast<std::size_t>(std::distance(setup.padded.begin(), padded));
          inputs_[input].padded_index[i] = index;
          limits.sizes[index] = std::exchange(axis.range, {});
        }
      }
    }
    limits.others = std::move(bounds);
  }
}

bool BatchLayout::is_padded(std::size_t input) const {
  return std::ranges::any_of(inputs_[input].padded_index,
                             [](const auto& index) { return index.has_value(); });
}

bool BatchLayout::is_below_profiles(const Job& job, const Sizes& sizes) const {
  return pads_up_to_profiles_ && std::ranges::none_of(limits_, [&](const ProfileLimits& limits) {
           return limits.allows(job, sizes);
         });
}

Job BatchLayout::make_job(Request request) const {
  Job job{std::move(request)};
  if ((has_batch_ || has_padding()) &&
      (is_on_host(job.request) || can_merge_on_device(job.request)) && measure(job)) {
    choose_bucket(job);
  }
  if (job.request.has_device_state) {
    // Nothing is padded on the device, so only steps of equal sizes share a batch. Their outputs
    // must also go to the same places.
    job.bucket = job.sizes;
    std::ranges::for_each(job.sizes, [&](std::int64_t size) { append(job.batch_key, size); });
    for (const Request::Output& output : job.request.outputs) {
      job.batch_key += output.device == Device{} ? 'h' : 'd';
    }
  }
  if (job.mode != Job::Mode::alone && (proves_merging_ || proves_padding_)) {
    apply_conditions(job);
  }
  return job;
}

Shape BatchLayout::shape_in_batch(const Job& job, std::size_t input, std::int64_t rows,
                                  const Sizes& sizes) const {
  Shape shape = job.request.inputs[input]->shape();
  const Input& axes = inputs_[input];
  for (std::size_t axis = 0; axis < axes.padded_index.size(); ++axis) {
    if (axes.padded_index[axis]) {
      shape[axis] = sizes[*axes.padded_index[axis]];
    }
  }
  if (axes.batch_axis) {
    shape[*axes.batch_axis] = rows;
  }
  return shape;
}

BatchCost BatchLayout::cost_of(const Job& job, const Sizes& sizes) const {
  BatchCost cost{.per_row = 1};
  DataType type{};
  for (std::size_t input = 0; input < inputs_.size(); ++input) {
    if (job.request.inputs[input] != nullptr && inputs_[input].batch_axis) {
      const double elements = std::min(volume(shape_in_batch(job, input, 1, sizes)), 0x1p48);
      if (type == DataType::undefined || elements > static_cast<double>(cost.per_row)) {
        cost.per_row = std::max<std::int64_t>(static_cast<std::int64_t>(elements), 1);
        type = job.request.inputs[input]->type();
      }
    }
  }
  const bool compiled = traits_.new_shapes == NewShapes::compiled;
  const std::int64_t budget =
      budget_.value_or(compiled ? std::int64_t{1} << 48 : default_budget(traits_.on_host, type));
  const std::int64_t largest = proves_merging_ ? analysis_->merging().largest : INT64_MAX;
  std::int64_t budgeted = std::max<std::int64_t>(std::min(budget / cost.per_row, largest), 1);
  if (traits_.on_host && !compiled && !budget_ && proves_merging_ && !job.symbol_sizes.empty()) {
    budgeted = std::min(budgeted, rows_within_output_budget(job));
  }
  if (traits_.new_shapes == NewShapes::recorded && !budget_ && budgeted > 2 * rows_per_tile) {
    budgeted -= budgeted % rows_per_tile;
  }
  for (const ProfileLimits& limits : limits_) {
    if (limits.allows(job, sizes)) {
      const std::vector<Range> allowed = allowed_rows(limits, budgeted);
      cost.allowed_rows.insert(cost.allowed_rows.end(), allowed.begin(), allowed.end());
    }
  }
  cost.max_rows = std::max(cost.round_down(budgeted), cost.round_up(1));
  cost.per_run = compiled ? cost.max_rows * cost.per_row / 2 : budget / (traits_.on_host ? 32 : 16);
  return cost;
}

std::vector<Sizes> BatchLayout::buckets_for(const Job& job, std::size_t limit) const {
  std::set<Sizes> all;
  for (const ProfileLimits& limits : limits_) {
    std::vector<Sizes> buckets(first_out_of_range(limits.others, job.request.inputs) ? 0 : 1);
    for (std::size_t i = 0; i < padded_dimensions_ && buckets.size() <= limit; ++i) {
      for (const Sizes& earlier : std::exchange(buckets, {})) {
        const Sizes known = buckets_in(limits, i);
        for (const std::int64_t size : known.empty() ? Sizes{job.bucket[i]} : known) {
          buckets.emplace_back(earlier).push_back(size);
        }
      }
    }
    all.insert(buckets.begin(), buckets.end());
  }
  return all.size() > limit ? std::vector<Sizes>() : std::vector(all.begin(), all.end());
}

Sizes BatchLayout::buckets_of(std::size_t dimension) const {
  std::set<std::int64_t> all;
  for (const ProfileLimits& limits : limits_) {
    std::ranges::copy(buckets_in(limits, dimension), std::inserter(all, all.end()));
  }
  return {all.begin(), all.end()};
}

/// Without a range, only the user's buckets are known.
Sizes BatchLayout::buckets_in(const ProfileLimits& limits, std::size_t dimension) const {
  const BucketSizes& rule = bucket_sizes_[dimension];
  Sizes sizes = limits.sizes[dimension] ? rule.covering(*limits.sizes[dimension])
                                        : Sizes(rule.user_sizes.begin(), rule.user_sizes.end());
  for (std::int64_t& size : sizes) {
    size = std::min(size, max_sizes_[dimension]);
  }
  return sizes;
}

bool BatchLayout::ProfileLimits::allows(const Job& job, const Sizes& padded) const {
  return std::ranges::equal(sizes, padded, within) &&
         !first_out_of_range(others, job.request.inputs);
}

/// True for a step whose device tensors can all be concatenated and split along the batch axis.
bool BatchLayout::can_merge_on_device(const Request& request) const {
  for (std::size_t input = 0; input < inputs_.size(); ++input) {
    const Tensor* const tensor = request.inputs[input];
    if (is_on_device(tensor) && !inputs_[input].batch_axis) {
      return false;
    }
  }
  const auto has_device_buffer = [](const Request::Output& output) {
    return output.buffer != nullptr && output.device != Device{};
  };
  return request.has_device_state && has_batch_ &&
         std::ranges::none_of(request.outputs, has_device_buffer);
}

/// Fills in the job's batch key, rows and sizes. Returns false if the job has no rows, or if its
/// inputs disagree on a size.
bool BatchLayout::measure(Job& job) const {
  constexpr std::int64_t unset = -1;
  const auto agree = [](std::int64_t& known, std::int64_t size) {
    return (known = known == unset ? size : known) == size;
  };
  std::int64_t rows = unset;
  job.sizes.assign(padded_dimensions_, unset);
  for (std::size_t input = 0; input < inputs_.size(); ++input) {
    const Tensor* const tensor = job.request.inputs[input];
    const Input& axes = inputs_[input];
    job.batch_key += static_cast<char>(tensor == nullptr ? 0 : tensor->shape().size() + 1);
    for (std::size_t axis = 0; tensor != nullptr && axis < tensor->shape().size(); ++axis) {
      const std::int64_t size = tensor->shape()[axis];
      const bool padded = axis < axes.padded_index.size() && axes.padded_index[axis];
      if (axis == axes.batch_axis ? !agree(rows, size)
                                  : padded && !agree(job.sizes[*axes.padded_index[axis]], size)) {
        return false;
      }
      if (!axes.batch_axis || (axis != axes.batch_axis && !padded)) {
        append(job.batch_key, size);
      }
    }
    if (has_batch_ && tensor != nullptr && !axes.batch_axis && tensor->size() > 0) {
      job.batch_key.append(static_cast<const char*>(tensor->data()), tensor->bytes());
    }
  }
  for (const Request::Output& output : job.request.outputs) {
    append(job.batch_key, static_cast<std::int64_t>(output.index));
  }
  job.batch_key += job.request.performance_mode;
  job.rows = has_batch_ ? rows : 1;
  return job.rows > 0 && std::ranges::count(job.sizes, unset) == 0;
}

/// A request that the proofs do not cover runs alone.
void BatchLayout::apply_conditions(Job& job) const {
  const analysis::Analysis& analysis = *analysis_;
  const auto is_covered = [&](const Request::Output& output) {
    return analysis.covers_output(output.index);
  };
  std::optional<Sizes> sizes = analysis.sizes_of(job.request.inputs);
  if (!sizes || !std::ranges::all_of(job.request.outputs, is_covered)) {
    job.mode = Job::Mode::alone;
    return;
  }
  job.symbol_sizes = std::move(*sizes);
  if (proves_padding_ && !job.request.has_device_state && !analysis.may_pad(job.request.inputs)) {
    // A job that must be split is still split, but its rows are not padded.
    job.bucket = job.sizes;
    job.mode = job.mode == Job::Mode::split ? job.mode : Job::Mode::alone;
  }
}

void BatchLayout::choose_bucket(Job& job) const {
  for (const ProfileLimits& limits : limits_) {
    Sizes sizes = job.sizes;
    for (std::size_t i = 0; i < padded_dimensions_ && pads_up_to_profiles_; ++i) {
      sizes[i] = std::max(sizes[i], limits.sizes[i].value_or(Range()).min);
    }
    if (!limits.allows(job, sizes) || (limits.rows && job.rows < limits.rows->min)) {
      continue;
    }
    const Job::Mode mode = within(limits.rows, job.rows) ? Job::Mode::batched : Job::Mode::split;
    Sizes bucket(padded_dimensions_);
    for (std::size_t i = 0; i < padded_dimensions_; ++i) {
      bucket[i] = std::min(bucket_sizes_[i].round_up(sizes[i], limits.sizes[i]),
                           std::max(max_sizes_[i], sizes[i]));
    }
    if (mode == job.mode ? volume(bucket) < volume(job.bucket) : job.mode != Job::Mode::batched) {
      job.mode = mode;
      job.bucket = std::move(bucket);
    }
  }
}

/// The budget counts only inputs, so small requests with large outputs need a limit of their own.
std::int64_t BatchLayout::rows_within_output_budget(const Job& job) const {
  double elements = 1;
  for (const Request::Output& output : job.request.outputs) {
    elements += volume(analysis_->output_shape(output.index, job.symbol_sizes));
  }
  const double rows = max_output_elements_on_host * static_cast<double>(job.rows) / elements;
  return static_cast<std::int64_t>(std::clamp(rows, 1.0, 0x1p48));
}

std::vector<Range> BatchLayout::allowed_rows(const ProfileLimits& limits,
                                             std::int64_t budgeted) const {
  const Range range = limits.rows.value_or(Range{1, 1, default_max_rows});
  if (!has_batch_ || !pads_to_buckets()) {
    return {has_batch_ ? range : Range{1, 1, 1}};
  }
  std::vector<std::int64_t> sizes;
  if (traits_.new_shapes == NewShapes::compiled) {
    sizes = compiled_rows(limits.rows.value_or(default_compiled_rows));
  } else {
    const std::int64_t full = std::clamp(budgeted, range.min, range.max);
    for (std::int64_t rows = 1; rows < full && rows < INT64_MAX / 2; rows *= 2) {
      sizes.push_back(std::max(rows, range.min));
    }
    sizes.push_back(full);
  }
  std::vector<Range> allowed;
  allowed.reserve(sizes.size());
  for (const std::int64_t rows : sizes) {
    allowed.push_back({rows, rows, rows});
  }
  return allowed;
}

}  // namespace shapelane
