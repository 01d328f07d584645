#include <shapelane/runtime.hpp>

#include "commands.hpp"
#include "support/json.hpp"
#include "support/os.hpp"
#include "support/text.hpp"

namespace shapelane::cli {
namespace {

Json as_json(const ProviderStatus& status) {
  return {{"name", status.name},
          {"ort_name", status.ort_name},
          {"usable", status.availability == Availability::usable},
          {"availability", to_string(status.availability)},
          {"reason", status.reason},
          {"cure", status.cure},
          {"devices", status.devices},
          {"plugin", to_utf8(status.plugin)},
          {"runtime", nullptr}};
}

Json look_here(const std::string& provider) {
  try {
    Json json = as_json(provider_status(provider));
    json["runtime"] = {{"version", Runtime().version()}, {"library", to_utf8(Runtime().library())}};
    return json;
  } catch (const Error& error) {
    const std::vector<std::string_view> lines = split(error.what(), '\n');
    return as_json({.name = provider,
                    .availability = Availability::not_installed,
                    .reason = std::string(lines.front()),
                    .cure = std::string(trim(lines.back()))});
  }
}

/// A process holds one ONNX Runtime, providers live in different ones, and a vendor may crash.
Json look_in_child(const std::string& provider) {
  const os::Finished child = os::run_program(os::executable(), {"devices", "--only", provider});
  if (child.status == 0) {
    return Json::parse(child.output);
  }
  return as_json({.name = provider,
                  .availability = Availability::not_installed,
                  .reason = fmt::format("looking for it ended with status {}", child.status),
                  .cure = "install its runtime and its driver again"});
}

std::string as_text(const Json& status) {
  const auto text_at = [](const Json& json) { return json.get<std::string>(); };
  std::string text =
      fmt::format("{}: {}\n", text_at(status["name"]), text_at(status["availability"]));
  for (const Json& device : status["devices"]) {
    text += fmt::format("  device   {}\n", text_at(device));
  }
  if (!status["usable"].get<bool>()) {
    return text + fmt::format("  why      {}\n  cure     {}\n", hang(text_at(status["reason"]), 9),
                              text_at(status["cure"]));
  }
  text += fmt::format("  runtime  {}\n", printable(text_at(status["runtime"]["library"])));
  const std::string plugin = text_at(status["plugin"]);
  return plugin.empty() ? text : text + fmt::format("  plugin   {}\n", printable(plugin));
}

}  // namespace

int devices_command(const Arguments& arguments) {
  if (!arguments.only_provider.empty()) {
    os::write_stdout(dump(look_here(arguments.only_provider)));
    return 0;
  }
  Json providers = Json::array();
  std::vector<std::string> sections;
  for (const std::string& provider : provider_names()) {
    providers.push_back(look_in_child(provider));
    sections.push_back(as_text(providers.back()));
  }
  os::write_stdout(arguments.json ? dump({{"version", version()}, {"providers", providers}})
                                  : fmt::to_string(fmt::join(sections, "\n")));
  return 0;
}

}  // namespace shapelane::cli
