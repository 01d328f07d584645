#include "packing/row_runner.hpp"

#include <algorithm>
#include <functional>
#include <map>

#include "base/cancellation.hpp"
#include "base/text.hpp"
#include "packing/slices.hpp"

namespace shapelane {
namespace {

/// This holds the ids and masks of the longest row. Larger inputs take longer to copy than packing
/// saves.
constexpr std::size_t max_download_bytes = std::size_t{4} << 20U;

}  // namespace

RowRunner::RowRunner(const Setup& setup, std::span<const RowExecutor> executors)
    : setup_(setup),
      can_unpack_(!is_outline(setup.model)),
      full_row_(executors.back().packed.layout),
      slicer_(full_row_.is_ragged ? executors.back().executor.slicer() : nullptr),
      tokens_per_slot_(full_row_.tokens / full_row_.slots) {
  for (const auto& [packed, executor] : executors) {
    monitors_.emplace_back(executor, setup.diagnostics, !setup.options.custom_op_libraries.empty());
    for (const RowSize size : row_sizes_of(packed.layout, setup.options.pack_buckets)) {
      lanes_.push_back({size, packed, executor, monitors_.back()});
    }
  }
}

Job RowRunner::make_job(Request request) const {
  const Shape& shape = request.inputs[full_row_.inputs.front()]->shape();
  const std::int64_t room = room_for(shape[1]);
  Job job{.request = std::move(request),
          .mode = Job::Mode::packed,
          .batch_key = "packed",
          .rows = shape[0],
          .length = shape[1],
          .room = shape[0] * room};
  if (!full_row_.is_ragged) {
    // A job that needs several rows leaves room for other jobs in its last row.
    job.bucket = {((job.rows - 1) % (full_row_.tokens / room) + 1) * room};
  }
  for (const Request::Output& output : job.request.outputs) {
    const fmt::format_int index(output.index);
    job.batch_key.append(index.data(), index.size()) += output.device == Device{} ? 'h' : 'd';
  }
  job.batch_key += job.request.performance_mode;
  return job;
}

BatchCost RowRunner::cost() const {
  const std::int64_t tokens = full_row_.tokens;
  return full_row_.is_ragged
             ? BatchCost{.allowed_rows = {{1, tokens, tokens}}, .max_rows = tokens, .per_row = 1}
             : BatchCost{.capacity = tokens};
}

std::vector<Job*> RowRunner::run(std::span<Job* const> jobs) noexcept {
  std::vector<Job*> unpacked;
  try {
    // A stack, whose last row is the next to run.
    std::vector<Row> work =
        full_row_.is_ragged ? fill_rows_in_order(jobs) : fill_rows_by_best_fit(jobs);
    while (!work.empty()) {
      Row row = std::move(work.back());
      work.pop_back();
      std::erase_if(row, [&](const Sequence& each) {
        return each.job->failure || std::ranges::count(unpacked, each.job) > 0;
      });
      if (Cancellation* const cancellation = jobs.front()->request.cancellation) {
        cancellation->throw_if_requested();
      }
      if (row.empty() || run_row(row)) {
        continue;
      }
      if (row.size() > 1) {
        work.emplace_back(row.begin() + std::ssize(row) / 2, row.end());
        work.emplace_back(row.begin(), row.begin() + std::ssize(row) / 2);
      } else {
        unpacked.push_back(row.front().job);
      }
    }
  } catch (...) {
    std::ranges::for_each(jobs, [](Job* job) { job->failure = Failure::current(); });
    return {};
  }
  for (Job* job : jobs) {
    if (job->failure || std::ranges::count(unpacked, job) > 0) {
      continue;
    }
    try {
      for (std::size_t i = 0; i < job->outputs.size(); ++i) {
        require_buffer_fits(setup_.model, job->request.outputs[i], job->outputs[i].shape());
      }
      deliver(*job, std::move(job->outputs), slicer_);
    } catch (...) {
      job->failure = Failure::current();
    }
  }
  count_jobs(jobs.size(), unpacked.size());
  return unpacked;
}

/// A job that has to run unpacked has by then cost several rows, and runs without a batch.
void RowRunner::count_jobs(std::uint64_t all, std::uint64_t unpacked) {
  constexpr std::uint64_t min_unpacked_to_stop = 64;
  constexpr std::uint64_t max_jobs_per_unpacked = 4;
  jobs_ += all;
  if (unpacked > 0 && full_row_.is_ragged && (unpacked_jobs_ += unpacked) >= min_unpacked_to_stop &&
      unpacked_jobs_ * max_jobs_per_unpacked > jobs_) {
    has_stopped_ = true;
    setup_.diagnostics.warn(
        "requests are no longer packed, because over a quarter of them overflowed float16 or "
        "failed in a packed row\n  check the requests' values, or leave out --precision fp16");
  }
}

void RowRunner::warm_up(const Job& job) {
  // A job of one token reads only the first token of its inputs.
  Job first_token{.request = job.request, .mode = Job::Mode::packed, .length = 1};
  const Sequence sequence{&first_token, 0};
  // The longest row comes first, so that shorter rows reuse its memory.
  for (auto lane = lanes_.rbegin(); lane != lanes_.rend(); ++lane) {
    const PackedRow row(lane->packed, lane->size, lane->executor, {&sequence, 1});
    lane->executor.warm_up({&row.request(), 1});
  }
}

void RowRunner::warm_up() {
  std::vector<Tensor> inputs(setup_.model.inputs().size());
  Job job{.request = {std::vector<const Tensor*>(inputs.size()), {}}};
  for (std::size_t i = 0; i < full_row_.inputs.size(); ++i) {
    const TensorInfo& declared = lanes_.back().packed.model.inputs()[i];
    const std::size_t input = full_row_.inputs[i];
    inputs[input] = Tensor(declared.type, shape_with(declared, 1));
    job.request.inputs[input] = &inputs[input];
  }
  for (const analysis::Conditions::Mask& mask : full_row_.conditions.masks) {
    fill(inputs[mask.input], mask.on);
  }
  for (const passes::RowLayout::Output& output : full_row_.outputs) {
    job.request.outputs.push_back({output.index, {}, nullptr});
  }
  warm_up(job);
}

std::string RowRunner::device_error() const {
  for (const DeviceMonitor& monitor : monitors_) {
    if (std::string error = monitor.error(); !error.empty()) {
      return error;
    }
  }
  return {};
}

bool RowRunner::admit(Request& request) const {
  return !has_stopped() && fits_rows(request) &&
         (is_on_host(request) || download_inputs(request)) &&
         full_row_.conditions.hold_for(request.inputs);
}

/// Returns false, and changes nothing, if the request has to run where its tensors are.
bool RowRunner::download_inputs(Request& request) const {
  std::size_t bytes = 0;
  for (const Tensor* input : request.inputs) {
    bytes += is_on_device(input) ? input->bytes() : 0;
  }
  if (slicer_ == nullptr || bytes > max_download_bytes) {
    return false;
  }
  const auto copies = std::make_shared<std::vector<Tensor>>(request.inputs.size());
  request.downloads = copies;
  try {
    for (std::size_t i = 0; i < copies->size(); ++i) {
      if (is_on_device(request.inputs[i])) {
        (*copies)[i] = slicer_->download(*request.inputs[i]);
        request.inputs[i] = &(*copies)[i];
      }
    }
  } catch (const Error&) {
    lanes_.back().monitor.diagnose(Failure::current(), request).raise();
  }
  return true;
}

/// Reads no tensor's elements.
bool RowRunner::fits_rows(const Request& request) const {
  const passes::RowLayout& layout = full_row_;
  const Shape& shape = request.inputs[layout.inputs.front()]->shape();
  const auto has_same_sizes = [&](std::size_t input) {
    const Shape& own = request.inputs[input]->shape();
    return own[0] == shape[0] && own[1] == shape[1];
  };
  const auto is_packed = [&](const Request::Output& output) {
    return std::ranges::count(layout.outputs, output.index, &passes::RowLayout::Output::index) > 0;
  };
  const std::size_t given =
      request.inputs.size() - static_cast<std::size_t>(std::ranges::count(request.inputs, nullptr));
  return shape[0] >= 1 && shape[1] >= layout.shortest && shape[1] <= layout.longest &&
         given == layout.inputs.size() && std::ranges::all_of(layout.inputs, has_same_sizes) &&
         std::ranges::all_of(request.outputs, is_packed);
}

/// A short sequence counts as a slot's share of the row, so that the slots never run out first.
std::int64_t RowRunner::room_for(std::int64_t length) const {
  return std::max(length, tokens_per_slot_);
}

std::vector<RowRunner::Row> RowRunner::fill_rows_in_order(std::span<Job* const> jobs) const {
  std::vector<Row> rows;
  std::int64_t free_room = 0;
  for (Job* job : jobs) {
    const std::int64_t room = room_for(job->length);
    for (std::int64_t row = 0; row < job->rows; ++row) {
      if (room > free_room) {
        rows.emplace_back().reserve(jobs.size());
        free_room = full_row_.tokens;
      }
      rows.back().push_back({job, row});
      free_room -= room;
    }
  }
  return rows;
}

/// Places the longest sequences first.
std::vector<RowRunner::Row> RowRunner::fill_rows_by_best_fit(std::span<Job* const> jobs) const {
  std::vector<Job*> sorted(jobs.begin(), jobs.end());
  std::ranges::stable_sort(sorted, std::greater(), &Job::length);
  std::vector<Row> rows;
  std::multimap<std::int64_t, std::size_t> by_free_room;
  for (Job* job : sorted) {
    const std::int64_t room = room_for(job->length);
    for (std::int64_t row = 0; row < job->rows; ++row) {
      auto best = by_free_room.lower_bound(room);
      if (best == by_free_room.end()) {
        best = by_free_room.emplace(full_row_.tokens, rows.size());
        rows.emplace_back();
      }
      auto entry = by_free_room.extract(best);
      rows[entry.mapped()].push_back({job, row});
      entry.key() -= room;
      by_free_room.insert(std::move(entry));
    }
  }
  return rows;
}

const RowRunner::Lane& RowRunner::lane_for(const Row& row) const {
  std::int64_t tokens = 0;
  for (const Sequence& sequence : row) {
    tokens += sequence.length();
  }
  const auto holds_row = [&](const Lane& lane) {
    const passes::RowLayout& layout = lane.packed.layout;
    return tokens <= lane.size.tokens && std::ssize(row) <= lane.size.slots &&
           row.front().length() <= layout.longest && row.back().length() >= layout.shortest;
  };
  return *std::find_if(lanes_.begin(), std::prev(lanes_.end()), holds_row);
}

/// Returns false if the row's sequences must be tried again, apart or unpacked.
bool RowRunner::run_row(const Row& row) {
  const Lane& lane = lane_for(row);
  const PackedRow packed(lane.packed, lane.size, lane.executor, row);
  const bool is_last_try = row.size() == 1 && !can_unpack_;
  try {
    const std::vector<Tensor> outputs = lane.executor.run(packed.request());
    lane.monitor.note_success(packed.request());
    if (!is_last_try && packed.is_tainted(outputs)) {
      return false;
    }
    packed.unpack(outputs);
    return true;
  } catch (...) {
    if (row.size() == 1) {
      Failure failure = lane.monitor.diagnose(Failure::current(), packed.request());
      if (is_last_try || failure.code == ErrorCode::cancelled ||
          (full_row_.is_ragged && !lane.monitor.error().empty())) {
        row.front().job->failure = std::move(failure);
        return true;
      }
    }
    return false;
  }
}

}  // namespace shapelane
