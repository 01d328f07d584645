#include <algorithm>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "base/text.hpp"
#include "generate/decoders.hpp"
#include "generate/step_session.hpp"
#include "tensor/numeric.hpp"

namespace shapelane::generation {
namespace {

/// Runs the streams' prompts and steps together in rows. A stream that float16 or the cache cannot
/// hold moves to a decoder whose cache grows, which is loaded for the first such stream.
class PagedDecoder final : public Decoder {
 public:
  PagedDecoder(const DecoderSetup& setup, std::unique_ptr<StepSession> session)
      : setup_(setup), session_(std::move(session)) {
    if (setup.model.is_encoder_decoder) {
      prompts_.emplace(setup);
    }
  }

  std::optional<std::int64_t> context_length() const override { return context_length_of(setup_); }

  bool has_room_for(Sequences sequences, std::int64_t spare_tokens) const override {
    std::vector<Sequence*> moved;
    std::int64_t pages = 0;
    for (Sequence* const sequence : sequences) {
      if (moved_.contains(sequence)) {
        moved.push_back(sequence);
        continue;
      }
      const auto stream = streams_.find(sequence);
      const std::int64_t left = sequence->max_tokens - std::ssize(sequence->answer());
      pages += PagedCache::pages_for(sequence->length() + std::min(spare_tokens, left));
      pages +=
          stream != streams_.end() ? std::ssize(stream->second.source_pages) : most_source_pages_;
    }
    return std::ssize(sequences) <= setup_.options.max_streams.value_or(default_max_streams) &&
           pages <= session_->cache().capacity() &&
           (moved.size() <= 1 || fallback_->has_room_for(moved, spare_tokens));
  }

  void start(Sequence& sequence) override {
    PagedStream& stream = streams_[&sequence];
    if (prompts_) {
      load_source(sequence, stream);
    }
  }

  void step(Sequences running) override {
    std::vector<Sequence*> moved;
    std::ranges::copy_if(running, std::back_inserter(moved),
                         [&](const Sequence* each) { return moved_.contains(each); });
    if (const std::vector<StepRow::Part> parts = choose_parts(running); !parts.empty()) {
      const std::vector<std::int32_t> tokens = session_->run(parts);
      for (std::size_t i = 0; i < parts.size(); ++i) {
        if (tokens[i] < 0) {
          move_to_fallback(*parts[i].sequence, "overflowed float16");
        } else if ((parts[i].stream->cached += parts[i].count) == parts[i].sequence->length()) {
          parts[i].sequence->append_sampled(tokens[i]);
        }
      }
    }
    if (!moved.empty()) {
      fallback_->step(moved);
    }
  }

  void release(const Sequence& sequence) override {
    if (const auto stream = streams_.extract(&sequence)) {
      session_->cache().free(stream.mapped().pages);
      session_->cache().free(stream.mapped().source_pages);
    }
    if (moved_.erase(&sequence) > 0) {
      fallback_->release(sequence);
    }
  }

  Report report() const override {
    Report report = session_->report();
    if (prompts_) {
      prompts_->add_to(report);
    }
    if (const std::lock_guard lock(loading_); fallback_) {
      add_report_of("float32", fallback_->report(), report);
    }
    return report;
  }

 private:
  /// Runs the encoder, and the decoder's first run, which computes the keys and values of
  /// cross-attention. The tokens then run again in a row.
  void load_source(Sequence& sequence, PagedStream& stream) {
    const Tensors state = prompts_->run(sequence, prompts_->encode(sequence)).state;
    const auto sources = session_->sources();
    stream.source_tokens = sources.empty() ? 0 : state.at(sources[0].input).shape().at(2);
    const std::int64_t pages = PagedCache::pages_for(stream.source_tokens);
    most_source_pages_ =
        std::max(most_source_pages_, std::min(pages, session_->full_row().source_pages));
    const auto mask = state.find("encoder_attention_mask");
    if (mask != state.end() && std::ranges::count(to_doubles(mask->second, 0, mask->second.size()),
                                                  1) != stream.source_tokens) {
      move_to_fallback(sequence, "masks some of its encoder's tokens");
    } else if (pages > session_->full_row().source_pages ||
               !session_->cache().grow(stream.source_pages, stream.source_tokens)) {
      move_to_fallback(sequence, outgrew);
    } else if (!session_->cache().write_sources(sources, state, stream.source_pages)) {
      move_to_fallback(sequence, "overflowed float16");
    }
  }

  /// Streams that need one token come first, and prompts share the rest of the row in their order.
  std::vector<StepRow::Part> choose_parts(Sequences running) {
    std::vector<StepRow::Part> parts;
    for (Sequence* const sequence : running) {
      const auto stream = streams_.find(sequence);
      if (stream == streams_.end()) {
        continue;
      }
      if (sequence->length() > session_->positions() ||
          !session_->cache().grow(stream->second.pages, sequence->length())) {
        move_to_fallback(*sequence, outgrew);
      } else {
        parts.push_back({sequence, &stream->second, sequence->length() - stream->second.cached});
      }
    }
    if (const std::int64_t slots = session_->full_row().slots; std::ssize(parts) > slots) {
      std::rotate(parts.begin(), parts.begin() + turns_++ * slots % std::ssize(parts), parts.end());
      parts.resize(static_cast<std::size_t>(slots));
    }
    std::ranges::stable_partition(parts, [](const StepRow::Part& part) { return part.count == 1; });
    std::int64_t room = session_->full_row().tokens;
    for (StepRow::Part& part : parts) {
      part.count = std::min(part.count, room);
      room -= part.count;
    }
    std::erase_if(parts, [](const StepRow::Part& part) { return part.count == 0; });
    return parts;
  }

  void move_to_fallback(Sequence& sequence, std::string_view why) {
    release(sequence);
    setup_.diagnostics.warn(fmt::format(
        "a stream {}, so it went on with a float32 KV cache in host memory, which is far slower",
        why));
    try {
      if (!fallback_) {
        std::unique_ptr<Decoder> loaded =
            open_growing_decoder(fallback_setup_, std::make_unique<PromptRunner>(fallback_setup_));
        const std::lock_guard lock(loading_);
        fallback_ = std::move(loaded);
      }
      moved_.insert(&sequence);
      fallback_->start(sequence);
    } catch (const std::exception&) {
      sequence.failure = Failure::current();
    }
  }

  static SessionOptions in_float32(SessionOptions options) {
    options.precision.reset();
    options.trace_file.clear();
    return options;
  }

  static constexpr const char* outgrew = "outgrew the KV cache on the GPU";

  DecoderSetup setup_;
  std::unique_ptr<StepSession> session_;
  std::optional<PromptRunner> prompts_;
  std::unordered_map<const Sequence*, PagedStream> streams_;
  /// A stream's source is known only once it has started, so admission assumes the longest so far.
  std::int64_t most_source_pages_{};
  std::int64_t turns_{};  ///< Counts the steps that had more streams than slots.
  SessionOptions fallback_options_ = in_float32(setup_.session);
  DecoderSetup fallback_setup_{setup_.model, fallback_options_, setup_.options, setup_.diagnostics};
  mutable std::mutex loading_;
  std::unique_ptr<Decoder> fallback_;
  std::unordered_set<const Sequence*> moved_;
};

}  // namespace

std::variant<std::unique_ptr<Decoder>, std::string> open_paged_decoder(const DecoderSetup& setup) {
  auto opened = StepSession::open(setup);
  auto* const session = std::get_if<std::unique_ptr<StepSession>>(&opened);
  if (session == nullptr) {
    return std::get<std::string>(opened);
  }
  return *session ? std::make_unique<PagedDecoder>(setup, std::move(*session)) : nullptr;
}

}  // namespace shapelane::generation
