#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <shapelane/enums.hpp>
#include <shapelane/export.hpp>

namespace shapelane {

/// This library's version, as `major.minor.patch`.
SHAPELANE_API std::string_view version() noexcept;

enum class Availability { usable, not_for_this_platform, not_installed, no_device };

template <>
inline constexpr auto detail::names<Availability> = std::to_array<std::string_view>(
    {"usable", "not for this platform", "not installed", "no device"});

/// Whether a provider works here and, if it does not, why and what to do.
struct ProviderStatus {
  std::string name{};
  std::string ort_name{};
  Availability availability{};
  std::string reason{};
  std::string cure{};
  std::vector<std::string> devices{};  ///< One description each, in the order of their ids.
  std::filesystem::path plugin{};      ///< Empty where the provider is built into ONNX Runtime.
};

/// Every provider that shapelane knows, usable or not.
SHAPELANE_API std::vector<std::string> provider_names();

/// Looks for a provider and its devices. As a session would, this loads the ONNX Runtime library
/// that suits the provider, unless one is loaded already.
SHAPELANE_API ProviderStatus provider_status(std::string_view name);

/// Makes a provider use this plugin file, even where it is built in. Throws `bad_setup` if the
/// provider has already used another.
SHAPELANE_API void use_plugin(std::string_view provider, const std::filesystem::path& file);

/// The ONNX Runtime library of this process. There is only one, and it is never unloaded.
/// Sessions load it themselves; make a `Runtime` first to choose the file.
class SHAPELANE_API Runtime {
 public:
  /// The library that is loaded, or else the one found as docs/install.md describes.
  Runtime();

  /// Loads `library`. Throws `unavailable` if it cannot, or if another one is loaded already.
  explicit Runtime(const std::filesystem::path& library);

  const std::filesystem::path& library() const noexcept;
  const std::string& version() const noexcept;

  /// For the library's own use.
  struct Impl;

 private:
  const Impl* impl_;
};

}  // namespace shapelane
