#include "graph/analysis/analysis.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "graph/analysis/find_conditions.hpp"
#include "graph/symbolic/inference.hpp"

namespace shapelane::analysis {
namespace {

using namespace symbolic;  // NOLINT(google-build-using-namespace)

/// The largest size of `symbol` for which `falling`, which has no other symbol, is at least zero.
std::int64_t largest_allowed(const Expr& falling, std::size_t symbol) {
  std::vector<std::int64_t> sizes(symbol + 1);
  std::int64_t low = 0;
  for (std::int64_t high = Expr::largest_size; low < high;) {
    sizes[symbol] = low + (high - low + 1) / 2;
    if (falling.evaluate(sizes).value_or(-1) >= 0) {
      low = sizes[symbol];
    } else {
      high = sizes[symbol] - 1;
    }
  }
  return low;
}

/// The range of `symbol` that meets the constraints in which it is the only symbol.
std::pair<std::int64_t, std::int64_t> allowed_range(const Program& program, std::size_t symbol) {
  std::int64_t least = 0;
  std::int64_t most = Expr::largest_size;
  for (const auto& [value, is_equality, node] : program.constraints) {
    if (is_equality || value.symbols() != std::vector{symbol}) {
      continue;
    }
    if (value.grows_with(symbol)) {
      least = std::max(least, largest_allowed(-1 - value, symbol) + 1);
    } else if ((0 - value).grows_with(symbol)) {
      most = std::min(most, largest_allowed(value, symbol));
    }
  }
  return {least, most};
}

bool is_named_batch(std::string label) {
  std::ranges::transform(label, label.begin(), [](unsigned char c) { return std::tolower(c); });
  return label.find("batch") != std::string::npos;
}

}  // namespace

/// Makes the proofs, and fills in an `Analysis`.
class Analysis::Prover {
 public:
  Prover(Analysis& result, const ir::Model& model, ir::ConstantReader& reader,
         const Question& question)
      : result_(result),
        question_(question),
        inputs_(ir::request_inputs(model)),
        program_(infer_shapes(model, reader, question.batch)),
        weights_(reader) {
    result.symbols_ = program_.symbols;
    result.constraints_ = program_.constraints;
    result.outputs_.resize(program_.outputs.size());
    for (const std::size_t output : question.outputs) {
      outputs_.push_back(program_.outputs[output]);
      result.outputs_[output] = Output{outputs_.back()->dims};
    }
    for (std::size_t input = 0; input < inputs_.size(); ++input) {
      result.optional_.push_back(inputs_[input].optional);
      for (std::size_t axis = 0; !inputs_[input].optional && axis < program_.symbols[input].size();
           ++axis) {
        if (const std::size_t symbol = program_.symbols[input][axis]; symbol != no_axis) {
          labels_[symbol].insert(label_of(inputs_[input], axis));
          result.symbol_count_ = std::max(result.symbol_count_, symbol + 1);
          if (const auto [least, most] = allowed_range(program_, symbol);
              least > 1 || most < Expr::largest_size) {
            result.size_limits_.push_back({input, axis, least, most});
          }
        }
      }
    }
  }

  void run() {
    const std::optional<std::size_t> batch =
        question_.batch.empty() ? choose_batch() : symbol_of(*question_.batch.begin());
    result_.merging_ = batch ? prove(*batch, Purpose::merging, question_.batch)
                             : Proof{{.reason = "no input has a dynamic batch dimension"}};
    std::vector<Proof> proofs;
    for (const auto& [symbol, labels] : labels_) {
      const auto is_asked = [&](const std::string& label) { return question_.pad.contains(label); };
      if (question_.pad.empty() ? symbol != batch : std::ranges::any_of(labels, is_asked)) {
        proofs.push_back(prove(symbol, Purpose::padding, question_.pad));
      }
    }
    for (const std::string& label : question_.pad) {
      if (!symbol_of(label)) {
        proofs.push_back(
            {{Verdict::unknown, {label}, "only an optional input has that dimension"}});
      }
    }
    conclude(std::move(proofs));
  }

 private:
  std::optional<std::size_t> symbol_of(const std::string& label) const {
    const auto found = std::ranges::find_if(
        labels_, [&](const auto& each) { return each.second.contains(label); });
    return found == labels_.end() ? std::nullopt : std::optional(found->first);
  }

  /// The dimension that is called a batch, or else the first dynamic leading axis.
  std::optional<std::size_t> choose_batch() const {
    for (const auto& [symbol, labels] : labels_) {
      if (std::ranges::any_of(labels, [](const std::string& label) {
            return is_named_batch(label) && label.find(':') == std::string::npos;
          })) {
        return symbol;
      }
    }
    for (const std::vector<std::size_t>& axes : program_.symbols) {
      if (!axes.empty() && labels_.contains(axes[0])) {
        return axes[0];
      }
    }
    return std::nullopt;
  }

  void conclude(std::vector<Proof> proofs) {
    const auto verdict = [](const Proof& proof) { return proof.finding.verdict; };
    const auto failed = [&](const Proof& proof) { return verdict(proof) != Verdict::proven; };
    if (question_.pad.empty() && !std::ranges::all_of(proofs, failed)) {
      std::erase_if(proofs, failed);
    }
    if (proofs.empty()) {
      result_.padding_.reason = "no input has a dynamic dimension to pad";
    } else if (std::ranges::any_of(proofs, failed)) {
      result_.padding_ = std::ranges::max_element(proofs, {}, verdict)->finding;
    } else {
      result_.padding_.verdict = Verdict::proven;
      std::vector<std::string> reasons;
      for (const Proof& proof : proofs) {
        std::ranges::copy(proof.finding.dimensions,
                          std::back_inserter(result_.padding_.dimensions));
        if (!proof.finding.reason.empty()) {
          reasons.push_back(proof.finding.reason);
        }
      }
      result_.padding_.reason = fmt::format("{}", fmt::join(reasons, "; "));
      result_.padded_ = std::move(proofs);
    }
  }

  /// `asked` holds the labels that will be changed together, unless it is empty.
  Proof prove(std::size_t symbol, Purpose purpose, const std::set<std::string>& asked) {
    const std::set<std::string>& labels = labels_.at(symbol);
    Proof proof{{Verdict::proven, {labels.begin(), labels.end()}}};
    try {
      const TrackedProgram tracked = track(program_, outputs_, symbol, purpose);
      if (tracked.obstacle) {
        throw Obstacle(*tracked.obstacle);
      }
      if (purpose == Purpose::merging) {
        note_batch_axes(tracked);
      } else {
        proof.conditions = prove_values(tracked, symbol);
      }
      if (!asked.empty() && !std::ranges::includes(asked, labels)) {
        throw Obstacle(Verdict::unknown, nullptr,
                       fmt::format("the graph needs one size for {}", fmt::join(labels, " and ")));
      }
      proof.largest = largest_size(symbol);
      proof.finding.reason = describe_limits(proof);
    } catch (const Obstacle& obstacle) {
      proof.finding.verdict = obstacle.verdict;
      proof.finding.reason = obstacle.reason;
    }
    return proof;
  }

  void note_batch_axes(const TrackedProgram& tracked) {
    for (const Ref input : program_.inputs) {
      if (tracked.by_value[input->id].axes.size() > 1) {
        throw Obstacle(Verdict::unknown, nullptr,
                       "an input has the batch dimension on several axes");
      }
    }
    for (const std::size_t output : question_.outputs) {
      result_.outputs_[output].value().batch_axis =
          tracked.by_value[program_.outputs[output]->id].axes.at(0).axis;
    }
  }

  Conditions prove_values(const TrackedProgram& tracked, std::size_t symbol) {
    auto found = find_conditions({program_, tracked, symbol, question_.pad_values}, weights_);
    if (const Obstacle* const obstacle = std::get_if<Obstacle>(&found)) {
      throw Obstacle(*obstacle);
    }
    // The proof takes each tracked axis to have a real position.
    std::vector<Constraint>& constraints = result_.constraints_;
    for (const Ref value : tracked.live) {
      for (const TrackedAxis& axis : tracked.by_value[value->id].axes) {
        if (axis.extent.lower() < 1 &&
            std::ranges::count(constraints, axis.extent - 1, &Constraint::value) == 0) {
          constraints.push_back({axis.extent - 1, false, value->node});
        }
      }
    }
    return std::get<Conditions>(std::move(found));
  }

  /// A request meets the constraints, and so must its batch, in which `symbol` is larger.
  std::int64_t largest_size(std::size_t symbol) const {
    std::int64_t largest = Expr::largest_size;
    for (const Constraint& constraint : program_.constraints) {
      const Expr& value = constraint.value;
      if (!value.depends_on(symbol) || (!constraint.is_equality && value.grows_with(symbol))) {
        continue;
      }
      if (constraint.is_equality || value.symbols().size() > 1 || !(0 - value).grows_with(symbol)) {
        throw Obstacle(Verdict::unknown, constraint.node,
                       "takes only some sizes of " + quote(*labels_.at(symbol).begin()));
      }
      largest = std::min(largest, largest_allowed(value, symbol));
    }
    return largest;
  }

  std::string describe_limits(const Proof& proof) const {
    std::vector<std::string> clauses = proof.conditions.describe(inputs_);
    if (proof.largest < Expr::largest_size) {
      clauses.push_back(
          fmt::format("{} is at most {}", quote(proof.finding.dimensions.front()), proof.largest));
    }
    return clauses.empty() ? ""
                           : fmt::format("for requests in which {}", fmt::join(clauses, ", and "));
  }

  Analysis& result_;
  const Question& question_;
  std::vector<TensorInfo> inputs_;
  Program program_;
  WeightBounds weights_;
  std::vector<Ref> outputs_;
  std::map<std::size_t, std::set<std::string>> labels_;  ///< By symbol, of the required inputs.
};

Analysis::Analysis(const ir::Model& model, ir::ConstantReader& reader, const Question& question) {
  try {
    Prover(*this, model, reader, question).run();
  } catch (const Unsupported&) {
    padding_ = {.reason = "the graph computes sizes that are too large to follow"};
    merging_ = {padding_};
    padded_.clear();
  }
}

std::optional<std::vector<std::int64_t>> Analysis::sizes_of(
    std::span<const Tensor* const> inputs) const {
  std::vector<std::int64_t> sizes(symbol_count_);
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    if (optional_[input] != (inputs[input] == nullptr)) {
      return std::nullopt;
    }
    for (std::size_t axis = 0; !optional_[input] && axis < symbols_[input].size(); ++axis) {
      const std::size_t symbol = symbols_[input][axis];
      const std::int64_t size = inputs[input]->shape()[axis];
      if (symbol == no_axis) {
        continue;
      }
      if (size < 1 || size > Expr::largest_size || (sizes[symbol] != 0 && sizes[symbol] != size)) {
        return std::nullopt;
      }
      sizes[symbol] = size;
    }
  }
  const auto holds = [&](const Constraint& constraint) {
    const std::int64_t value = constraint.value.evaluate(sizes).value_or(-1);
    return constraint.is_equality ? value == 0 : value >= 0;
  };
  return std::ranges::all_of(constraints_, holds) ? std::optional(std::move(sizes)) : std::nullopt;
}

std::optional<std::size_t> Analysis::symbol_at(std::size_t input, std::size_t axis) const {
  const bool is_known =
      input < symbols_.size() && axis < symbols_[input].size() && symbols_[input][axis] != no_axis;
  return is_known ? std::optional(symbols_[input][axis]) : std::nullopt;
}

bool Analysis::may_pad(std::span<const Tensor* const> inputs) const {
  return std::ranges::all_of(padded_,
                             [&](const Proof& proof) { return proof.conditions.hold_for(inputs); });
}

std::vector<std::size_t> Analysis::mask_inputs() const {
  std::vector<std::size_t> inputs;
  for (const Proof& proof : padded_) {
    for (const Conditions::Mask& mask : proof.conditions.masks) {
      inputs.push_back(mask.input);
    }
  }
  return inputs;
}

std::int64_t Analysis::largest_padded(const std::string& label) const {
  const auto names_it = [&](const Proof& proof) {
    return std::ranges::count(proof.finding.dimensions, label) > 0;
  };
  const auto proof = std::ranges::find_if(padded_, names_it);
  return proof == padded_.end() ? Expr::largest_size : proof->largest;
}

Shape Analysis::output_shape(std::size_t output, std::span<const std::int64_t> sizes) const {
  Shape shape;
  shape.reserve(outputs_[output].value().dims.size());
  for (const Expr& size : outputs_[output].value().dims) {
    shape.push_back(size.evaluate(sizes).value());
  }
  return shape;
}

}  // namespace shapelane::analysis
