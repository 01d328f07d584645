#pragma once

// Optional, and the only header that needs ONNX Runtime's own.

#include <onnxruntime_cxx_api.h>

#include <string>
#include <vector>

#include <shapelane/model.hpp>
#include <shapelane/profile.hpp>
#include <shapelane/provider.hpp>

namespace shapelane {
namespace detail {

SHAPELANE_API std::vector<std::string> apply_provider(const OrtApi& api, OrtSessionOptions* target,
                                                      const Model& model, const Provider& provider,
                                                      const std::vector<Profile>& profiles);

}  // namespace detail

/// Checks a provider and its profiles against `model`, and adds them to the caller's own options,
/// for an `Ort::Session` on that model. Returns any warnings.
///
/// Lanes, padding and the checks on requests and on placement need a `shapelane::Session`; a setup
/// that depends on them is refused.
inline std::vector<std::string> apply_to(Ort::SessionOptions& target, const Model& model,
                                         const Provider& provider,
                                         const std::vector<Profile>& profiles = {}) {
  return detail::apply_provider(Ort::GetApi(), target, model, provider, profiles);
}

}  // namespace shapelane
