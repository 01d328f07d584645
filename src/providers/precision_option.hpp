#pragma once

#include <string>
#include <string_view>

#include "providers/backend.hpp"

/// What a provider's `translate_options` does with the session option `precision`.
namespace shapelane {

/// Sets the provider's own option `key`, which says the same as the session's precision. It is an
/// error if the user has given that option another value.
void translate_precision(const Setup& setup, std::string_view provider, const std::string& key,
                         const std::string& value, Settings& settings, ErrorList& errors);

/// Adds an error if the user's first choice of provider cannot compute in the session's precision.
/// A later choice is better than no session, so it only gets `check_precision`'s warning.
void refuse_precision(const Setup& setup, std::string_view provider, std::string_view reason,
                      std::string_view remedy, ErrorList& errors);

/// Warns if the provider that loaded the model does not compute in the session's precision.
void check_precision(const Setup& setup, std::string_view provider, const Executor& executor);

}  // namespace shapelane
