#include "generate/step_session.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "generate/decoder_session.hpp"
#include "graph/analysis/obstacle.hpp"
#include "graph/fused_operators.hpp"
#include "graph/passes/passes.hpp"
#include "model/rewrite.hpp"

namespace shapelane::generation {
namespace {

/// The tables of positions are computed at load, so a longer stream moves to another decoder.
constexpr std::int64_t max_paged_positions = 32768;
constexpr std::int64_t default_paged_positions = 8192;
constexpr std::int64_t max_source_tokens = 4096;
/// A longer prompt takes several rows, so that it delays the other streams' steps only a little.
constexpr std::int64_t min_full_row_tokens = 512;
constexpr std::int64_t max_slots = 1024;

passes::StepNames names_in(const DecoderSignature& signature) {
  const auto name_of = [&](TokenInput role) {
    return signature.has(role) ? signature.token_inputs.at(role).name : "";
  };
  return {name_of(TokenInput::ids),
          name_of(TokenInput::mask),
          name_of(TokenInput::positions),
          name_of(TokenInput::cache_positions),
          name_of(TokenInput::token_types),
          "encoder_attention_mask",
          signature.logits};
}

std::int64_t stream_limit(const DecoderSetup& setup) {
  return setup.options.max_streams.value_or(default_max_streams);
}

/// As many pages as the budget allows, unless the streams could never use them all.
std::int64_t page_count(const DecoderSetup& setup, const passes::PackedSteps& packed,
                        std::int64_t positions) {
  const std::uint64_t page_bytes =
      static_cast<std::uint64_t>(packed.cache_width) * 2 * fused::page_entries;
  const std::uint64_t affordable =
      setup.options.memory_budget.value_or(default_memory_budget).bytes / page_bytes;
  const std::int64_t each = PagedCache::pages_for(positions) +
                            (packed.sources.empty() ? 0 : PagedCache::pages_for(max_source_tokens));
  const auto usable =
      static_cast<std::uint64_t>(std::min(stream_limit(setup), 64 * max_slots) * each);
  return static_cast<std::int64_t>(
      std::clamp<std::uint64_t>(std::min(affordable, usable), 1, INT32_MAX / fused::page_entries));
}

/// From the longest down, with two sizes for each doubling. Small rows all take about the same
/// time.
std::vector<std::int64_t> step_row_sizes(std::int64_t full) {
  std::vector<std::int64_t> sizes = {1, 4, 16, 32};
  while (sizes.back() < full) {
    sizes.insert(sizes.end(), {sizes.back() * 3 / 2, sizes.back() * 2});
  }
  return {sizes.rbegin(), sizes.rend()};
}

Setup setup_for_steps(const DecoderSetup& setup, const passes::PackedSteps& packed,
                      const passes::RowLayout& layout) {
  Setup own(with_extended_graph(setup.model.step.value().model, packed.model),
            inner_options(setup.session, true), setup.diagnostics);
  own.is_packed_row = true;
  own.ragged_layout = &layout;
  return own;
}

}  // namespace

std::variant<std::unique_ptr<StepSession>, std::string> StepSession::open(
    const DecoderSetup& setup) {
  const DecoderGraph& step = setup.model.step.value();
  Diagnostics unused;
  Setup original(step.model, inner_options(setup.session, true), unused);
  std::vector<Candidate> candidates = check_setup(original);
  const std::optional<std::size_t> usable = first_usable(candidates);
  if (!usable || candidates[*usable].backend->ragged_row_tokens == nullptr) {
    return std::unique_ptr<StepSession>();
  }
  candidates.resize(*usable + 1);
  Candidate& chosen = candidates.back();
  if (chosen.backend->ragged_row_tokens(chosen.settings) == 0) {
    return why_no_fused_operators;
  }
  if (chosen.settings.options.contains("device_ids")) {
    return "device_ids is set, and the cache would be on one GPU";
  }
  chosen.automatic = false;
  chosen.settings.options.emplace("workers", "1");

  const std::int64_t positions =
      std::min(setup.options.context_length.value_or(
                   setup.model.config.decoder_positions.value_or(default_paged_positions)),
               max_paged_positions);
  const ir::Model& graph = step.model.impl().ir;
  ir::ConstantReader reader = constant_reader(step.model);
  try {
    return std::make_unique<StepSession>(
        setup,
        passes::pack_steps(graph.functions.empty() ? graph : passes::inline_functions(graph),
                           reader, names_in(step.signature), positions),
        positions, candidates);
  } catch (const analysis::Obstacle& obstacle) {
    return obstacle.reason;
  } catch (const std::logic_error&) {
    return "the graph is not valid";
  } catch (const Error& error) {
    if (setup.session.strict || error.code() == ErrorCode::bad_setup) {
      throw;
    }
    return error.what();
  }
}

StepSession::StepSession(const DecoderSetup& setup, const passes::PackedSteps& packed,
                         std::int64_t positions, std::span<const Candidate> candidates)
    : positions_(positions),
      layout_{.outputs = {{0, false}}, .is_ragged = true},
      sources_(packed.sources),
      setup_(setup_for_steps(setup, packed, layout_)),
      selection_(select_provider(setup_, candidates)),
      cache_(selection_.executor->device().index, page_count(setup, packed, positions),
             packed.cache_width) {
  const std::int64_t slots = setup.session.no_batch ? 1 : std::min(stream_limit(setup), max_slots);
  for (const std::int64_t tokens : step_row_sizes(std::max(2 * slots, min_full_row_tokens))) {
    const StepRow& row = rows_.emplace_back(
        StepRow::Sizes{tokens, std::min(tokens, slots), PagedCache::pages_for(positions),
                       sources_.empty() ? 1 : PagedCache::pages_for(max_source_tokens),
                       packed.vocabulary},
        cache_.tensor(), setup_.model.outputs().size());
    selection_.executor->warm_up({&row.request(), 1});
  }
  for (const std::string& clause : packed.unfused) {
    setup.diagnostics.note("not fused: " + clause);
  }
}

std::vector<std::int32_t> StepSession::run(std::span<const StepRow::Part> parts) {
  std::int64_t tokens = 0;
  for (const StepRow::Part& part : parts) {
    tokens += part.count;
  }
  StepRow& row = *std::find_if(rows_.rbegin(), rows_.rend(),
                               [&](const StepRow& each) { return each.sizes().tokens >= tokens; });
  row.fill(parts);
  const std::vector<Tensor> outputs = selection_.executor->run(row.request());
  std::vector<std::int32_t> chosen(parts.size(), -1);
  const auto is_finite = [](const Tensor& probe) {
    return std::ranges::all_of(probe.values<float>(), [](float x) { return std::isfinite(x); });
  };
  if (std::all_of(outputs.begin() + 1, outputs.end(), is_finite)) {
    std::ranges::copy(outputs[0].values<std::int32_t>(), chosen.begin());
  }
  return chosen;
}

Report StepSession::report() const {
  Report report = selection_.report;
  selection_.executor->describe(report);
  report.packed = true;
  report.merging = full_row().slots > 1 ? "proven" : "off";
  report.padding = "off";
  return report;
}

}  // namespace shapelane::generation
