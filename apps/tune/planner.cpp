#include "tune/planner.hpp"

#include <algorithm>
#include <cmath>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "packing/budget.hpp"
#include "tensor/elements.hpp"

namespace shapelane::tune {
namespace {

/// Each profile takes as long to build as a whole engine.
constexpr int max_engine_profiles = 4;
/// With more distinct sizes than this, sizes are rounded up before buckets are chosen among them.
constexpr std::int64_t max_distinct_sizes = 1024;
constexpr std::int64_t static_rows = 8;
constexpr std::int64_t max_rows = 1024;
/// The lengths of packed rows are multiples of this, which suits every vendor's matrix kernels.
constexpr std::int64_t row_step = 16;
/// Each length of row holds its own copy of the weights, so there are few.
constexpr int default_row_count = 4;
/// The share of the requests that must fit into a packed row.
constexpr double min_packed_share = 0.95;

std::int64_t round_up_row(std::int64_t tokens) {
  return std::clamp<std::int64_t>((tokens + row_step - 1) / row_step * row_step, row_step,
                                  limits::packed_tokens);
}

/// The sizes from which buckets may be chosen: the dimension's sizes and `last`, each rounded up to
/// a multiple of `step`.
Histogram candidates_for(const DimGroup& dim, std::int64_t step, std::int64_t last) {
  while (std::ssize(dim.sizes) > max_distinct_sizes && last / step > max_distinct_sizes) {
    step *= 2;
  }
  const auto round_up = [&](std::int64_t size) {
    return std::min((std::max<std::int64_t>(size, 1) + step - 1) / step * step, dim.max);
  };
  Histogram rounded = {{round_up(last), 0}};
  for (const auto& [size, weight] : dim.sizes) {
    rounded[round_up(size)] += weight;
  }
  return rounded;
}

Range range_of(const DimGroup& dim, ShapeHandling handling) {
  const std::int64_t median = quantile(dim.sizes, 0.5);
  // A static-shape device can compile ahead of time only if a constant dimension gets no headroom.
  return handling == ShapeHandling::static_shapes && !dim.varies()
             ? Range{median, median, median}
             : Range{dim.min, median, dim.max};
}

bool merges(const CandidateConfig& config, const DimGroup& dim) {
  return (config.merge || config.auto_batch) && dim.can_merge;
}

}  // namespace

bool needs_profiles(const Provider& provider) {
  const ShapeHandling shapes = traits_of(provider).shapes;
  return shapes == ShapeHandling::engine_profiles || shapes == ShapeHandling::static_shapes;
}

std::string Rewrite::name() const {
  if (!quantized_for.empty()) {
    return "quantized-" + quantized_for;
  }
  return fuse ? "fused" : to_fp16 ? "fp16" : "";
}

CandidateConfig Planner::default_config(const Provider& provider) const {
  const SessionOptions& given = tune_options_.given.options;
  // The device's own buckets could outnumber the user's limit, so only then are buckets chosen.
  CandidateConfig config = minimal_config(provider);
  config.bucket_count = tune_options_.max_buckets ? config.bucket_count : 0;
  config.adds_profiles = false;
  if (!given.no_batch && !given.no_auto_batch) {
    const Inspection inspection = inspect(model_, options_for(config));
    const auto is_proven = [](const Finding& finding) {
      return finding.verdict == Verdict::proven && !finding.dimensions.empty();
    };
    config.auto_batch = (given.batch.empty() && is_proven(inspection.merging)) ||
                        (given.pad.empty() && is_proven(inspection.padding));
  }
  return config;
}

CandidateConfig Planner::minimal_config(const Provider& provider) const {
  const SessionOptions& given = tune_options_.given.options;
  return {.provider = provider,
          .merge = !given.batch.empty(),
          .bucket_count = given.pad.empty() ? 0 : default_bucket_count(provider)};
}

CandidateConfig Planner::first_guess(const Provider& provider) const {
  if (tune_options_.given.options.pack && packed_dim() != nullptr) {
    return packed({provider});
  }
  const ShapeHandling handling = traits_of(provider).shapes;
  CandidateConfig config{provider};
  config.merge =
      !tune_options_.given.options.batch.empty() ||
      (!tune_options_.for_latency && std::ranges::any_of(traffic_.dims, &DimGroup::can_merge));
  if (std::ranges::any_of(traffic_.dims, &DimGroup::can_pad) &&
      (config.merge || handling == ShapeHandling::cuda_graphs ||
       handling == ShapeHandling::static_shapes)) {
    config.bucket_count = default_bucket_count(provider);
  }
  return config;
}

CandidateConfig Planner::unmeasured_config(const Provider& provider) const {
  const bool packs = traits_of(provider).shapes == ShapeHandling::static_shapes;
  return packs ? packed(first_guess(provider)) : first_guess(provider);
}

CandidateConfig Planner::packed(CandidateConfig config) const {
  const DimGroup* const dim = packed_dim();
  if (dim == nullptr || config.pack > 0) {
    return config;
  }
  // Under full load every row is full, so shorter rows help only where latency counts.
  const int rows = tune_options_.for_latency || tune_options_.max_p99 ? default_row_count : 1;
  const SessionOptions& given = tune_options_.given.options;
  // ONNX Runtime's fused attention cannot be packed.
  return {.provider = config.provider,
          .rewrite = config.rewrite.fuse ? Rewrite() : config.rewrite,
          .bucket_count = std::min(rows, tune_options_.max_buckets.value_or(rows)),
          .auto_batch = !given.no_auto_batch,
          .pack = given.pack.value_or(round_up_row(dim->max)),
          .fp16 = config.fp16};
}

CandidateConfig Planner::with_scaled_rows(CandidateConfig config, double factor) const {
  if (config.pack > 0 && !tune_options_.given.options.pack) {
    const std::int64_t tokens =
        round_up_row(std::llround(static_cast<double>(config.pack) * factor));
    config.pack = tokens >= quantile(packed_dim()->sizes, min_packed_share) ? tokens : config.pack;
  }
  return config;
}

const DimGroup* Planner::packed_dim() const {
  const auto found = std::ranges::find_if(traffic_.dims, &DimGroup::can_pack);
  return found == traffic_.dims.end() ? nullptr : &*found;
}

SessionOptions Planner::base_options(const CandidateConfig& config) const {
  SessionOptions options = tune_options_.given.options;
  options.providers = {config.provider};
  if (config.fp16) {
    options.precision = Precision::fp16;
  }
  return options;
}

/// A request that is too long for the rows runs as it does with the user's own options, so no
/// profile is added.
SessionOptions Planner::packed_options(const CandidateConfig& config) const {
  SessionOptions options = base_options(config);
  options.pack = config.pack;
  if (options.pack_buckets.empty()) {
    Histogram lengths = {{config.pack, 0U}};
    for (const auto& [length, weight] : packed_dim()->sizes) {
      lengths[std::min(round_up_row(length), config.pack)] += weight;
    }
    const auto count = std::min<std::size_t>(static_cast<std::size_t>(config.bucket_count),
                                             limits::pack_buckets + 1);
    options.pack_buckets = choose_buckets(lengths, count, cost_through({}));
    options.pack_buckets.pop_back();
  }
  if (options.profiles.empty() && needs_profiles(config.provider)) {
    options.profiles = tune_options_.sample_profiles;
  }
  return options;
}

int Planner::default_bucket_count(const Provider& provider) const {
  // A bucket costs a compilation on a static-shape device, and a CUDA graph for every batch size on
  // CUDA. Elsewhere it only decides which requests share a run, so buckets are cheap.
  const ShapeHandling handling = traits_of(provider).shapes;
  const int count = handling == ShapeHandling::static_shapes                               ? 6
                    : handling == ShapeHandling::cuda_graphs && !tune_options_.for_latency ? 12
                                                                                           : 32;
  return std::min(count, tune_options_.max_buckets.value_or(count));
}

std::int64_t Planner::budget_of(const CandidateConfig& config) const {
  const auto [row, type] = largest_row(sizes_in(traffic_.typical, traffic_.dims));
  return tune_options_.given.options.batch_budget.value_or(
      config.budget.value_or(traits_of(config.provider).shapes == ShapeHandling::static_shapes
                                 ? static_rows * row
                                 : default_budget(traits_of(config.provider).on_host, type)));
}

SessionOptions Planner::options_for(const CandidateConfig& config) const {
  if (config.pack > 0) {
    return packed_options(config);
  }
  SessionOptions options = base_options(config);
  options.no_auto_batch = !config.auto_batch;
  const bool names_padding = !options.pad.empty();
  for (std::size_t i = 0; i < traffic_.dims.size(); ++i) {
    const DimGroup& dim = traffic_.dims[i];
    if (config.merge && dim.can_merge && options.batch.empty()) {
      options.batch = dim.name();
    }
    for (const std::string& label : pads(config, dim) ? dim.labels : std::vector<std::string>()) {
      if (!names_padding) {
        options.pad.push_back(label);
      }
      if (tune_options_.given.options.buckets.empty() &&
          std::ranges::count(options.pad, label) > 0) {
        options.buckets[label] = buckets_for(config, i);
      }
    }
  }
  const bool is_merged =
      config.merge ||
      std::ranges::any_of(traffic_.dims, [&](const DimGroup& dim) { return merges(config, dim); });
  if (is_merged && config.budget) {
    options.batch_budget = budget_of(config);
  }
  if (options.profiles.empty() && needs_profiles(config.provider)) {
    options.profiles = tune_options_.sample_profiles;
    if (options.profiles.empty() && config.adds_profiles && !traffic_.has_ambiguous_name) {
      options.profiles = profiles_for(config);
    }
  }
  return options;
}

std::string Planner::describe(const CandidateConfig& config) const {
  const SessionOptions options = options_for(config);
  std::vector<std::string> parts = {config.provider.name()};
  if (config.rewrite != Rewrite()) {
    parts.push_back(config.rewrite.name());
  }
  if (options.precision == Precision::fp16) {
    parts.emplace_back("fp16");
  }
  if (options.pack) {
    Sizes rows = options.pack_buckets;
    rows.push_back(*options.pack);
    parts.push_back(fmt::format("packed into rows of {}", fmt::join(rows, " or ")));
  } else if (config.auto_batch) {
    parts.emplace_back("automatic batching");
  }
  if (!options.batch.empty() || options.batch_budget) {
    parts.push_back(options.batch_budget ? fmt::format("merged up to {}", *options.batch_budget)
                                         : "merged");
  }
  if (config.bucket_count > 0 && !options.buckets.empty()) {
    const std::size_t count = options.buckets.begin()->second.size();
    parts.push_back(fmt::format("{} bucket{}{}", count, count == 1 ? "" : "s",
                                config.costs.empty() ? "" : " by measured cost"));
  }
  for (const auto& [key, value] : config.provider.options()) {
    parts.push_back(printable(fmt::format("{}={}", key, value)));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

bool Planner::pads(const CandidateConfig& config, const DimGroup& dim) const {
  return config.bucket_count > 0 && dim.can_pad && dim.max > 0;
}

/// The choice is exact for one padded dimension. Several padded dimensions get equal numbers of
/// buckets, and each is optimised separately.
Sizes Planner::buckets_for(const CandidateConfig& config, std::size_t place) const {
  const DimGroup& dim = traffic_.dims[place];
  const auto padded = static_cast<double>(std::ranges::count_if(traffic_.dims, &DimGroup::can_pad));
  const auto count = static_cast<std::size_t>(std::pow(config.bucket_count, 1 / padded) + 1e-9);
  // Accelerators' kernels prefer multiples of 8. Only a static-shape device needs buckets for the
  // headroom, because other devices add their own when a larger request arrives.
  const std::int64_t step = traits_of(config.provider).on_host || dim.max_seen < 64 ? 1 : 8;
  const bool is_static = traits_of(config.provider).shapes == ShapeHandling::static_shapes;
  return choose_buckets(candidates_for(dim, step, is_static ? dim.max : dim.max_seen), count,
                        cost_through(config.costs.empty() ? Histogram() : config.costs[place]));
}

/// The number of elements in one row of the largest merged input, and that input's type. A batch
/// budget counts these elements.
std::pair<std::int64_t, DataType> Planner::largest_row(Sizes sizes) const {
  std::pair<std::int64_t, DataType> largest = {0, DataType::float32};
  const auto batch = std::ranges::find_if(traffic_.dims, &DimGroup::can_merge);
  if (batch != traffic_.dims.end()) {
    sizes.begin()[batch - traffic_.dims.begin()] = 1;
    const Shapes shapes = resized(traffic_.typical, traffic_.dims, sizes);
    for (const auto& [input, axis] : batch->axes) {
      if (const auto row =
              shapes[input] ? static_cast<std::int64_t>(element_count(*shapes[input])) : 0;
          row > largest.first) {
        largest = {row, model_.inputs()[input].type};
      }
    }
  }
  return {std::max<std::int64_t>(largest.first, 1), largest.second};
}

/// Makes a profile of `ranges`, with the merged dimension widened to the batches that the budget
/// allows.
Profile Planner::profile_for(const CandidateConfig& config, std::vector<Range> ranges) const {
  const auto rows_at = [&](std::int64_t Range::*point) {
    Sizes sizes(ranges.size());
    std::ranges::transform(ranges, sizes.begin(), point);
    return std::clamp<std::int64_t>(budget_of(config) / largest_row(sizes).first, 1, max_rows);
  };
  const std::int64_t rows = rows_at(&Range::opt);
  // Allow enough rows that even a batch of the smallest requests is efficient.
  const std::int64_t small_rows = traits_of(config.provider).shapes == ShapeHandling::static_shapes
                                      ? rows
                                      : std::min<std::int64_t>(rows_at(&Range::min), 64);
  Profile profile = traffic_.shape_values;
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    Range range = ranges[i];
    if (merges(config, traffic_.dims[i])) {
      range.opt = std::max(range.opt, rows);
      range.max = std::max({range.max, range.opt, small_rows});
    }
    for (const std::string& label : traffic_.dims[i].labels) {
      profile.set_range(label, range);
    }
  }
  return profile;
}

std::vector<Profile> Planner::profiles_for(const CandidateConfig& config) const {
  const std::vector<DimGroup>& dims = traffic_.dims;
  const ShapeHandling handling = traits_of(config.provider).shapes;
  std::vector<Range> ranges(dims.size());
  std::ranges::transform(dims, ranges.begin(),
                         [&](const DimGroup& dim) { return range_of(dim, handling); });
  const auto widest = std::ranges::max_element(
      dims, {}, [&](const DimGroup& dim) { return merges(config, dim) ? 0 : dim.sizes.size(); });
  if (handling != ShapeHandling::engine_profiles) {
    // Leave out the values of shape tensors. Only TensorRT needs them, and elsewhere they would
    // make the session refuse values that no sample had.
    Profile profile;
    const Profile whole = profile_for(config, ranges);
    for (const auto& [label, range] : whole.ranges()) {
      profile.set_range(label, range);
    }
    return dims.empty() ? std::vector<Profile>() : std::vector{profile};
  }
  if (widest == dims.end() || merges(config, *widest)) {
    const Profile only = profile_for(config, ranges);
    return only == Profile() ? std::vector<Profile>() : std::vector{only};
  }
  // TensorRT optimises an engine for each profile's opt shape, so split the dimension that varies
  // most into several profiles.
  const int count = std::min(max_engine_profiles, tune_options_.max_buckets.value_or(INT32_MAX));
  Sizes tops = choose_buckets(candidates_for(*widest, 1, widest->max_seen),
                              static_cast<std::size_t>(count), cost_through({}));
  tops.back() = widest->max;
  std::vector<Profile> profiles;
  std::int64_t bottom = widest->min;
  for (const std::int64_t top : tops) {
    const Histogram band(widest->sizes.lower_bound(bottom), widest->sizes.upper_bound(top));
    ranges.begin()[widest - dims.begin()] = {bottom, band.empty() ? top : quantile(band, 0.5), top};
    profiles.push_back(profile_for(config, ranges));
    bottom = top + 1;
  }
  return profiles;
}

}  // namespace shapelane::tune
