#pragma once

#include <filesystem>

#include <shapelane/export.hpp>
#include <shapelane/model.hpp>
#include <shapelane/options.hpp>

struct OrtSession;  // NOLINT(bugprone-forward-declaration-namespace)
struct OrtSessionOptions;

/// How `SessionOptions::pool` and `normalize` change a model, for the front ends. Nothing in
/// `shapelane/detail/` is part of the public API.
namespace shapelane::introspection {

/// Replaces automatic pooling in `options` with the pooling and normalizing that a
/// sentence-transformers folder states, so that the options keep their meaning if the model is
/// copied elsewhere. The default `folder` is the model's own. Throws `bad_model` if the folder has
/// a module that the model does not include, and that the pooling pass cannot apply.
SHAPELANE_API void resolve_pooling(const Model& model, SessionOptions& options,
                                   const std::filesystem::path& folder = {});

/// Returns the model that a session with `options` runs, which is `model` unless they ask for
/// pooling or normalizing. In that case this also resolves the pooling, and makes `embedding` the
/// default output in `options`. A second call on the results changes nothing.
SHAPELANE_API Model apply_pooling(const Model& model, SessionOptions& options);

/// Loads a pooled model, which no file holds, into a session of ONNX Runtime's that the caller then
/// owns. This is for baselines. A `Runtime` must be loaded.
SHAPELANE_API ::OrtSession* load_plain_session(const Model& model, OrtSessionOptions* options);

}  // namespace shapelane::introspection
