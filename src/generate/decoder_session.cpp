#include "generate/decoder_session.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include <shapelane/detail/introspection.hpp>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "compare/difference.hpp"
#include "graph/analysis/analysis.hpp"
#include "graph/passes/passes.hpp"
#include "model/model.hpp"
#include "model/rewrite.hpp"
#include "tensor/elements.hpp"
#include "tensor/numeric.hpp"

namespace shapelane::generation {
namespace {

std::span<std::int64_t> row_of(Tensor& tensor, std::size_t row) {
  const auto width = static_cast<std::size_t>(tensor.shape()[1]);
  return tensor.values<std::int64_t>().subspan(row * width, width);
}

Tensor token_input(TokenInput role, const TokenBatch& batch) {
  switch (role) {
    case TokenInput::ids:
      return batch.ids;
    case TokenInput::mask:
      return batch.mask;
    case TokenInput::positions:
      return batch.positions;
    case TokenInput::token_types:
      return {DataType::int64, batch.ids.shape()};
    default:
      std::vector<std::int64_t> entries(static_cast<std::size_t>(batch.count));
      std::iota(entries.begin(), entries.end(), batch.past);
      return {{batch.count}, entries};
  }
}

Tensor as_type(const Tensor& tensor, DataType type) {
  return tensor.type() == type ? tensor : convert(tensor, type);
}

}  // namespace

TokenBatch::TokenBatch(std::size_t rows, std::int64_t cache_entries, std::int64_t token_count)
    : past(cache_entries),
      count(token_count),
      ids(DataType::int64, {static_cast<std::int64_t>(rows), count}),
      positions(DataType::int64, ids.shape()),
      mask(DataType::int64, {ids.shape()[0], past + count}) {}

void TokenBatch::set_row(std::size_t row, std::span<const std::int64_t> tokens, std::int64_t cached,
                         std::int64_t first) {
  std::ranges::copy(tokens, row_of(ids, row).begin());
  const std::span<std::int64_t> numbered = row_of(positions, row).first(tokens.size());
  std::iota(numbered.begin(), numbered.end(), cached);
  std::fill_n(row_of(mask, row).begin() + first, cached, 1);
  std::fill_n(row_of(mask, row).begin() + past, tokens.size(), 1);
}

std::span<float> DecoderOutputs::logits_of(std::size_t row) {
  const auto vocabulary = static_cast<std::size_t>(logits.shape()[1]);
  return logits.values<float>().subspan(row * vocabulary, vocabulary);
}

DecoderSession::DecoderSession(DecoderGraph graph, const SessionOptions& options)
    : graph_(std::move(graph)),
      tolerance_(options.tolerance),
      // Exports compute the same head sizes in every layer, which costs a step hundreds of nodes.
      session_(with_optional_pass(graph_.model, passes::fold_shapes), options) {}

DecoderOutputs DecoderSession::run(const TokenBatch& batch, Tensors state) const {
  add_token_inputs(graph_.signature, batch, state);
  Tensors outputs = session_.run(state);
  const Tensor logits = outputs.extract(graph_.signature.logits).mapped();
  if (logits.shape().size() != 2 || logits.shape()[0] != batch.ids.shape()[0]) {
    fail(ErrorCode::bad_model, fmt::format("the decoder gave logits of {} for tokens of {}",
                                           describe(logits.shape()), describe(batch.ids.shape())));
  }
  return {as_type(logits, DataType::float32), std::move(outputs)};
}

DecoderOutputs DecoderSession::run_prompt(std::span<const std::int64_t> tokens,
                                          Tensors sources) const {
  for (const StateInput& input : graph_.signature.state) {
    if (!sources.contains(input.info.name)) {
      sources[input.info.name] = Tensor(input.info.type, shape_for(input, 0).value());
    }
  }
  TokenBatch batch(1, 0, std::ssize(tokens));
  batch.set_row(0, tokens, 0, 0);
  return run(batch, std::move(sources));
}

bool DecoderSession::logits_agree(std::span<const float> actual,
                                  std::span<const float> expected) const {
  const auto is_narrow = [](const TensorInfo& output) { return bits_of(output.type) <= 16; };
  const ComputeType precision =
      std::max(introspection::precision_of(session_),
               std::ranges::any_of(graph_.model.outputs(), is_narrow) ? ComputeType::float16
                                                                      : ComputeType());
  const auto view = [](std::span<const float> row) {
    return Tensor::borrow(DataType::float32, {std::ssize(row)}, row.data());
  };
  return OutputComparator(tolerance_, precision).measure("", view(actual), view(expected)).agrees;
}

void add_token_inputs(const DecoderSignature& signature, const TokenBatch& batch, Tensors& inputs) {
  for (const auto& [role, input] : signature.token_inputs) {
    inputs[input.name] = as_type(token_input(role, batch), input.type);
  }
}

SessionOptions inner_options(SessionOptions options, bool runs_steps) {
  options.no_batch = true;
  if (!runs_steps) {
    options.trace_file.clear();
  }
  return options;
}

Verdict merging_verdict(const DecoderSetup& setup, const DecoderGraph& step) {
  if (setup.session.no_batch) {
    return Verdict::unsafe;
  }
  Finding finding{Verdict::unsafe, {}, "the decoder has a fixed batch size"};
  if (const auto& shape = step.signature.token_inputs.at(TokenInput::ids).shape;
      !shape || shape->empty() || !shape->front().size) {
    analysis::Question question{.pad_values = std::vector<double>(step.model.inputs().size()),
                                .outputs = std::vector<std::size_t>(step.model.outputs().size())};
    std::iota(question.outputs.begin(), question.outputs.end(), std::size_t{});
    ir::ConstantReader reader = constant_reader(step.model);
    finding = analysis::Analysis(step.model.impl().ir, reader, question).merging().finding;
  }
  if (finding.verdict == Verdict::unsafe) {
    setup.diagnostics.note("streams do not share steps, because " + finding.reason);
  }
  return finding.verdict;
}

std::uint64_t cache_bytes_per_token(const DecoderSignature& step) {
  std::uint64_t bytes = 0;
  for (const StateInput& input : step.state) {
    if (const auto shape = shape_for(input, 1);
        shape && !input.output.empty() && input.length_axis) {
      bytes += byte_count(input.info.type, element_count(*shape));
    }
  }
  return bytes;
}

}  // namespace shapelane::generation
