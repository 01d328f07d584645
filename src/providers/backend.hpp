#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include <shapelane/provider.hpp>
#include <shapelane/runtime.hpp>

#include "options/option.hpp"
#include "providers/executor.hpp"
#include "runtime/ort_library.hpp"
#include "setup/setup.hpp"

namespace Ort {
struct SessionOptions;
}

namespace shapelane {

struct Plugin;
class VendorCompiler;

/// The validated options for one provider.
struct Settings {
  OptionMap options;  ///< The options that the provider's option table lists.
  OptionMap raw;      ///< Options that go to ONNX Runtime as they are, without validation.
};

/// The entry point of one execution provider: its names, its option table, and the functions that
/// probe it and load a model on it. `backends` lists one for each provider.
struct Backend {
  std::string_view name;      ///< Such as `cuda`.
  std::string_view ort_name;  ///< Such as `CUDAExecutionProvider`.
  /// The name of the ONNX Runtime build that has this provider built in, if `make` installs such a
  /// build. Otherwise it is empty.
  std::string_view runtime{};
  const Plugin* plugin{};  ///< Null unless the provider can be loaded as a plugin library.
  OptionTable options;

  /// Returns what follows from the provider's checked options. Needs no runtime.
  ProviderTraits (*traits)(const OptionMap& options);

  /// Adds to `errors` the conflicts that checking each option alone cannot find, and translates the
  /// options and profiles into the strings that ONNX Runtime takes. Does not load ONNX Runtime.
  void (*translate_options)(Setup& setup, Settings& settings, ErrorList& errors);

  /// Finds out whether the provider is usable on this machine. The caller fills in the names.
  ProviderStatus (*probe)(const OrtLibrary& ort);

  /// The options with which the `auto` provider tries this provider, or nothing if the machine has
  /// no real accelerator for it. Null for a provider that `auto` never picks.
  std::optional<OptionMap> (*auto_options)(const OrtLibrary& ort){};

  /// Loads the model on a provider that `probe` found usable. `setup` must outlive the result.
  std::unique_ptr<Executor> (*open)(const Setup& setup, const Settings& settings);

  /// Adds the provider to a caller's own `Ort::SessionOptions`, for a session on the unchanged
  /// model. Throws `bad_setup` if the settings need something that only `open` can do.
  void (*apply)(const Setup& setup, const Settings& settings, Ort::SessionOptions& options);

  /// Creates the compiler that `open` uses, for compiling ahead of time. Null for a provider that
  /// cannot compile ahead of time.
  std::unique_ptr<VendorCompiler> (*make_compiler)(const Setup& setup, const Settings& settings){};

  /// The number of tokens in a ragged row that fills the device, or 0 if the device cannot run the
  /// fused operators. Null for a provider that never can. If it is set, `open` also takes a setup
  /// that has a `ragged_layout`.
  std::int64_t (*ragged_row_tokens)(const Settings& settings){};
};

/// The reason to report when `Backend::ragged_row_tokens` returns 0.
constexpr const char* why_no_fused_operators = "the GPU's compute capability is below 8.0";

/// The ONNX Runtime builds that `load_ort` should prefer for this backend. Empty if it names no
/// build, or if the user has chosen its plugin.
std::vector<std::string_view> runtimes_for(const Backend& backend);

/// The `Backend::auto_options` of a provider that `auto` always tries, with no options.
inline std::optional<OptionMap> default_auto_options(const OrtLibrary& /*ort*/) {
  return OptionMap();
}

const Backend& cpu_backend();
const Backend& cuda_backend();
const Backend& tensorrt_backend();
const Backend& tensorrt_rtx_backend();
const Backend& openvino_backend();
const Backend& qnn_backend();

/// Every provider, in the order that `auto` prefers them.
std::span<const Backend* const> backends();

/// Throws `bad_setup`, suggesting the closest name, if there is no such provider.
const Backend& find_backend(std::string_view name);

}  // namespace shapelane
