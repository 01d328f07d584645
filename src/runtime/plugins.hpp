#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "runtime/ort.hpp"
#include "runtime/ort_library.hpp"

namespace shapelane {

/// A provider that comes as a library of its own.
struct Plugin {
  std::string_view provider;  ///< Our name for it, which is also that of its runtime folder.
  std::string_view ort_name;
  std::string_view file;  ///< Within its maker's Python package, with the package's folder.
  /// Loads what the file needs and the system would not find. May be null.
  void (*prepare)(const std::filesystem::path& file);
};

/// Makes `file` the plugin of `provider`. Throws `bad_setup` once another one is registered.
void choose_plugin(std::string_view provider, const std::filesystem::path& file);

/// Whether the user has named a file for it, which then goes before a built-in provider.
bool plugin_is_chosen(const Plugin& plugin);

/// Whether `ort` has the provider built in, and the user has not chosen the plugin instead.
bool is_built_in(const Plugin& plugin, const OrtLibrary& ort);

/// The plugin's file, or an empty path if it is not installed. The user's choice comes first, then
/// the packages beside ONNX Runtime's, then the provider's runtime folder.
std::filesystem::path find_plugin(const Plugin& plugin, const OrtLibrary& ort);

/// The device ids of the GPUs and NPUs that ONNX Runtime sees from a PCI vendor. Loads no plugin.
std::vector<std::uint32_t> accelerators_from(std::uint32_t vendor);

/// Registers the plugin, for good, and returns the devices that it offers. Throws `unavailable`.
std::vector<Ort::ConstEpDevice> plugin_devices(const Plugin& plugin, const OrtLibrary& ort);

}  // namespace shapelane
