#include "session/packed_models.hpp"

#include <algorithm>
#include <set>

#include "base/files.hpp"
#include "base/json.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "cache/model_cache.hpp"
#include "graph/analysis/obstacle.hpp"
#include "graph/passes/pack_ragged.hpp"
#include "graph/passes/pack_tokens.hpp"
#include "graph/passes/passes.hpp"
#include "model/fingerprint.hpp"
#include "model/rewrite.hpp"
#include "packing/row_sizes.hpp"
#include "setup/proofs.hpp"
#include "tensor/elements.hpp"

namespace shapelane {
namespace {

using RowSizes = std::set<std::int64_t>;

Json layout_to_json(const passes::RowLayout& layout) {
  Json json = {{"tokens", layout.tokens},
               {"slots", layout.slots},
               {"shortest", layout.shortest},
               {"longest", layout.longest},
               {"inputs", layout.inputs},
               {"indices", layout.indices},
               {"outputs", Json::array()},
               {"masks", Json::array()},
               {"unmasked", layout.conditions.unmasked},
               {"finite", layout.conditions.finite}};
  for (const passes::RowLayout::Output& output : layout.outputs) {
    json["outputs"].push_back({output.index, output.by_token});
  }
  for (const analysis::Conditions::Mask& mask : layout.conditions.masks) {
    json["masks"].push_back({mask.input, mask.axis, mask.on, mask.off});
  }
  return json;
}

passes::RowLayout layout_from_json(const Json& json) {
  passes::RowLayout layout;
  json.at("tokens").get_to(layout.tokens);
  json.at("slots").get_to(layout.slots);
  json.at("shortest").get_to(layout.shortest);
  json.at("longest").get_to(layout.longest);
  json.at("inputs").get_to(layout.inputs);
  json.at("indices").get_to(layout.indices);
  json.at("unmasked").get_to(layout.conditions.unmasked);
  json.at("finite").get_to(layout.conditions.finite);
  for (const Json& output : json.at("outputs")) {
    layout.outputs.push_back({output.at(0).get<std::size_t>(), output.at(1).get<bool>()});
  }
  for (const Json& mask : json.at("masks")) {
    layout.conditions.masks.push_back({mask.at(0).get<std::size_t>(), mask.at(1).get<std::size_t>(),
                                       mask.at(2).get<double>(), mask.at(3).get<double>()});
  }
  return layout;
}

cache::Key packed_outline_key(std::int64_t tokens) {
  cache::Key key = cache::outline_key;
  key["pack"] = std::to_string(tokens);
  return key;
}

PackedModel load_packed_outline(const SessionOptions& options, std::int64_t tokens) {
  const std::optional<cache::Store> folder = cache::compiled_store(options);
  const std::optional<cache::Entry> entry =
      folder ? folder->find(packed_outline_key(tokens)) : std::nullopt;
  if (!entry) {
    fail(ErrorCode::bad_setup,
         fmt::format("the compiled folder has no packed row of {} tokens, and the ONNX file to "
                     "build one from is not there",
                     tokens),
         "compile it again with these options, or set the plan's 'model' to that file");
  }
  return {Model(entry->folder / cache::outline_file), layout_from_json(Json::parse(entry->text))};
}

Finding proven_packing(const Setup& setup, const analysis::Conditions& conditions,
                       const std::vector<PackedModel>& models) {
  std::vector<std::string> clauses = conditions.describe(setup.model.inputs());
  if (!models.empty()) {
    clauses.push_back(fmt::format("the length is at most {}", models.back().layout.longest));
  }
  return {.verdict = Verdict::proven,
          .reason = clauses.empty()
                        ? ""
                        : fmt::format("for requests in which {}", fmt::join(clauses, ", and "))};
}

using PackingResult = std::pair<Finding, std::vector<PackedModel>>;

/// Runs `pass` for each size. If that is not possible, this makes no model, and the finding says
/// why.
template <class PackingPass>
PackingResult pack_model(const Setup& setup, const RowSizes& sizes, const PackingPass& pass) {
  const ir::Model& source = setup.model.impl().ir;
  ir::ConstantReader reader = constant_reader(setup.model);
  try {
    const ir::Model inlined = source.functions.empty() ? source : passes::inline_functions(source);
    const analysis::TokenFlow flow(inlined, reader, question_for(setup));
    std::vector<PackedModel> models;
    for (const std::int64_t tokens : sizes) {
      passes::PackedGraph packed = pass(flow, reader, tokens);
      models.push_back({with_extended_graph(setup.model, packed.model), std::move(packed.layout),
                        std::move(packed.unfused)});
    }
    return {proven_packing(setup, flow.conditions(), models), std::move(models)};
  } catch (const analysis::Obstacle& obstacle) {
    return {{obstacle.verdict, {}, obstacle.reason}, {}};
  } catch (const symbolic::Unsupported&) {
    return {{.reason = "the graph computes sizes that are too large to follow"}, {}};
  } catch (const std::logic_error&) {
    return {{.reason = "the graph is not valid"}, {}};
  }
}

/// How many tokens a row may have, if its outputs are to fit the device's pinned memory easily.
/// Only outputs as wide as a vocabulary come near that.
std::int64_t max_tokens_for_outputs(const passes::PackedGraph& packed) {
  constexpr std::size_t max_output_bytes = std::size_t{128} << 20U;
  std::size_t token_bytes = 1;
  for (std::size_t i = 0; i < packed.layout.outputs.size(); ++i) {
    if (const TensorInfo& output = packed.model.graph.outputs[i];
        packed.layout.outputs[i].by_token && output.shape) {
      token_bytes += byte_count(output.type, element_count(shape_with(output, 1)));
    }
  }
  return static_cast<std::int64_t>(std::max<std::size_t>(max_output_bytes / token_bytes, 1));
}

/// Makes the ragged model. The options may override the device's own length of a full row.
PackingResult pack_ragged_model(const Setup& setup, std::int64_t device_tokens) {
  // A head runs on every slot of a row, even on the unused ones.
  constexpr std::int64_t tokens_per_slot = 8;
  const SessionOptions& options = setup.options;
  const std::int64_t wanted =
      std::min(options.pack.value_or(options.batch_budget.value_or(device_tokens)),
               static_cast<std::int64_t>(limits::ragged_tokens));
  const auto pass = [&](const analysis::TokenFlow& flow, ir::ConstantReader& reader,
                        std::int64_t tokens) {
    passes::PackedGraph packed = passes::pack_ragged(flow, reader, tokens);
    passes::RowLayout& layout = packed.layout;
    layout.tokens = options.pack ? tokens : std::min(tokens, max_tokens_for_outputs(packed));
    layout.longest = std::min(layout.longest, layout.tokens);
    layout.slots = std::ranges::any_of(layout.indices, passes::is_by_slot)
                       ? std::max<std::int64_t>(layout.tokens / tokens_per_slot, 1)
                       : layout.tokens;
    return packed;
  };
  return pack_model(setup, {wanted}, pass);
}

std::string describe_unfused(const PackedModel& packed) {
  return fmt::format("ONNX Runtime's own kernels run these parts of a packed row: {}",
                     fmt::join(packed.unfused, "; "));
}

/// True if a provider that has the fused operators should run the model on ragged rows.
bool wants_ragged_rows(const Setup& setup) {
  const SessionOptions& options = setup.options;
  const auto may_be_ragged = [](const Provider& provider) {
    const auto is_named = [&](const Backend* backend) {
      return backend->name == provider.name() && backend->ragged_row_tokens != nullptr;
    };
    return provider.name() == "auto" || std::ranges::any_of(backends(), is_named);
  };
  return options.precision == Precision::fp16 && !options.no_batch &&
         (!options.no_auto_batch || options.pack || !options.batch.empty()) &&
         options.compiled_folder.empty() && !is_outline(setup.model) &&
         (options.providers.empty() || std::ranges::any_of(options.providers, may_be_ragged));
}

void require_static_row_within_limit(const SessionOptions& options) {
  limits::require(ErrorCode::bad_setup, "a packed row",
                  static_cast<std::uint64_t>(options.pack.value_or(0)), "tokens",
                  limits::packed_tokens, "attention grows with the square of that");
}

RowSizes row_sizes(const Setup& setup) {
  const SessionOptions& options = setup.options;
  if (!options.pack) {
    fail(ErrorCode::bad_setup, "there are --pack-buckets, but nothing is packed",
         "give the length of a full row with --pack");
  }
  if (options.no_batch) {
    fail(ErrorCode::bad_setup, "--no-batch turns off merging, but --pack merges requests",
         "leave out one of the two");
  }
  if (*options.pack < 1) {
    fail(ErrorCode::bad_setup,
         fmt::format("a packed row has {} tokens, but must have at least 1", *options.pack));
  }
  if (wants_ragged_rows(setup)) {
    limits::require(ErrorCode::bad_setup, "a packed row", static_cast<std::uint64_t>(*options.pack),
                    "tokens", limits::ragged_tokens);
  } else {
    require_static_row_within_limit(options);
  }
  limits::require(ErrorCode::bad_setup, "--pack-buckets", options.pack_buckets.size(), "sizes",
                  limits::pack_buckets);
  RowSizes sizes(options.pack_buckets.begin(), options.pack_buckets.end());
  sizes.insert(*options.pack);
  if (*sizes.begin() < 1 || *sizes.rbegin() > *options.pack) {
    fail(ErrorCode::bad_setup,
         fmt::format("--pack-buckets must be sizes from 1 to {}, the length of a full row",
                     *options.pack));
  }
  return sizes;
}

SessionOptions options_for_rows(const SessionOptions& options) {
  return {.strict = options.strict,
          .custom_op_libraries = options.custom_op_libraries,
          .trace_file = options.trace_file,
          .cache_folder = options.cache_folder,
          .cache_limit = options.cache_limit,
          .no_cache = options.no_cache,
          .compiled_folder = options.compiled_folder,
          .precision = options.precision};
}

}  // namespace

void check_packing(Setup& setup, ErrorList& errors) {
  const SessionOptions& options = setup.options;
  if (!options.pack && options.pack_buckets.empty()) {
    return;
  }
  errors.attempt([&] {
    const RowSizes sizes = row_sizes(setup);
    if (is_outline(setup.model)) {
      for (const std::int64_t tokens : sizes) {
        setup.packed.push_back(load_packed_outline(options, tokens));
      }
      setup.packing = proven_packing(setup, setup.packed.back().layout.conditions, setup.packed);
      return;
    }
    if (static_cast<std::uint64_t>(*options.pack) > limits::packed_tokens) {
      return;  // Only a ragged row may be this long.
    }
    std::tie(setup.packing, setup.packed) = pack_model(setup, sizes, passes::pack_tokens);
    if (setup.packed.empty()) {
      const std::string message = "requests are not packed, because " + setup.packing.reason;
      options.strict ? errors.add(message, "leave out --pack")
                     : setup.diagnostics.warn(message + "\n  they run as they do without --pack");
    }
  });
}

std::vector<PackedModel> ragged_models_for(const Setup& setup, const Backend& backend,
                                           const Settings& settings) {
  if (backend.ragged_row_tokens == nullptr || !wants_ragged_rows(setup)) {
    return {};
  }
  const std::int64_t tokens = backend.ragged_row_tokens(settings);
  auto [finding, models] = tokens > 0 ? pack_ragged_model(setup, tokens)
                                      : PackingResult{{.reason = why_no_fused_operators}, {}};
  if (models.empty()) {
    setup.diagnostics.note(fmt::format("requests are not packed{}, because {}",
                                       setup.packed.empty() ? "" : " into ragged rows",
                                       finding.reason));
  } else if (!models.front().unfused.empty()) {
    setup.diagnostics.note(describe_unfused(models.front()));
  }
  return std::move(models);
}

const std::vector<PackedModel>& static_models_for(const Setup& setup) {
  require_static_row_within_limit(setup.options);
  return setup.packed;
}

Finding find_packing(const Setup& setup) {
  if (!wants_ragged_rows(setup)) {
    return setup.options.pack        ? setup.packing
           : is_outline(setup.model) ? Finding{.reason = setup.merging.reason}
                                     : pack_model(setup, {}, passes::pack_tokens).first;
  }
  auto [finding, models] = pack_ragged_model(setup, limits::packed_tokens);
  if (models.empty()) {
    return setup.packed.empty() ? finding : setup.packing;
  }
  finding.reason = "in ragged rows on CUDA, " + finding.reason;
  finding.reason += models.front().unfused.empty() ? "" : "; " + describe_unfused(models.front());
  return finding;
}

void store_packed_models(const Setup& setup, const cache::Store& folder) {
  for (const auto& [model, layout, unfused] : setup.packed) {
    const TemporaryFolder draft = folder.make_staging_folder();
    write_atomically(draft.path() / cache::outline_file, make_outline(model, fingerprint(model)));
    folder.commit(draft, packed_outline_key(layout.tokens), to_utf8(model.file()),
                  layout_to_json(layout).dump());
  }
}

RowSetup::RowSetup(const Setup& session, const PackedModel& rows)
    : Setup(rows.model, options_for_rows(session.options), session.diagnostics) {
  is_packed_row = true;
  ragged_layout = rows.layout.is_ragged ? &rows.layout : nullptr;
}

Settings settings_for_rows(Settings settings) {
  for (OptionMap* const options : {&settings.options, &settings.raw}) {
    std::erase_if(*options, [](const auto& option) {
      return option.first == "reshape_input" ||
             (option.first.find("_profile_") != std::string::npos &&
              (option.first.ends_with("_shapes") || option.first.ends_with("_enable")));
    });
  }
  return settings;
}

}  // namespace shapelane
