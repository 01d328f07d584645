#include "generate/generative_model.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "graph/passes/decoder_passes.hpp"
#include "model/model.hpp"
#include "model/rewrite.hpp"
#include "onnx/wire.hpp"
#include "tensor/elements.hpp"

namespace shapelane::generation {
namespace {

/// One decoder of an export, before its outputs are chosen.
struct SourceGraph {
  Model file;
  ir::Model graph;
  DecoderSignature signature;
};

/// An encoder of audio or images shortens its input. Optimum still gives the length of its mask and
/// the length of its output one name, which would claim that they are equal.
void rename_mask_length(ir::Graph& decoder) {
  for (ir::ValueInfo& input : decoder.inputs) {
    if (input.name == "encoder_attention_mask" && input.shape && input.shape->size() == 2 &&
        !input.shape->back().size) {
      input.shape->back().name = "encoder_mask_length";
      input.encoded = {};
    }
  }
}

SourceGraph read_decoder(const Model& file, bool with_past, const std::optional<Model>& encoder) {
  ir::Model graph = passes::select_branch(file.impl().ir, with_past).value_or(file.impl().ir);
  if (encoder && !index_of(encoder->inputs(), "input_ids")) {
    rename_mask_length(graph.graph);
  }
  const std::vector<std::string> outputs = names_of(graph.graph.outputs);
  graph = passes::keep_outputs(std::move(graph), outputs);
  DecoderSignature signature =
      prefix_errors(file.impl().display_name, [&] { return find_decoder_signature(graph); });
  return {file, std::move(graph), std::move(signature)};
}

/// Keeps the last position's logits and `outputs`.
DecoderGraph with_only(const SourceGraph& source, std::vector<std::string> outputs) {
  outputs.push_back(source.signature.logits);
  ir::ConstantReader reader = constant_reader(source.file);
  const ir::Model graph = passes::keep_last_logits(passes::keep_outputs(source.graph, outputs),
                                                   source.signature.logits, reader);
  DecoderGraph decoder{with_extended_graph(source.file, graph), source.signature};
  const auto is_gone = [&](const TensorInfo& input) {
    return !index_of(decoder.model.inputs(), input.name);
  };
  std::erase_if(decoder.signature.token_inputs,
                [&](const auto& entry) { return is_gone(entry.second); });
  std::erase_if(decoder.signature.state,
                [&](const StateInput& input) { return is_gone(input.info); });
  decoder.signature.logits = passes::last_logits_output;
  return decoder;
}

/// The outputs from which the steps' state comes. With `first`, that includes the state which only
/// the prompt computes.
std::vector<std::string> state_outputs(const DecoderSignature& step, bool first) {
  std::vector<std::string> outputs;
  for (const StateInput& input : step.state) {
    if (first || !input.output.empty()) {
      outputs.push_back(input.output.empty() ? present_name(input.info.name) : input.output);
    }
  }
  return outputs;
}

/// `encoder_inputs` is empty for a model without an encoder.
Model declare_request(const Model& decoder, std::vector<TensorInfo> encoder_inputs) {
  const auto tokens = [](const char* name, bool optional) {
    return TensorInfo{name, DataType::int64, {{{1}, {.name = "length"}}}, optional};
  };
  std::vector<TensorInfo> inputs = std::move(encoder_inputs);
  const bool has_ids = index_of(inputs, "input_ids").has_value();
  for (TensorInfo& input : inputs) {
    input.optional = input.optional || (has_ids && input.name == "attention_mask");
    if (input.shape && !input.shape->empty()) {
      input.shape->front() = {1};
    }
  }
  if (inputs.empty()) {
    inputs = {tokens("input_ids", false), tokens("attention_mask", true),
              tokens("position_ids", true)};
  } else {
    inputs.push_back(tokens(decoder_prompt_input, true));
  }
  return Model::Impl::wrap({.file = decoder.file(),
                            .display_name = decoder.impl().display_name,
                            .inputs = std::move(inputs)});
}

std::vector<TensorInfo> encoder_inputs(const std::optional<Model>& encoder,
                                       const DecoderSignature& prompt) {
  if (encoder) {
    return encoder->inputs();
  }
  std::vector<TensorInfo> inputs;
  if (prompt.token_inputs.at(TokenInput::ids).name == decoder_prompt_input) {
    for (const StateInput& input : prompt.state) {
      if (input.output.empty() && present_name(input.info.name).empty()) {
        inputs.push_back(input.info);
      }
    }
  }
  return inputs;
}

/// Why the steps cannot continue from the prompt's outputs. Empty if they can.
std::string obstacle_to_cache(const GenerativeModel& model, const SourceGraph& prompt,
                              const DecoderSignature& step) {
  if (state_outputs(step, false).empty()) {
    return "no output extends one of the decoder's inputs";
  }
  for (const StateInput& input : step.state) {
    const std::string output = input.output.empty() ? present_name(input.info.name) : input.output;
    if (std::ranges::count(prompt.graph.graph.outputs, output, &ir::ValueInfo::name) == 0 &&
        source_of(model, input.info.name).empty()) {
      return fmt::format("no output gives the input {}", quote(input.info.name));
    }
  }
  return {};
}

/// Every other input of the prompt's graph is taken to be a cache, which starts empty.
void require_known_inputs(const GenerativeModel& model) {
  for (const StateInput& input : model.prompt.signature.state) {
    const std::string& name = input.info.name;
    const bool is_cache =
        !input.output.empty() ||
        (is_float(input.info.type) && input.length_axis && !name.starts_with("encoder_"));
    if (source_of(model, name).empty() && !(is_cache && shape_for(input, 0))) {
      fail(ErrorCode::bad_model,
           fmt::format("{} has the input {}, for which generation has no value: {}",
                       model.prompt.model.impl().display_name, quote(name), describe(input.info)),
           name.starts_with("encoder_") ? "keep encoder_model.onnx beside the decoder"
                                        : "export the model again with a recent Optimum");
    }
  }
}

Model running_in_turns(const Model& model) {
  Model::Impl copy = model.impl();
  copy.runs_in_turns = true;
  return Model::Impl::wrap(std::move(copy));
}

GenerativeModel read_export(const ExportFiles& files) {
  Model file(files.decoder);
  const bool is_merged = passes::select_branch(file.impl().ir, true).has_value();
  const bool shares_graph = !is_merged && files.decoder_with_past.empty();
  if (!shares_graph || !files.encoder.empty()) {
    file = running_in_turns(file);
  }
  const std::optional<Model> encoder =
      files.encoder.empty() ? std::nullopt : std::optional(running_in_turns(Model(files.encoder)));
  const SourceGraph prompt = read_decoder(file, false, encoder);
  const Model step_file =
      shares_graph || is_merged ? file : running_in_turns(Model(files.decoder_with_past));
  const SourceGraph step = shares_graph ? prompt : read_decoder(step_file, true, encoder);
  const std::vector<TensorInfo> sources = encoder_inputs(encoder, prompt.signature);

  GenerativeModel model{.encoder = encoder,
                        .prompt = {file, {}},
                        .is_encoder_decoder = !sources.empty(),
                        .request_signature = declare_request(file, sources),
                        .config = read_generation_config(files)};
  model.why_no_cache = obstacle_to_cache(model, prompt, step.signature);
  if (model.why_no_cache.empty()) {
    model.prompt = with_only(prompt, state_outputs(step.signature, true));
    model.step =
        shares_graph ? model.prompt : with_only(step, state_outputs(step.signature, false));
  } else {
    model.prompt = with_only(prompt, {});
  }
  require_known_inputs(model);

  const std::vector<TensorInfo>& outputs = model.prompt.model.outputs();
  const TensorInfo& logits = outputs[index_of(outputs, passes::last_logits_output).value()];
  model.vocabulary = logits.shape.value().back().size;
  std::optional<std::int64_t>& positions = model.config.decoder_positions;
  if (const auto rows = position_table_rows(step.graph, step.signature)) {
    positions = std::min(*rows, positions.value_or(*rows));
  }
  return model;
}

}  // namespace

GenerativeModel read_generative_model(const ExportFiles& files) {
  try {
    return read_export(files);
  } catch (const wire::Malformed&) {
    fail(ErrorCode::bad_model, quote_path(files.decoder) + " has a damaged attribute or weight",
         "export or download it again");
  }
}

std::string source_of(const GenerativeModel& model, const std::string& decoder_input) {
  if (!model.is_encoder_decoder) {
    return {};
  }
  if (model.encoder && index_of(model.encoder->outputs(), decoder_input)) {
    return decoder_input;
  }
  if (model.encoder && decoder_input == "encoder_hidden_states") {
    return model.encoder->outputs().at(0).name;
  }
  const std::string name =
      decoder_input == "encoder_attention_mask" ? "attention_mask" : decoder_input;
  return index_of(model.request_signature.inputs(), name) ? name : "";
}

}  // namespace shapelane::generation
