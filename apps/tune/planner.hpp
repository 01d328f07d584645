#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <shapelane/detail/introspection.hpp>
#include <shapelane/plan.hpp>

#include "tune/tune.hpp"

namespace shapelane::tune {

using introspection::traits_of;
using ShapeHandling = ProviderTraits::ShapeHandling;

/// True if the provider compiles for shape profiles, which give each dimension's min, opt and max
/// size. On any other provider, a profile would only make the session refuse requests.
bool needs_profiles(const Provider& provider);

/// How the model's graph is changed before it is timed. By default nothing is changed.
struct Rewrite {
  bool fuse{};     ///< Replace patterns such as attention with ONNX Runtime's fused operators.
  bool to_fp16{};  ///< Convert to float16, for a provider that cannot take the precision `fp16`.
  std::string quantized_for{};  ///< The name of the provider to quantize for, if any.

  /// A name such as `fused`, or an empty string for no rewrite.
  std::string name() const;
  auto operator<=>(const Rewrite&) const = default;
};

/// The settings that `shapelane tune` varies. One value of each makes a *candidate* to time.
///
/// To *merge* is to concatenate requests into one batch. To *pad* is to round a dimension up to one
/// of a few sizes, called buckets. To *pack* is to put several requests' tokens end to end in one
/// fixed-length sequence, called a row.
struct CandidateConfig {
  Provider provider{"auto"};
  Rewrite rewrite{};
  bool merge{};                          ///< Name the batch dimension, so that requests are merged.
  std::optional<std::int64_t> budget{};  ///< The `batch_budget` option, if it is not the default.
  int bucket_count{};                    ///< The number of buckets to choose, or 0 to choose none.
  /// Each dimension's measured cost by size. If it is empty, cost is proportional to size.
  std::vector<std::map<std::int64_t, double>> costs{};
  /// Also let the session merge and pad whatever the graph proves safe, as it does with default
  /// options.
  bool auto_batch{};
  bool adds_profiles = true;  ///< Derive shape profiles, if the provider needs them.
  /// The number of tokens in a packed row, or 0 not to pack. If the candidate packs, `bucket_count`
  /// is the number of different row lengths.
  std::int64_t pack{};
  bool fp16{};  ///< Set the session's precision to `fp16`.
};

/// Proposes the candidates from which tuning starts, and expands any `CandidateConfig` into full
/// `SessionOptions`. It starts from the user's options, and adds the dimensions to merge and pad,
/// the buckets and the shape profiles that suit the expected request sizes. It times nothing.
class Planner {
 public:
  /// `traffic` describes the sizes of the user's sample requests and logged shapes. All three
  /// references must outlive the planner.
  Planner(const TuneOptions& tune_options, const Model& model, const Traffic& traffic)
      : tune_options_(tune_options), model_(model), traffic_(traffic) {}

  /// The candidate that the user gets without tuning, which every other candidate must beat.
  CandidateConfig default_config(const Provider& provider) const;

  /// Merges and pads only the dimensions that the user named.
  CandidateConfig minimal_config(const Provider& provider) const;

  /// Merges and pads every dimension that allows it, where that is likely to improve throughput or
  /// latency, whichever is being tuned. Packs instead if the user asked for that and the model
  /// allows it.
  CandidateConfig first_guess(const Provider& provider) const;

  /// The candidate to choose for a device that cannot be timed. It is `first_guess`, with packing
  /// if the device compiles for each shape and the model can be packed.
  CandidateConfig unmeasured_config(const Provider& provider) const;

  /// `config` with packing in place of merging and padding, if the model can be packed. Operator
  /// fusion is turned off. Unless the user has set the length of a row, a row holds the longest
  /// request seen plus the margin `TuneOptions::headroom`.
  CandidateConfig packed(CandidateConfig config) const;

  /// `config` with packed rows about `factor` times as long. Returns `config` unchanged if it does
  /// not pack, if the user has set the length, or if under 95% of requests would then fit.
  CandidateConfig with_scaled_rows(CandidateConfig config, double factor) const;

  /// The largest size of a merged batch, in elements of its largest input. It is the user's value,
  /// or else that of `config`, or else the provider's default.
  std::int64_t budget_of(const CandidateConfig& config) const;

  SessionOptions options_for(const CandidateConfig& config) const;

  /// A name for the candidate, such as `cuda, fp16, merged, 12 buckets, workers=6`.
  std::string describe(const CandidateConfig& config) const;

 private:
  int default_bucket_count(const Provider& provider) const;
  const DimGroup* packed_dim() const;
  SessionOptions base_options(const CandidateConfig& config) const;
  SessionOptions packed_options(const CandidateConfig& config) const;
  bool pads(const CandidateConfig& config, const DimGroup& dim) const;
  Sizes buckets_for(const CandidateConfig& config, std::size_t place) const;
  std::pair<std::int64_t, DataType> largest_row(Sizes sizes) const;
  Profile profile_for(const CandidateConfig& config, std::vector<Range> ranges) const;
  std::vector<Profile> profiles_for(const CandidateConfig& config) const;

  const TuneOptions& tune_options_;
  const Model& model_;
  const Traffic& traffic_;
};

}  // namespace shapelane::tune
