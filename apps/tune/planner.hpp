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

/// True if the provider compiles for the profiles. On any other provider, a profile would only make
/// the session refuse requests.
bool needs_profiles(const Provider& provider);

/// How the `Rewriter` changes the model's graph before a trial. By default it changes nothing.
struct Rewrite {
  bool fuse{};     ///< Replace patterns such as attention with ONNX Runtime's fused operators.
  bool to_fp16{};  ///< Convert to float16, for a provider that cannot take the precision `fp16`.
  std::string quantized_for{};  ///< The name of the provider to quantize for, if any.

  /// A name such as `fused`, or an empty string for no rewrite.
  std::string name() const;
  auto operator<=>(const Rewrite&) const = default;
};

/// The settings that the search varies. One value of each makes a candidate setup.
struct CandidateConfig {
  Provider provider{"auto"};
  Rewrite rewrite{};
  bool merge{};                          ///< Name the batch dimension, so that requests are merged.
  std::optional<std::int64_t> budget{};  ///< The batch budget, if it is not the default.
  int bucket_count{};                    ///< The number of buckets to choose, or 0 to choose none.
  /// Each dimension's measured cost by size. If it is empty, cost is proportional to size.
  std::vector<std::map<std::int64_t, double>> costs{};
  /// Also let the session merge and pad whatever the graph proves safe, as it does with default
  /// options.
  bool auto_batch{};
  bool adds_profiles = true;  ///< Derive profiles from the traffic, if the device needs them.
  /// The number of tokens in a packed row, or 0 not to pack. If the candidate packs, `bucket_count`
  /// counts the lengths of its rows.
  std::int64_t pack{};
  bool fp16{};  ///< Set the session's precision to `fp16`.
};

/// Expands a `CandidateConfig` into full `SessionOptions`. It starts from the user's options, and
/// adds the dimensions to merge and pad, the buckets and the profiles that suit the traffic.
class Planner {
 public:
  /// All three references must outlive the planner.
  Planner(const TuneOptions& tune_options, const Model& model, const Traffic& traffic)
      : tune_options_(tune_options), model_(model), traffic_(traffic) {}

  /// The setup that the user gets without tuning, which every other candidate must beat.
  CandidateConfig default_config(const Provider& provider) const;

  /// Merges and pads only the dimensions that the user named.
  CandidateConfig minimal_config(const Provider& provider) const;

  /// Merges and pads every dimension that allows it, where that is likely to help the goal.
  CandidateConfig first_guess(const Provider& provider) const;

  /// The setup to write for a device that cannot be timed. It packs if the device compiles for each
  /// shape, and is otherwise the first guess.
  CandidateConfig unmeasured_config(const Provider& provider) const;

  /// `config` with packed rows in place of merging and padding, if the model can be packed. The
  /// rows hold the longest request with its headroom, unless the user has set their length.
  CandidateConfig packed(CandidateConfig config) const;

  /// `config` with rows that are `factor` times as long, if they still hold most requests.
  CandidateConfig with_scaled_rows(CandidateConfig config, double factor) const;

  /// The batch budget that the user or `config` sets, or else the provider's default.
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
