#include "setup/proofs.hpp"

#include <algorithm>

#include <shapelane/detail/introspection.hpp>

#include "base/text.hpp"
#include "tensor/elements.hpp"

namespace shapelane {

analysis::Question question_for(const Setup& setup) {
  const SessionOptions& options = setup.options;
  analysis::Question question{.batch = setup.batched};
  std::ranges::set_difference(setup.padded, setup.batched,
                              std::inserter(question.pad, question.pad.end()));
  for (const TensorInfo& input : setup.model.inputs()) {
    const auto given = options.pad_values.find(input.name);
    question.pad_values.push_back(given == options.pad_values.end() ? 0 : given->second);
  }
  for (std::size_t output = 0; output < setup.model.outputs().size(); ++output) {
    if (options.outputs.empty() || setup.is_state_output(output) ||
        std::ranges::count(options.outputs, setup.model.outputs()[output].name) > 0) {
      question.outputs.push_back(output);
    }
  }
  return question;
}

void apply_analysis(Setup& setup) {
  if (is_outline(setup.model)) {
    setup.merging.reason = setup.padding.reason = "the compiled model's ONNX file is not there";
    return;
  }
  const Model::Impl& model = setup.model.impl();
  ir::ConstantReader reader = constant_reader(setup.model);
  const analysis::Analysis& analysis =
      setup.analysis.emplace(model.ir, reader, question_for(setup));
  setup.merging = analysis.merging().finding;
  setup.padding = analysis.padding();
  for (Finding* const finding : {&setup.merging, &setup.padding}) {
    if (const auto obstacle = obstacle_to_packing(setup.model);
        obstacle && finding->verdict == Verdict::proven) {
      *finding = {Verdict::unknown, finding->dimensions,
                  *obstacle + ", which cannot be put into a batch"};
    } else if (finding->verdict != Verdict::proven && !finding->dimensions.empty() &&
               introspection::is_quantized(setup.model)) {
      finding->reason +=
          "; if the float model has this proof, `shapelane quantize` makes a model that keeps it";
    }
  }

  const SessionOptions& options = setup.options;
  if (options.no_batch || options.no_auto_batch || !options.compiled_folder.empty()) {
    return;
  }
  // A dimension that the user pads keeps its buckets, and is not merged along.
  const auto is_padded = [&](const std::string& label) { return setup.padded.contains(label); };
  if (options.batch.empty() && setup.merging.verdict == Verdict::proven &&
      std::ranges::none_of(setup.merging.dimensions, is_padded)) {
    setup.batched.insert(setup.merging.dimensions.begin(), setup.merging.dimensions.end());
  }
  if (options.pad.empty() && setup.padding.verdict == Verdict::proven) {
    setup.padded.insert(setup.padding.dimensions.begin(), setup.padding.dimensions.end());
  }
}

std::optional<std::string> obstacle_to_packing(const Model& model) {
  for (const auto* infos : {&model.inputs(), &model.outputs()}) {
    for (const TensorInfo& info : *infos) {
      if (info.type != DataType::undefined && !can_pack(info.type)) {
        return fmt::format("{} is of type {}", quote(info.name), to_string(info.type));
      }
    }
  }
  return std::nullopt;
}

}  // namespace shapelane
