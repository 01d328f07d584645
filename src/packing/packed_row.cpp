#include "packing/packed_row.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "packing/slices.hpp"
#include "providers/device_slicer.hpp"
#include "tensor/numeric.hpp"

namespace shapelane {
namespace {

/// A smaller answer is copied, which costs little, so that it does not keep a whole row alive.
constexpr std::size_t min_view_bytes = std::size_t{8} << 10U;

/// A tensor that is seen as `count` items of equal size.
class Items {
 public:
  Items(const Tensor& tensor, std::int64_t count)
      : first_(static_cast<char*>(const_cast<void*>(tensor.data()))),
        item_bytes_(tensor.bytes() / static_cast<std::size_t>(count)) {}

  char* at(std::int64_t item) const { return first_ + bytes_of(item); }
  std::size_t bytes_of(std::int64_t items) const {
    return static_cast<std::size_t>(items) * item_bytes_;
  }

 private:
  char* first_;
  std::size_t item_bytes_;
};

/// The shape of a job's part of a row's output.
Shape shape_for(const Job& job, const Tensor& output, bool by_token) {
  Shape shape = output.shape();
  shape[0] = job.rows;
  if (by_token) {
    shape[1] = job.length;
  }
  return shape;
}

bool is_all_finite(const Tensor& probe) {
  const auto is_finite = [](auto x) { return std::isfinite(x); };
  return probe.type() == DataType::float32
             ? std::ranges::all_of(probe.values<float>(), is_finite)
             : std::ranges::all_of(to_doubles(probe, 0, probe.size()), is_finite);
}

}  // namespace

PackedRow::PackedRow(const PackedModel& packed, RowSize size, Executor& executor,
                     std::span<const Sequence> sequences)
    : layout_(packed.layout), size_(size), executor_(executor), sequences_(sequences) {
  const Request& first = sequences.front().job->request;
  request_ = {.performance_mode = first.performance_mode,
              .load = {.requests = 0, .elements = static_cast<std::size_t>(size.tokens)},
              .packed = true,
              .saturated = first.saturated,
              .cancellation = first.cancellation};
  starts_.reserve(sequences.size() + 1);
  starts_.push_back(0);
  for (const Sequence& sequence : sequences) {
    starts_.push_back(starts_.back() + static_cast<std::int32_t>(sequence.length()));
    request_.load.requests += sequence.row == 0 ? 1 : 0;
  }
  request_.load.sequences = sequences.size();
  request_.load.padding = static_cast<std::size_t>(size.tokens - starts_.back());

  const std::vector<TensorInfo>& declared = packed.model.inputs();
  inputs_.reserve(declared.size());
  request_.inputs.reserve(declared.size());
  const auto add_input = [&](std::int64_t open_size) -> Tensor& {
    const TensorInfo& info = declared[inputs_.size()];
    inputs_.push_back(executor.allocate(info.type, shape_with(info, open_size)));
    request_.inputs.push_back(&inputs_.back());
    return inputs_.back();
  };
  for (const std::size_t input : layout_.inputs) {
    fill_tokens(input, add_input(size.tokens));
  }
  for (const passes::RowIndex which : layout_.indices) {
    is_by_slot(which) ? fill_slot_indices(which, add_input(size.slots).values<std::int32_t>())
                      : fill_token_indices(which, add_input(size.tokens).values<std::int32_t>());
  }
  for (const Request::Output& wanted : first.outputs) {
    const auto found =
        std::ranges::find(layout_.outputs, wanted.index, &passes::RowLayout::Output::index);
    request_.outputs.push_back(
        {static_cast<std::size_t>(found - layout_.outputs.begin()), wanted.device, {}});
  }
  for (std::size_t probe = layout_.outputs.size(); probe < packed.model.outputs().size(); ++probe) {
    request_.outputs.push_back({probe, {}, {}});
  }
}

bool PackedRow::is_tainted(std::span<const Tensor> outputs) const {
  return !std::ranges::all_of(outputs.subspan(sequences_.front().job->request.outputs.size()),
                              is_all_finite);
}

void PackedRow::unpack(std::span<const Tensor> outputs) const {
  const bool allows_views = executor_.allows_output_views();
  for (std::size_t i = 0; i < sequences_.front().job->request.outputs.size(); ++i) {
    outputs[i].device() == Device{} ? unpack_on_host(i, outputs[i], allows_views)
                                    : unpack_on_device(i, outputs[i]);
  }
}

void PackedRow::unpack_on_host(std::size_t position, const Tensor& output,
                               bool allows_views) const {
  const bool by_token = is_by_token(position);
  // An executor may leave out the unused tokens and slots.
  const Items source(output, output.shape()[by_token ? 1 : 0]);
  const std::shared_ptr<const Tensor> owner =
      allows_views && (request_.load.requests > 1 || output.bytes() >= min_zero_copy_bytes)
          ? std::make_shared<Tensor>(output)
          : nullptr;
  for (std::size_t slot = 0; slot < sequences_.size(); ++slot) {
    const Sequence& sequence = sequences_[slot];
    Job& job = *sequence.job;
    const char* const data = source.at(by_token ? starts_[slot] : static_cast<std::int64_t>(slot));
    const std::size_t bytes = source.bytes_of(by_token ? job.length : 1);
    if (position == job.outputs.size()) {
      Shape shape = shape_for(job, output, by_token);
      const auto rows = static_cast<std::size_t>(job.rows);
      // A job's sequences in one row are adjacent and in order.
      if (owner && rows * bytes >= min_view_bytes && slot + rows <= sequences_.size() &&
          sequences_[slot + rows - 1].job == &job) {
        job.outputs.push_back(Tensor::borrow(output.type(), std::move(shape), data, {}, owner));
        slot += rows - 1;
        continue;
      }
      job.outputs.push_back(uninitialized(output.type(), std::move(shape)));
    }
    std::copy_n(data, bytes,
                static_cast<char*>(job.outputs[position].data()) +
                    static_cast<std::size_t>(sequence.row) * bytes);
  }
}

/// The row is ragged, so each job's sequences in it are consecutive, and `output` holds no more
/// than the sequences.
void PackedRow::unpack_on_device(std::size_t position, const Tensor& output) const {
  const DeviceSlicer& slicer = *executor_.slicer();
  const bool by_token = is_by_token(position);
  std::vector<Sequence> firsts;
  std::vector<std::int64_t> sizes;
  for (const Sequence& sequence : sequences_) {
    if (firsts.empty() || firsts.back().job != sequence.job) {
      firsts.push_back(sequence);
      sizes.push_back(0);
    }
    sizes.back() += by_token ? sequence.length() : 1;
  }
  const std::vector<Tensor> parts =
      sizes.size() == 1 ? std::vector{output} : slicer.split(output, by_token ? 1 : 0, sizes);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    Job& job = *firsts[i].job;
    job.outputs.resize(std::max(job.outputs.size(), position + 1));
    Tensor& answer = job.outputs[position];
    Shape shape = shape_for(job, output, by_token);
    if (parts[i].size() == element_count(shape)) {
      answer = Tensor::borrow(output.type(), std::move(shape), parts[i].data(), output.device(),
                              std::make_shared<Tensor>(parts[i]));
      continue;
    }
    if (answer.device() != output.device()) {
      answer = slicer.allocate(output.type(), shape);
    }
    slicer.copy(Items(answer, job.rows).at(firsts[i].row), parts[i].data(), parts[i].bytes());
  }
}

bool PackedRow::is_by_token(std::size_t position) const {
  return layout_.outputs[request_.outputs[position].index].by_token;
}

/// The unused tokens are unmasked copies of the first, because made-up values might be invalid for
/// the model.
void PackedRow::fill_tokens(std::size_t input, Tensor& packed) const {
  const Items tokens(packed, size_.tokens);
  for (std::size_t i = 0; i < sequences_.size(); ++i) {
    const std::size_t bytes = tokens.bytes_of(sequences_[i].length());
    const auto* const rows =
        static_cast<const char*>(sequences_[i].job->request.inputs[input]->data());
    std::copy_n(rows + static_cast<std::size_t>(sequences_[i].row) * bytes, bytes,
                tokens.at(starts_[i]));
  }
  const std::int64_t used = starts_.back();
  const auto& masks = layout_.conditions.masks;
  if (const auto mask = std::ranges::find(masks, input, &analysis::Conditions::Mask::input);
      mask != masks.end()) {
    Shape shape = packed.shape();
    shape[1] = size_.tokens - used;
    Tensor unused = Tensor::borrow(packed.type(), std::move(shape), tokens.at(used));
    fill(unused, mask->on);
    return;
  }
  for (std::int64_t token = used; token < size_.tokens; ++token) {
    std::copy_n(tokens.at(0), tokens.bytes_of(1), tokens.at(token));
  }
}

void PackedRow::fill_slot_indices(passes::RowIndex which, std::span<std::int32_t> indices) const {
  const bool first = which == passes::RowIndex::first_tokens;
  for (std::size_t slot = 0; slot < sequences_.size(); ++slot) {
    indices[slot] = first ? starts_[slot] : starts_[slot + 1] - 1;
  }
  std::ranges::fill(indices.subspan(sequences_.size()), layout_.is_ragged ? 0 : indices.front());
}

void PackedRow::fill_token_indices(passes::RowIndex which, std::span<std::int32_t> indices) const {
  const auto fill_sequence = [&](std::int32_t start, std::int32_t end, std::size_t slot) {
    using enum passes::RowIndex;
    std::int32_t* const first = indices.data() + start;
    std::int32_t* const last = indices.data() + end;
    if (which == positions) {
      std::iota(first, last, 0);
    } else if (which == next) {
      std::iota(first, last, start + 1);
      last[-1] = end - 1;
    } else {
      std::fill(first, last,
                which == starts ? start
                : which == ends ? end
                                : static_cast<std::int32_t>(slot));
    }
  };
  for (std::size_t slot = 0; slot < sequences_.size(); ++slot) {
    fill_sequence(starts_[slot], starts_[slot + 1], slot);
  }
  for (std::int32_t token = starts_.back(); token < size_.tokens; ++token) {
    fill_sequence(token, token + 1, sequences_.size() - 1);
  }
}

}  // namespace shapelane
