#include <shapelane/runtime.hpp>

#include "commands.hpp"
#include "support/json.hpp"
#include "support/os.hpp"
#include "support/text.hpp"

namespace shapelane::cli {
namespace {

std::string as_json(const Runtime& runtime) {
  Json providers = Json::array();
  for (const ProviderStatus& status : runtime.providers()) {
    providers.push_back({{"name", status.name},
                         {"ort_name", status.ort_name},
                         {"usable", status.availability == Availability::usable},
                         {"availability", to_string(status.availability)},
                         {"reason", status.reason},
                         {"cure", status.cure},
                         {"devices", status.devices}});
  }
  return dump(
      {{"version", version()},
       {"runtime", {{"version", runtime.version()}, {"library", to_utf8(runtime.library())}}},
       {"providers", providers}});
}

std::string as_text(const Runtime& runtime) {
  std::string text = fmt::format("ONNX Runtime {} from {}\n", runtime.version(),
                                 printable(to_utf8(runtime.library())));
  for (const ProviderStatus& status : runtime.providers()) {
    text += fmt::format("\n{}: {}\n", status.name, to_string(status.availability));
    for (std::size_t id = 0; id < status.devices.size(); ++id) {
      text += fmt::format("  device {}: {}\n", id, status.devices[id]);
    }
    if (status.availability != Availability::usable) {
      text += fmt::format("  why: {}\n  cure: {}\n", hang(status.reason, 2), status.cure);
    }
  }
  return text;
}

}  // namespace

int devices_command(const Arguments& arguments) {
  const Runtime runtime;
  os::write_stdout(arguments.json ? as_json(runtime) : as_text(runtime));
  return 0;
}

}  // namespace shapelane::cli
