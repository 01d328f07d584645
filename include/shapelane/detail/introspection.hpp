#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <shapelane/detail/provider_traits.hpp>
#include <shapelane/export.hpp>
#include <shapelane/session.hpp>

namespace shapelane {
class OverwriteGuard;
}

/// Facts about providers, sessions and models that the front ends need and the public API does not
/// give. Nothing in `shapelane/detail/` is part of that API, so it may change in any release.
namespace shapelane::introspection {

/// Returns the default traits for `auto`, and ignores invalid options. Throws `bad_setup` if there
/// is no such provider.
SHAPELANE_API ProviderTraits traits_of(const Provider& provider);

/// The buckets of each padded dimension, by its label.
using Buckets = std::map<std::string, std::vector<std::int64_t>>;

/// The buckets that a valid setup has on each of its providers, by the provider's name. They are
/// known only for the dimensions that have a range in a profile, or buckets of the user's.
SHAPELANE_API std::map<std::string, Buckets> buckets_of(const Model& model,
                                                        const SessionOptions& options);

/// The narrowest format in which the session's device may compute float32 values.
SHAPELANE_API ComputeType precision_of(const Session& session);

/// The session's outputs, with the shapes that ONNX Runtime has inferred for them. On a provider
/// that compiles the model for each shape, they have their declared shapes.
SHAPELANE_API std::vector<TensorInfo> inferred_outputs(const Session& session);

/// Does what `Session::warm_up()` does, for requests that ask for `outputs`.
SHAPELANE_API void warm_up(const Session& session, const std::vector<std::string>& outputs);

/// Does what `Session::submit_all` does, but leaves in each of `requests` a map that the session
/// has no more use for. A caller that assigns its next requests to them then frees and allocates in
/// turn, which is the allocator's fast case.
SHAPELANE_API std::vector<Pending> submit_and_recycle(const Session& session,
                                                      std::span<Tensors> requests,
                                                      const RunOptions& options);

/// True if any node of the model, in any subgraph or function, has one of these operator types.
SHAPELANE_API bool has_any_operator(const Model& model,
                                    std::initializer_list<std::string_view> op_types);

/// The names of the inputs that TensorRT calls shape tensors: their values decide other shapes.
SHAPELANE_API std::vector<std::string> shape_tensor_inputs(const Model& model);

/// The names of the mask inputs from which a rewritten model reads only the number of ones.
SHAPELANE_API std::vector<std::string> length_mask_inputs(const Model& model);

/// Waits for all the work on a CUDA GPU, without disturbing any session's graph capture.
SHAPELANE_API void synchronize_gpu(int index);

/// The total size of the model's ONNX file and its files of weights.
SHAPELANE_API std::uint64_t file_bytes_of(const Model& model);

/// True if the model has an operator that quantizes, or that computes on quantized values.
SHAPELANE_API bool is_quantized(const Model& model);

/// Adds the files that a session with these options reads and writes to `guard`.
SHAPELANE_API void add_session_files(const Model& model, const SessionOptions& options,
                                     OverwriteGuard& guard);

}  // namespace shapelane::introspection
