#include "session/packed_models.hpp"

#include <algorithm>
#include <set>

#include "base/files.hpp"
#include "base/json.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "cache/model_cache.hpp"
#include "graph/analysis/obstacle.hpp"
#include "graph/passes/pack_tokens.hpp"
#include "graph/passes/passes.hpp"
#include "model/fingerprint.hpp"
#include "model/rewrite.hpp"
#include "setup/proofs.hpp"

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

/// Makes a model for each size. If that is not possible, it makes none, and the finding says why.
std::pair<Finding, std::vector<PackedModel>> pack_model(const Setup& setup, const RowSizes& sizes) {
  const ir::Model& source = setup.model.impl().ir;
  ir::ConstantReader reader = constant_reader(setup.model);
  try {
    const ir::Model inlined = source.functions.empty() ? source : passes::inline_functions(source);
    const analysis::TokenFlow flow(inlined, reader, question_for(setup));
    std::vector<PackedModel> models;
    for (const std::int64_t tokens : sizes) {
      passes::PackedGraph packed = passes::pack_tokens(flow, reader, tokens);
      models.push_back({with_extended_graph(setup.model, packed.model), std::move(packed.layout)});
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

RowSizes row_sizes(const SessionOptions& options) {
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
  limits::require(ErrorCode::bad_setup, "a packed row", static_cast<std::uint64_t>(*options.pack),
                  "tokens", limits::packed_tokens, "attention grows with the square of that");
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
    const RowSizes sizes = row_sizes(options);
    if (is_outline(setup.model)) {
      for (const std::int64_t tokens : sizes) {
        setup.packed.push_back(load_packed_outline(options, tokens));
      }
      setup.packing = proven_packing(setup, setup.packed.back().layout.conditions, setup.packed);
      return;
    }
    std::tie(setup.packing, setup.packed) = pack_model(setup, sizes);
    if (setup.packed.empty()) {
      const std::string message = "requests are not packed, because " + setup.packing.reason;
      options.strict ? errors.add(message, "leave out --pack")
                     : setup.diagnostics.warn(message + "\n  they run as they do without --pack");
    }
  });
}

Finding find_packing(const Setup& setup) {
  return setup.options.pack        ? setup.packing
         : is_outline(setup.model) ? Finding{.reason = setup.merging.reason}
                                   : pack_model(setup, {}).first;
}

void store_packed_models(const Setup& setup, const cache::Store& folder) {
  for (const auto& [model, layout] : setup.packed) {
    const TemporaryFolder draft = folder.make_staging_folder();
    write_atomically(draft.path() / cache::outline_file, make_outline(model, fingerprint(model)));
    folder.commit(draft, packed_outline_key(layout.tokens), to_utf8(model.file()),
                  layout_to_json(layout).dump());
  }
}

RowSetup::RowSetup(const Setup& session, const PackedModel& rows)
    : Setup(rows.model, options_for_rows(session.options), session.diagnostics) {
  is_packed_row = true;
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
