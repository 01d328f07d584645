#include "providers/qnn/route.hpp"

#include <algorithm>

#include "runtime/ort_session.hpp"
#include "support/text.hpp"

namespace shapelane::qnn {
namespace {

namespace fs = std::filesystem;

/// A bare name means the library beside the provider, if it is there.
std::string locate_library(const std::string& key, const std::string& given,
                           const fs::path& provider) {
  const fs::path path = path_from_utf8(given);
  const fs::path file = path.has_parent_path() ? fs::absolute(path) : provider.parent_path() / path;
  if (std::error_code absent; fs::is_regular_file(file, absent)) {
    return to_utf8(file);
  }
  return about(fmt::format("its {} {} does not load", key, quote(given)), [&] {
    [[maybe_unused]] const os::Library on_the_search_path(path);
    return given;
  });
}

}  // namespace

void append_provider(const OrtLibrary& ort, const Settings& settings, Ort::SessionOptions& target) {
  // What has a dot is a session setting, such as the one that weight sharing has become.
  OptionMap options = provider_options({}, settings.options);
  for (const char* key : {"backend_path", "qnn_saver_path"}) {
    if (options.contains(key)) {
      options[key] = locate_library(
          key, options[key], is_built_in(plugin, ort) ? ort.library : find_plugin(plugin, ort));
    }
  }
  options = provider_options(options, settings.raw);
  const std::unordered_map<std::string, std::string> sent(options.begin(), options.end());
  if (is_built_in(plugin, ort)) {
    target.AppendExecutionProvider("QNN", sent);
    return;
  }
  // The plugin opens its backend by a bare name, which fails where dlopen is wrapped, as it is by
  // AddressSanitizer. One that is loaded already is found.
  if (text_option(options, "backend_type") == "htp") {
    const fs::path backend = find_plugin(plugin, ort).replace_filename("libQnnHtp.so");
    if (std::error_code absent; fs::exists(backend, absent)) {
      [[maybe_unused]] const os::Library library(backend);
    }
  }
  // The backend option decides where it runs; the device only has to be one of the plugin's.
  const std::vector<Ort::ConstEpDevice> devices = plugin_devices(plugin, ort);
  const auto kind = text_option(options, "backend_type") == "gpu" ? OrtHardwareDeviceType_GPU
                                                                  : OrtHardwareDeviceType_NPU;
  const auto best =
      std::ranges::find(devices, kind, [](const auto& device) { return device.Device().Type(); });
  target.AppendExecutionProvider_V2(ort_environment(),
                                    {best == devices.end() ? devices.at(0) : *best}, sent);
}

}  // namespace shapelane::qnn
