#include <shapelane/detail/inspection_json.hpp>
#include <shapelane/detail/introspection.hpp>
#include <shapelane/detail/pooled_model.hpp>
#include <shapelane/session.hpp>

#include "base/errors.hpp"
#include "base/os.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/overwriting.hpp"
#include "console/console.hpp"

namespace shapelane::cli {
namespace {

std::string finding_text(std::string_view heading, const Finding& finding) {
  return fmt::format("{}\n  {}{}{}\n{}", heading, to_string(finding.verdict),
                     finding.dimensions.empty() ? "" : " along ",
                     printable(fmt::to_string(fmt::join(finding.dimensions, ", "))),
                     finding.reason.empty() ? "" : fmt::format("  {}\n", finding.reason));
}

std::string signature_text(std::string_view heading, const std::vector<TensorInfo>& infos) {
  std::size_t width = 0;
  for (const TensorInfo& info : infos) {
    width = std::max(width, info.name.size());
  }
  std::string text = fmt::format("{}\n", heading);
  for (const TensorInfo& info : infos) {
    text += fmt::format("  {:<{}}  {}{}\n", printable(info.name), width, describe(info),
                        info.optional ? ", optional" : "");
  }
  return text;
}

std::string as_text(const Model& model, const SessionOptions& options,
                    const Inspection& inspection) {
  std::string text =
      signature_text("inputs", model.inputs()) + signature_text("outputs", model.outputs());
  text += finding_text("merging", inspection.merging) + finding_text("padding", inspection.padding);
  text += options.pack || options.precision == Precision::fp16
              ? finding_text("packing", inspection.packing)
              : "";
  text += options.profiles.empty() ? "" : "profiles\n";
  for (const Profile& profile : options.profiles) {
    text += fmt::format("  {}\n", printable(profile.to_string()));
  }
  const auto buckets = introspection::buckets_of(model, options);
  text += buckets.empty() ? "" : "buckets\n";
  for (const auto& [provider, dimensions] : buckets) {
    for (const auto& [label, sizes] : dimensions) {
      text += fmt::format("  {} on {}: {}\n", printable(label), provider, fmt::join(sizes, ", "));
    }
  }
  text += "providers, in order of preference\n";
  for (const Provider& provider : inspection.providers) {
    text += fmt::format("  {}\n", provider.name());
    for (const auto& [key, value] : provider.options()) {
      text += fmt::format("    {}={}\n", key, printable(value));
    }
    for (const auto& [key, value] : provider.raw_options()) {
      text += fmt::format("    {}={} (raw, unchecked)\n", printable(key), printable(value));
    }
  }
  return text;
}

}  // namespace

int inspect_command(const Arguments& arguments) {
  const Plan plan = arguments.setup.to_plan();
  SessionOptions options = plan.options;
  const Model model = introspection::apply_pooling(Model(plan.model), options);
  const Inspection inspection = inspect(model, options);
  if (!arguments.out.empty()) {
    if (!to_lower(arguments.out).ends_with(".json")) {
      fail(ErrorCode::bad_setup,
           fmt::format("the plan {} must end in .json", quote(arguments.out)));
    }
    guard_files(arguments, plan, model).add_output(path_from_utf8(arguments.out));
    plan.save(path_from_utf8(arguments.out));
    say("wrote " + quote(arguments.out));
  }
  os::write_stdout(arguments.json ? introspection::inspection_json(model, options, inspection)
                                  : as_text(model, options, inspection));
  return 0;
}

}  // namespace shapelane::cli
