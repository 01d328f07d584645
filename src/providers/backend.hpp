#pragma once

#include <memory>
#include <span>
#include <string_view>

#include <shapelane/provider.hpp>
#include <shapelane/runtime.hpp>

#include "core/option.hpp"
#include "core/setup.hpp"
#include "providers/executor.hpp"
#include "runtime/ort_library.hpp"

namespace shapelane {

/// A provider's options once they are checked.
struct Settings {
  OptionMap options;
  OptionMap raw;
};

/// All that shapelane knows of one provider. Each has one, listed in `backends`.
struct Backend {
  std::string_view name;
  std::string_view ort_name;
  /// The runtime whose ONNX Runtime library has the provider built in, if it needs one.
  std::string_view runtime;
  OptionTable options;

  /// Adds the faults that no single row of the table can see. Needs no runtime. May be null.
  void (*check)(const Setup& setup, const Settings& settings, Faults& faults);

  /// Fills in everything but the names.
  ProviderStatus (*probe)(const OrtLibrary& ort);

  /// Loads the model on a provider that `probe` found usable. `setup` must outlive the result.
  std::unique_ptr<Executor> (*open)(const Setup& setup, const Settings& settings);
};

const Backend& cpu_backend();
const Backend& cuda_backend();

/// Every provider, in the order that `auto` prefers them.
std::span<const Backend* const> backends();

/// Throws `bad_setup`, with the nearest name.
const Backend& find_backend(std::string_view name);

}  // namespace shapelane
