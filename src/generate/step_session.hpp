#pragma once

#include <deque>
#include <memory>
#include <string>
#include <variant>

#include "generate/decoder.hpp"
#include "generate/step_row.hpp"
#include "session/selection.hpp"

namespace shapelane::generation {

/// A decoder's `passes::PackedSteps` graph on a GPU, with its KV cache and a CUDA graph for each
/// size of row. One thread makes all the calls, except that any thread may call `report`.
class StepSession {
 public:
  /// Returns null if the provider has no fused operators. If only the model or the options stand in
  /// the way, returns the reason. `setup`'s references must outlive the session.
  static std::variant<std::unique_ptr<StepSession>, std::string> open(const DecoderSetup& setup);

  StepSession(const DecoderSetup& setup, const passes::PackedSteps& packed, std::int64_t positions,
              std::span<const Candidate> candidates);

  PagedCache& cache() { return cache_; }
  const PagedCache& cache() const { return cache_; }
  std::span<const passes::PackedSteps::Source> sources() const { return sources_; }
  /// The most tokens that a stream may have.
  std::int64_t positions() const { return positions_; }
  const StepRow::Sizes& full_row() const { return rows_.front().sizes(); }

  /// Runs the parts in one row. Returns each part's next token, or -1 if float16 overflowed.
  std::vector<std::int32_t> run(std::span<const StepRow::Part> parts);

  Report report() const;

 private:
  std::int64_t positions_;
  passes::RowLayout layout_;
  std::vector<passes::PackedSteps::Source> sources_;
  Setup setup_;
  Selection selection_;
  PagedCache cache_;
  std::deque<StepRow> rows_;  ///< From the longest down.
};

}  // namespace shapelane::generation
