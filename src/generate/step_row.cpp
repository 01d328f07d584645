#include "generate/step_row.hpp"

#include <algorithm>
#include <array>

#include "graph/fused_operators.hpp"

namespace shapelane::generation {

using passes::StepInput;

StepRow::StepRow(const Sizes& sizes, const Tensor& cache, std::size_t outputs) : sizes_(sizes) {
  using enum DataType;
  const auto [tokens, slots, pages, source_pages, vocabulary] = sizes;
  inputs_ = {Tensor(int64, {tokens, 1}),
             Tensor(int32, {tokens}),
             Tensor(int32, {tokens}),
             Tensor(int32, {tokens}),
             Tensor(int32, {slots, pages}),
             Tensor(int32, {tokens}),
             Tensor(int32, {slots, source_pages}),
             Tensor(int32, {slots}),
             Tensor(float64, {slots, 3}),
             Tensor(int64, {slots, 2}),
             Tensor(int32, {slots, (vocabulary + 31) / 32}),
             cache};
  for (const Tensor& input : inputs_) {
    request_.inputs.push_back(&input);
  }
  for (std::size_t output = 0; output < outputs; ++output) {
    request_.outputs.push_back({output, {}, nullptr});
  }
  fill({});
}

void StepRow::fill(std::span<const Part> parts) {
  std::int64_t token = 0;
  for (std::int64_t slot = 0; const Part& part : parts) {
    for (std::int64_t i = 0; i < part.count; ++i) {
      fill_token(token++, slot, part, part.stream->cached + i);
    }
    row_of<std::int32_t>(StepInput::last_tokens, slot)[0] = static_cast<std::int32_t>(token - 1);
    fill_slot(slot++, part);
  }
  request_.load = {.requests = parts.size(),
                   .elements = static_cast<std::size_t>(sizes_.tokens),
                   .padding = static_cast<std::size_t>(sizes_.tokens - token),
                   .sequences = parts.size()};
  // An unused token writes nothing, and reads only the first key of the first slot.
  for (; token < sizes_.tokens; ++token) {
    row_of<std::int64_t>(StepInput::ids, token)[0] = 0;
    row_of<std::int32_t>(StepInput::entries, token)[0] = -1;
    for (const StepInput input : {StepInput::positions, StepInput::slots, StepInput::source_ends}) {
      row_of<std::int32_t>(input, token)[0] = 0;
    }
  }
  for (std::int64_t slot = std::ssize(parts); slot < sizes_.slots; ++slot) {
    row_of<double>(StepInput::sampling, slot)[0] = 0;
  }
}

template <class Element>
std::span<Element> StepRow::row_of(StepInput input, std::int64_t row) {
  Tensor& tensor = inputs_[static_cast<std::size_t>(input)];
  const auto width = static_cast<std::size_t>(tensor.shape().size() > 1 ? tensor.shape()[1] : 1);
  return tensor.values<Element>().subspan(static_cast<std::size_t>(row) * width, width);
}

void StepRow::fill_slot(std::int64_t slot, const Part& part) {
  const Sequence& sequence = *part.sequence;
  const kernels::Sampling& sampling = sequence.sampling;
  std::ranges::copy(part.stream->pages, row_of<std::int32_t>(StepInput::pages, slot).begin());
  std::ranges::copy(part.stream->source_pages,
                    row_of<std::int32_t>(StepInput::source_pages, slot).begin());
  std::ranges::copy(
      std::array{sampling.temperature,
                 static_cast<double>(std::min(sampling.top_k, sizes_.vocabulary)), sampling.top_p},
      row_of<double>(StepInput::sampling, slot).begin());
  std::ranges::copy(
      std::array{static_cast<std::int64_t>(sampling.seed), std::ssize(sequence.answer())},
      row_of<std::int64_t>(StepInput::seeds, slot).begin());
  const std::span<std::int32_t> bits = row_of<std::int32_t>(StepInput::suppressed, slot);
  std::ranges::fill(bits, 0);
  for (const std::int64_t token : sequence.suppressed_next(sizes_.vocabulary)) {
    bits[static_cast<std::size_t>(token / 32)] |= static_cast<std::int32_t>(1U << token % 32);
  }
}

void StepRow::fill_token(std::int64_t token, std::int64_t slot, const Part& part,
                         std::int64_t position) {
  const auto set = [&](StepInput input, std::int64_t value) {
    row_of<std::int32_t>(input, token)[0] = static_cast<std::int32_t>(value);
  };
  const std::int64_t page =
      part.stream->pages[static_cast<std::size_t>(position / fused::page_entries)];
  row_of<std::int64_t>(StepInput::ids, token)[0] =
      part.sequence->tokens[static_cast<std::size_t>(position)];
  set(StepInput::positions, position);
  set(StepInput::entries, page * fused::page_entries + position % fused::page_entries);
  set(StepInput::slots, slot);
  set(StepInput::source_ends, part.stream->source_tokens - 1);
}

}  // namespace shapelane::generation
