#include "providers/precision_option.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "runtime/ort_session.hpp"

namespace shapelane {

void translate_precision(const Setup& setup, std::string_view provider, const std::string& key,
                         const std::string& value, Settings& settings, ErrorList& errors) {
  const std::string given =
      text_option(provider_options(settings.options, settings.raw), key).value_or(value);
  if (given != value) {
    errors.add(
        fmt::format("the precision is {}, but {} has the option {}={}",
                    to_string(setup.options.precision.value()), provider, key, printable(given)),
        "remove one of the two options");
  }
  settings.options[key] = value;
}

void refuse_precision(const Setup& setup, std::string_view provider, std::string_view reason,
                      std::string_view remedy, ErrorList& errors) {
  if (setup.options.providers.front().name() == provider) {
    errors.add(fmt::format("{} cannot take the precision {}: {}", provider,
                           to_string(setup.options.precision.value()), reason),
               remedy);
  }
}

void check_precision(const Setup& setup, std::string_view provider, const Executor& executor) {
  const auto is_16_bit = [](const ir::Constant& weight) {
    return is_float(weight.type) && bits_of(weight.type) == 16;
  };
  const bool narrows = executor.precision() >= ComputeType::float16;
  if (setup.options.precision == Precision::fp16 && !narrows &&
      std::ranges::none_of(setup.model.impl().ir.graph.initializers, is_16_bit)) {
    setup.diagnostics.warn(
        fmt::format("the precision is fp16, but {} runs this model in its own types", provider));
  }
  if (setup.options.precision == Precision::fp32 && narrows) {
    setup.diagnostics.warn(
        fmt::format("the precision is fp32, but {} computes in narrower types", provider));
  }
}

}  // namespace shapelane
