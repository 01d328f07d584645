#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include <shapelane/verdict.hpp>

#include "graph/analysis/conditions.hpp"
#include "graph/constants.hpp"
#include "graph/symbolic/program.hpp"

/// Proves from a model's graph that requests can be merged and padded without changing answers.
namespace shapelane::analysis {

/// The properties that an `Analysis` is asked to prove. A dimension is identified by its *label*,
/// which is its name in the model, or `input:axis` if it has none.
struct Question {
  std::set<std::string> batch{};  ///< If empty, the analysis chooses the batch dimension.
  /// If empty, the analysis tries each of the other dynamic dimensions.
  std::set<std::string> pad{};
  std::vector<double> pad_values{};    ///< The padding value of each input.
  std::vector<std::size_t> outputs{};  ///< The indices of the outputs that the proofs must cover.
};

/// The verdict on merging or padding along one dimension, and the limits within which it holds.
struct Proof {
  Finding finding{};
  /// The largest size of the dimension that the proof covers. The model may accept larger sizes.
  std::int64_t largest{symbolic::Expr::largest_size};
  Conditions conditions{};  ///< What a padding proof assumes about a request's elements.
};

/// The range of sizes that the graph supports on one input axis. For example, a table of 512
/// position embeddings limits a text to 512 tokens. A request outside the range usually fails, but
/// some graphs cut it to fit.
struct SizeLimit {
  std::size_t input;
  std::size_t axis;
  std::int64_t least;
  std::int64_t most;
};

/// Analyses a model's graph to find whether merging requests into a batch, and padding them, keep
/// every answer unchanged. It also tells whether the proofs cover a given request, and computes
/// that request's output shapes. Each dynamic dimension has an index, called its *symbol*.
/// Immutable.
class Analysis {
 public:
  Analysis(const ir::Model& model, ir::ConstantReader& reader, const Question& question);

  const Proof& merging() const { return merging_; }
  /// The verdict on all the dimensions in `Question::pad` or, if that is empty, on the dimensions
  /// that are proven. If none is proven, it is the worst of their verdicts.
  const Finding& padding() const { return padding_; }

  /// The size of each dynamic dimension in a request, indexed by symbol. Nothing if the proofs do
  /// not cover these sizes, or if the request supplies an optional input. `inputs` is in the
  /// model's order, with null for an optional input that is left out.
  std::optional<std::vector<std::int64_t>> sizes_of(std::span<const Tensor* const> inputs) const;
  /// The symbol of a dynamic input axis. Axes that the graph requires to be equal share a symbol.
  std::optional<std::size_t> symbol_at(std::size_t input, std::size_t axis) const;
  /// True if the request's values meet the conditions of the padding proofs. `sizes_of` must have
  /// accepted the request, and its inputs must be in host memory.
  bool may_pad(std::span<const Tensor* const> inputs) const;
  /// The largest size that the padding proof covers for the dimension with this label.
  std::int64_t largest_padded(const std::string& label) const;
  /// The positions of the inputs that the padding proofs rely on as masks.
  std::vector<std::size_t> mask_inputs() const;
  /// The limits that the graph puts on single axes, whatever the verdicts are.
  const std::vector<SizeLimit>& size_limits() const { return size_limits_; }
  bool covers_output(std::size_t output) const { return outputs_[output].has_value(); }

  /// `output_shape` and `batch_axis` need a covered output and a proven verdict.
  Shape output_shape(std::size_t output, std::span<const std::int64_t> sizes) const;
  std::size_t batch_axis(std::size_t output) const { return outputs_[output].value().batch_axis; }

 private:
  class Prover;

  /// The symbolic shape of an output that the proofs cover.
  struct Output {
    symbolic::Dims dims;
    std::size_t batch_axis{};
  };

  Proof merging_;
  std::vector<Proof> padded_;
  Finding padding_;
  std::vector<SizeLimit> size_limits_;
  std::vector<bool> optional_;
  std::vector<std::vector<std::size_t>> symbols_;
  std::size_t symbol_count_{};
  std::vector<symbolic::Constraint> constraints_;
  std::vector<std::optional<Output>> outputs_;
};

}  // namespace shapelane::analysis
