#include "providers/backend.hpp"

#include <array>

#include "support/faults.hpp"
#include "support/text.hpp"

namespace shapelane {

std::span<const Backend* const> backends() {
  static const std::array all = {&cuda_backend(), &cpu_backend()};
  return all;
}

const Backend& find_backend(std::string_view name) {
  std::vector<std::string> names = {"auto"};
  std::string hint;
  for (const Backend* backend : backends()) {
    if (backend->name == name) {
      return *backend;
    }
    if (backend->ort_name == name) {
      hint = fmt::format("here it is called {}", quote(backend->name));
    }
    names.emplace_back(backend->name);
  }
  fail(ErrorCode::bad_setup, fmt::format("there is no provider {}", quote(name)),
       hint.empty() ? suggest(name, names) : hint);
}

Provider::Provider(std::string name, OptionMap options)
    : name_(std::move(name)), options_(std::move(options)) {}

Provider Provider::with_raw_option(const std::string& key, std::string value) const {
  Provider copy = *this;
  copy.raw_options_[key] = std::move(value);
  return copy;
}

std::vector<ProviderStatus> Runtime::providers() const {
  std::vector<ProviderStatus> statuses;
  for (const Backend* backend : backends()) {
    ProviderStatus& status = statuses.emplace_back(backend->probe(*impl_));
    status.name = backend->name;
    status.ort_name = backend->ort_name;
  }
  return statuses;
}

}  // namespace shapelane
