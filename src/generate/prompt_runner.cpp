#include "generate/prompt_runner.hpp"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "base/text.hpp"
#include "graph/passes/passes.hpp"
#include "model/model.hpp"
#include "model/rewrite.hpp"

namespace shapelane::generation {
namespace {

void add_new_messages(const std::vector<std::string>& messages, std::vector<std::string>& list) {
  for (const std::string& message : messages) {
    if (std::ranges::count(list, message) == 0) {
      list.push_back(message);
    }
  }
}

/// ONNX Runtime's fused attention for the CPU works in blocks that stay in the processor's cache.
/// That matters for an encoder's long inputs, such as Whisper's 1,500 frames.
Model with_fused_attention(const Model& encoder) {
  // The fusion relies on constants, which a request could replace through an optional input.
  if (std::ranges::any_of(encoder.inputs(), &TensorInfo::optional)) {
    return encoder;
  }
  return with_optional_pass(encoder, passes::fuse_attention);
}

}  // namespace

void add_report_of(const char* name, const Report& part, Report& report) {
  for (Report::Lane lane : part.lanes) {
    lane.shapes = fmt::format("{}: {}", name, lane.shapes);
    report.lanes.push_back(std::move(lane));
  }
  for (const auto& [provider, count] : part.nodes) {
    report.nodes[provider] += count;
  }
  if (part.provider != report.provider) {
    report.warnings.push_back(fmt::format("the {} runs on {}", name, part.provider));
  }
  if (report.device_error.empty()) {
    report.device_error = part.device_error;
  }
  add_new_messages(part.warnings, report.warnings);
  add_new_messages(part.notes, report.notes);
}

PromptRunner::PromptRunner(const DecoderSetup& setup)
    : model_(setup.model),
      decoder_(model_.prompt, inner_options(setup.session, !model_.step || model_.shares_graph())) {
  if (model_.encoder) {
    const bool on_cpu = decoder_.session().report().provider == "cpu";
    encoder_.emplace(on_cpu ? with_fused_attention(*model_.encoder) : *model_.encoder,
                     inner_options(setup.session, false));
  }
}

Tensors PromptRunner::encode(const Sequence& sequence) const {
  Tensors encoded = encoder_ ? encoder_->run(sequence.source) : Tensors();
  encoded.insert(sequence.source.begin(), sequence.source.end());
  return encoded;
}

DecoderOutputs PromptRunner::run(const Sequence& sequence, const Tensors& encoded) const {
  const auto sources_for = [&](const DecoderGraph& graph) {
    Tensors sources;
    for (const StateInput& input : graph.signature.state) {
      if (const auto value = encoded.find(source_of(model_, input.info.name));
          value != encoded.end()) {
        sources[input.info.name] = value->second;
      }
    }
    return sources;
  };
  DecoderOutputs outputs = decoder_.run_prompt(sequence.tokens, sources_for(model_.prompt));
  if (model_.step) {
    Tensors state = sources_for(*model_.step);
    for (const StateInput& input : model_.step->signature.state) {
      const std::string& name = input.info.name;
      if (!state.contains(name)) {
        state[name] = outputs.state.at(input.output.empty() ? present_name(name) : input.output);
      }
    }
    outputs.state = std::move(state);
  }
  return outputs;
}

void PromptRunner::add_to(Report& report) const {
  add_report_of("prompt", decoder_.session().report(), report);
  if (encoder_) {
    add_report_of("encoder", encoder_->report(), report);
  }
}

Report PromptRunner::report_with(const DecoderSession& step) const {
  Report report = step.session().report();
  if (&step != &decoder_) {
    add_to(report);
  } else if (encoder_) {
    add_report_of("encoder", encoder_->report(), report);
  }
  return report;
}

}  // namespace shapelane::generation
