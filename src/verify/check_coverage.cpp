#include "verify/check_coverage.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/json.hpp"

namespace shapelane {
namespace {

constexpr std::size_t first_checks = 3;
constexpr std::size_t first_padding_probes = 8;
constexpr std::size_t first_positions = 16;
constexpr std::size_t max_recorded_buckets = 4096;
constexpr double spot_check_share = 0.01;

/// Coverage is recorded for these buckets, even if the scheduler's buckets are finer.
constexpr BucketSizes bucket_sizes = {8, 4};

/// The key includes the chosen outputs, because padding may affect one output and not another.
Shape coverage_key(const Batch& batch, const BatchLayout& layout) {
  const Job& job = *batch.jobs().front();
  Shape key;
  for (std::size_t input = 0; input < job.request.inputs.size(); ++input) {
    if (job.request.inputs[input] != nullptr) {
      for (const std::int64_t size : layout.shape_in_batch(job, input, 1, batch.sizes())) {
        key.push_back(bucket_sizes.round_up(size));
      }
    }
    key.push_back(-1);
  }
  for (const Request::Output& output : job.request.outputs) {
    key.push_back(static_cast<std::int64_t>(output.index));
  }
  return key;
}

/// A hash that tells requests apart, because checking the same request again would prove nothing.
std::size_t digest_of(const Job& job) {
  std::size_t digest = 0;
  for (const Tensor* input : job.request.inputs) {
    if (input != nullptr) {
      const std::string_view bytes(static_cast<const char*>(input->data()), input->bytes());
      digest = digest * 31 + std::hash<std::string_view>()(bytes);
    }
  }
  return digest;
}

std::int64_t padding_of(const Batch& batch, std::size_t job) {
  const Sizes& own = batch.jobs()[job]->sizes;
  return std::transform_reduce(
      own.begin(), own.end(), batch.sizes().begin(), std::int64_t{}, std::plus(),
      [](std::int64_t size, std::int64_t padded) { return padded - size; });
}

std::size_t most_padded_job(const Batch& batch) {
  std::size_t most = 0;
  for (std::size_t job = 1; job < batch.jobs().size(); ++job) {
    most = padding_of(batch, job) > padding_of(batch, most) ? job : most;
  }
  return most;
}

/// Adds `digest` if it is new and the set is not yet full. Returns true if it was added.
bool add_digest(std::set<std::size_t>& digests, std::size_t digest) {
  return digests.size() < first_checks && digests.insert(digest).second;
}

/// For each input, the last job whose values are far from all the values checked so far.
std::set<std::size_t> jobs_with_outliers(const Batch& batch,
                                         const std::vector<ValueRange>& values) {
  std::set<std::size_t> found;
  for (std::size_t input = 0; input < values.size(); ++input) {
    for (std::size_t job = batch.jobs().size(); job-- > 0;) {
      const Tensor* const tensor = batch.jobs()[job]->request.inputs[input];
      if (tensor != nullptr && values[input].has_outlier(*tensor)) {
        found.insert(job);
        break;
      }
    }
  }
  return found;
}

}  // namespace

CheckCoverage::DueChecks CheckCoverage::due_checks(const Batch& batch, bool thorough) {
  const std::size_t count = batch.jobs().size();
  const Shape key = coverage_key(batch, layout_);
  DueChecks due;
  std::unique_lock lock(mutex_);
  const auto found = buckets_.find(key);
  const Bucket bucket = found == buckets_.end() ? Bucket() : found->second;
  const std::vector<ValueRange> values = values_;
  const std::size_t positions_checked = positions_checked_;
  due.probe_padding = thorough && padding_probes_ < first_padding_probes;
  const std::size_t sample = time_budget_.count() > 0 ? ++spot_checks_ : 0;
  lock.unlock();

  add_first_checks(batch, bucket, due);
  if (!thorough) {
    return due;
  }
  if (const std::size_t job = most_padded_job(batch); padding_of(batch, job) > bucket.max_padding) {
    due.jobs.insert(job);
  }
  if (batch.merges()) {
    if (batch.rows() > bucket.max_rows) {
      due.jobs.insert(count - 1);
    }
    for (std::size_t job = positions_checked; job < std::min(count, first_positions); ++job) {
      due.jobs.insert(job);
    }
  }
  for (const std::size_t job : jobs_with_outliers(batch, values)) {
    // An outlier may harm its own job's answer, or the next job's.
    due.jobs.insert({job, (job + 1) % count});
    due.probe_padding = true;
  }
  if (due.jobs.empty() && sample > 0) {
    constexpr std::size_t prime = 7919;
    due = {
        .jobs = {sample * prime % count}, .probe_padding = sample % 4 == 0, .is_spot_check = true};
  }
  return due;
}

void CheckCoverage::add_first_checks(const Batch& batch, Bucket bucket, DueChecks& due) {
  const std::size_t count = batch.jobs().size();
  const bool wants_mix = count > 1 && !bucket.mixed;
  const bool wants_merged = batch.merges() && bucket.merged.size() < first_checks;
  if (!wants_mix && !wants_merged && !(batch.pads() && bucket.padded.size() < first_checks)) {
    return;
  }
  // Start from the last job, because leaks often leave the first row right.
  std::map<std::size_t, std::size_t> distinct;
  for (std::size_t job = count; job-- > 0;) {
    const std::size_t digest = digest_of(*batch.jobs()[job]);
    const bool for_padding = batch.pads(job) && add_digest(bucket.padded, digest);
    if ((wants_merged && add_digest(bucket.merged, digest)) || for_padding) {
      due.jobs.insert(job);
    }
    if (distinct.size() < first_checks) {
      distinct.emplace(digest, job);
    }
  }
  if (wants_mix && distinct.size() > 1) {
    for (const auto& [digest, job] : distinct) {
      due.jobs.insert(job);
    }
  }
}

std::vector<ValueRange> CheckCoverage::values_with(const Batch& batch, const DueChecks& due) const {
  std::unique_lock lock(mutex_);
  std::vector<ValueRange> values = values_;
  lock.unlock();
  for (const std::size_t job : due.jobs) {
    for (std::size_t input = 0; input < values.size(); ++input) {
      if (const Tensor* const tensor = batch.jobs()[job]->request.inputs[input]) {
        values[input].add(ValueRange::of(*tensor));
      }
    }
  }
  return values;
}

void CheckCoverage::record(const Batch& batch, const DueChecks& due,
                           const std::vector<ValueRange>& values) {
  std::map<std::size_t, std::size_t> distinct;
  for (const std::size_t job : due.jobs) {
    distinct.emplace(digest_of(*batch.jobs()[job]), job);
  }
  const std::lock_guard lock(mutex_);
  if (buckets_.size() == max_recorded_buckets) {
    buckets_.clear();
  }
  Bucket& bucket = buckets_[coverage_key(batch, layout_)];
  for (const auto& [digest, job] : distinct) {
    if (batch.pads(job)) {
      add_digest(bucket.padded, digest);
      padding_probes_ += due.probe_padding && padding_probes_ < first_padding_probes ? 1 : 0;
    }
    if (batch.merges()) {
      add_digest(bucket.merged, digest);
    }
    bucket.max_padding = std::max(bucket.max_padding, padding_of(batch, job));
  }
  if (batch.merges()) {
    bucket.mixed = bucket.mixed || distinct.size() > 1;
    bucket.max_rows = std::max(bucket.max_rows, batch.rows());
    while (positions_checked_ < first_positions && due.jobs.contains(positions_checked_)) {
      ++positions_checked_;
    }
  }
  for (std::size_t input = 0; input < values.size(); ++input) {
    values_[input].add(values[input]);
  }
}

void CheckCoverage::add_run_time(Seconds device_time) {
  const std::lock_guard lock(mutex_);
  time_budget_ += device_time * spot_check_share;
}

void CheckCoverage::add_check_time(Seconds check_time) {
  const std::lock_guard lock(mutex_);
  time_budget_ -= check_time;
}

Json CheckCoverage::save() const {
  const std::lock_guard lock(mutex_);
  Json saved = {{"junk_checks", padding_probes_},
                {"places_checked", positions_checked_},
                {"buckets", Json::array()},
                {"values", Json::array()}};
  for (const auto& [key, bucket] : buckets_) {
    saved["buckets"].push_back({{"key", key},
                                {"padded", bucket.padded},
                                {"merged", bucket.merged},
                                {"mixed", bucket.mixed},
                                {"most_rows", bucket.max_rows},
                                {"most_padding", bucket.max_padding}});
  }
  for (const ValueRange& range : values_) {
    saved["values"].push_back(
        range.min > range.max
            ? Json()
            : Json{{"least", range.min}, {"greatest", range.max}, {"is_mask", range.is_mask}});
  }
  return saved;
}

void CheckCoverage::restore(const Json& saved) {
  std::map<Shape, Bucket> buckets;
  for (const Json& entry : saved.at("buckets")) {
    buckets[entry.at("key").get<Shape>()] = {entry.at("padded"), entry.at("merged"),
                                             entry.at("mixed"), entry.at("most_rows"),
                                             entry.at("most_padding")};
  }
  std::vector<ValueRange> values(values_.size());
  for (std::size_t input = 0; input < values.size(); ++input) {
    if (const Json& range = saved.at("values").at(input); !range.is_null()) {
      values[input] = {range.at("least"), range.at("greatest"), range.at("is_mask")};
    }
  }
  const std::size_t padding_probes = saved.at("junk_checks");
  const std::size_t positions_checked = saved.at("places_checked");
  const std::lock_guard lock(mutex_);
  buckets_ = std::move(buckets);
  values_ = std::move(values);
  padding_probes_ = padding_probes;
  positions_checked_ = positions_checked;
}

}  // namespace shapelane
