#include <algorithm>
#include <atomic>
#include <exception>
#include <unordered_map>
#include <utility>

#include "base/text.hpp"
#include "generate/decoders.hpp"
#include "generate/stacked_state.hpp"
#include "model/model.hpp"

namespace shapelane::generation {
namespace {

/// Where only streams of one length share a step, the shortest stream gets the steps, so that it
/// catches up with the others. One step in this many goes to the stream that has waited longest.
constexpr std::uint64_t fair_step_period = 4;

/// A running stream.
struct Slot : StateRow {
  Sequence* sequence{};
  std::uint64_t last_step{};
};

using Group = std::vector<Slot*>;

/// How far a row of a batch is from running alone, in tokens. A row is compared with a run of its
/// own whenever one of these is over twice the largest that has been checked.
struct Extent {
  bool exceeds(const Extent& checked) const {
    return length > 2 * checked.length || padded_length > 2 * checked.padded_length ||
           cache_padding > 2 * checked.cache_padding || source_padding > 2 * checked.source_padding;
  }
  void include(const Extent& other) {
    length = std::max(length, other.length);
    padded_length = std::max(padded_length, other.padded_length);
    cache_padding = std::max(cache_padding, other.cache_padding);
    source_padding = std::max(source_padding, other.source_padding);
  }

  std::int64_t length{};  ///< 0 if merging is proven.
  /// The length if the cache is padded. Padding may first matter beyond a sliding window.
  std::int64_t padded_length{};
  std::int64_t cache_padding{};
  std::int64_t source_padding{};
};

class GrowingDecoder final : public Decoder {
 public:
  GrowingDecoder(const DecoderSetup& setup, std::unique_ptr<PromptRunner> prompts)
      : setup_(setup),
        graph_(setup.model.step.value()),
        prompts_(std::move(prompts)),
        own_session_(setup.model.shares_graph() ? nullptr
                                                : std::make_unique<DecoderSession>(
                                                      graph_, inner_options(setup.session, true))),
        session_(own_session_ ? *own_session_ : prompts_->decoder()),
        bytes_per_token_(cache_bytes_per_token(graph_.signature)),
        verdict_(merging_verdict(setup, graph_)),
        merges_(verdict_ != Verdict::unsafe),
        pads_cache_(graph_.signature.has(TokenInput::mask)),
        pads_source_(index_of(graph_.model.inputs(), "encoder_attention_mask").has_value()) {
    if (merges_ && !pads_cache_) {
      setup.diagnostics.note(
          "only streams of one length share a step, because the decoder takes no attention mask");
    }
  }

  std::optional<std::int64_t> context_length() const override { return context_length_of(setup_); }

  bool has_room_for(Sequences sequences, std::int64_t spare_tokens) const override {
    std::int64_t longest = 0;
    std::uint64_t source_bytes = 0;
    for (const Sequence* const sequence : sequences) {
      const std::int64_t left = sequence->max_tokens - std::ssize(sequence->answer());
      longest = std::max(longest, sequence->length() + std::min(spare_tokens, left));
      source_bytes = std::max(source_bytes, sequence->source_bytes);
    }
    // Rows are padded to the longest, and a step holds both the old state and the new.
    const std::uint64_t row_bytes =
        2 * (static_cast<std::uint64_t>(longest) * bytes_per_token_ + source_bytes);
    return std::ssize(sequences) <= setup_.options.max_streams.value_or(default_max_streams) &&
           sequences.size() * row_bytes <=
               setup_.options.memory_budget.value_or(default_memory_budget).bytes;
  }

  void start(Sequence& sequence) override {
    DecoderOutputs outputs = prompts_->run(sequence, prompts_->encode(sequence));
    ++executions_;
    Slot slot{{.cached = sequence.length()}, &sequence, steps_};
    sequence.source_bytes = 0;
    for (const StateInput& input : graph_.signature.state) {
      const Tensor& value = outputs.state.at(input.info.name);
      const bool is_source = input.output.empty();
      slot.source_lengths.push_back(
          is_source && input.length_axis ? value.shape().at(*input.length_axis) : 0);
      sequence.source_bytes += is_source ? value.bytes() : 0;
    }
    slot.stack = std::make_shared<const StackedState>(
        StackedState{std::move(outputs.state), 1, sequence.length()});
    slots_[&sequence] = std::move(slot);
    sequence.append_token(outputs.logits_of(0));
  }

  void step(Sequences running) override {
    const Group group = choose_group(running);
    try {
      advance(group);
    } catch (const std::exception&) {
      if (group.size() == 1) {
        group.front()->sequence->failure = Failure::current();
      } else {
        advance_each_alone(group, Failure::current());
      }
    }
  }

  void release(const Sequence& sequence) override { slots_.erase(&sequence); }

  Report report() const override {
    Report report = prompts_->report_with(session_);
    report.merging = !merges_ ? "off" : verdict_ == Verdict::proven ? "proven" : "checked";
    report.padding = merges_ && (pads_cache_ || pads_source_) ? "checked" : "off";
    report.executions = executions_;
    report.warm_up_runs += check_runs_;
    return report;
  }

 private:
  Group choose_group(Sequences running) {
    Group group;
    for (const Sequence* const sequence : running) {
      group.push_back(&slots_.at(sequence));
    }
    const bool catches_up = ++steps_ % fair_step_period != 0 && merges_ && !pads_cache_;
    const Slot* const leader = catches_up ? std::ranges::min(group, {}, &Slot::cached)
                                          : std::ranges::min(group, {}, &Slot::last_step);
    std::erase_if(group, [&](const Slot* slot) {
      return slot != leader && !(merges_ && (pads_cache_ || slot->cached == leader->cached) &&
                                 (pads_source_ || slot->source_lengths == leader->source_lengths));
    });
    return group;
  }

  std::shared_ptr<const StackedState> stack(const Group& group) const {
    return stack_rows(graph_.signature.state, std::vector<StateRow*>(group.begin(), group.end()));
  }

  static void assign(const Group& group, const std::shared_ptr<const StackedState>& state) {
    for (std::size_t row = 0; row < group.size(); ++row) {
      group[row]->stack = state;
      group[row]->row = row;
    }
  }

  DecoderOutputs run(const Group& group, const StackedState& state) const {
    TokenBatch batch(group.size(), state.past, 1);
    for (std::size_t row = 0; row < group.size(); ++row) {
      const Slot& slot = *group[row];
      batch.set_row(row, std::span(slot.sequence->tokens).last(1), slot.cached,
                    state.past - slot.cached);
    }
    return session_.run(batch, state.tensors);
  }

  /// Gives each stream a token, unless a check finds that the streams must not share a step.
  void advance(const Group& group) {
    const std::shared_ptr<const StackedState> state = stack(group);
    assign(group, state);
    DecoderOutputs outputs = run(group, *state);
    if (group.size() > 1 && !passes_checks(group, outputs)) {
      ++check_runs_;
      return;
    }
    ++executions_;
    StackedState next{state->tensors, state->rows, state->past + 1};
    for (const StateInput& input : graph_.signature.state) {
      if (!input.output.empty()) {
        next.tensors[input.info.name] = outputs.state.at(input.output);
      }
    }
    assign(group, std::make_shared<const StackedState>(std::move(next)));
    for (std::size_t row = 0; row < group.size(); ++row) {
      ++group[row]->cached;
      group[row]->last_step = steps_;
      group[row]->sequence->append_token(outputs.logits_of(row));
    }
  }

  /// A stream that made its batch fail then fails alone. If none does, batching was the cause.
  void advance_each_alone(const Group& group, const Failure& failure) {
    Extent batch;
    for (const Slot* const slot : group) {
      batch.include(extent_of(*slot, group));
    }
    bool any_failed = false;
    for (Slot* const slot : group) {
      try {
        advance({slot});
      } catch (const std::exception&) {
        slot->sequence->failure = Failure::current();
        any_failed = true;
      }
    }
    if (!any_failed) {
      disable(batch, "a batch failed: " + failure.what);
    }
  }

  Extent extent_of(const Slot& slot, const Group& group) const {
    Extent extent{.length = verdict_ == Verdict::proven ? 0 : slot.cached};
    for (const Slot* const other : group) {
      extent.include({.padded_length = other->cached > slot.cached ? slot.cached : 0,
                      .cache_padding = other->cached - slot.cached});
      for (std::size_t i = 0; pads_source_ && i < slot.source_lengths.size(); ++i) {
        extent.include({.source_padding = other->source_lengths[i] - slot.source_lengths[i]});
      }
    }
    return extent;
  }

  bool passes_checks(const Group& group, DecoderOutputs& outputs) {
    // The last row goes first, because a graph that confuses its rows often gets row 0 right.
    for (std::size_t row = group.size(); row-- > 0;) {
      const Extent extent = extent_of(*group[row], group);
      if (!extent.exceeds(checked_)) {
        continue;
      }
      const Group alone = {group[row]};
      ++check_runs_;
      if (!session_.logits_agree(outputs.logits_of(row), run(alone, *stack(alone)).logits_of(0))) {
        disable(extent, "a stream's logits in a batch differed from its logits alone");
        return false;
      }
      checked_.include(extent);
    }
    return true;
  }

  /// Turns off the most specific feature that a batch of this extent used.
  void disable(const Extent& extent, const std::string& reason) {
    const char* consequence = "streams no longer share steps";
    if (extent.cache_padding > 0) {
      pads_cache_ = false;
      consequence = "only streams of one length now share a step";
    } else if (extent.source_padding > 0) {
      pads_source_ = false;
      consequence = "only streams whose encoder inputs have one length now share a step";
    } else {
      merges_ = false;
    }
    checked_ = {};
    setup_.diagnostics.warn(fmt::format("{}, because {}", consequence, reason));
  }

  DecoderSetup setup_;
  const DecoderGraph& graph_;
  std::unique_ptr<PromptRunner> prompts_;
  std::unique_ptr<DecoderSession> own_session_;  ///< Null if the prompts' session runs the steps.
  const DecoderSession& session_;
  std::uint64_t bytes_per_token_;
  Verdict verdict_;
  std::atomic<bool> merges_;
  std::atomic<bool> pads_cache_;
  std::atomic<bool> pads_source_;
  Extent checked_;
  std::unordered_map<const Sequence*, Slot> slots_;
  std::uint64_t steps_{};
  std::atomic<std::uint64_t> executions_{};
  std::atomic<std::uint64_t> check_runs_{};
};

}  // namespace

std::unique_ptr<Decoder> open_growing_decoder(const DecoderSetup& setup,
                                              std::unique_ptr<PromptRunner> prompts) {
  return std::make_unique<GrowingDecoder>(setup, std::move(prompts));
}

}  // namespace shapelane::generation
