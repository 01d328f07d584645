#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "cache/store.hpp"
#include "providers/backend.hpp"

namespace shapelane::tensorrt {

/// Tells `open` what differs between TensorRT and TensorRT-RTX: the GPU, how the profiles map to
/// ONNX Runtime sessions, and how to add the provider to a session.
struct EngineConfig {
  enum class Layout {
    /// The run option `nv_profile_index` picks the profile. A model with nodes on the CPU gets a
    /// session for each profile instead.
    one_session,
    session_per_profile,     ///< For a provider that always runs its first profile.
    cuda_graph_per_profile,  ///< A session for each profile, run as a CUDA graph.
  };

  Layout layout;
  std::span<const Bounds> profiles;  ///< Empty if the provider was given no profile.
  Device device;
  std::string device_name;
  ComputeType precision;
  std::string precision_text;  ///< How the report describes the precision.
  /// The provider option that names its cache folder. Empty if the user has turned that cache off.
  std::string cache_option;
  cache::Key cache_key;  ///< From `engine_cache_key`.
  /// Adds the provider to the options of the session for one profile or, if `profile` is unset, of
  /// the session for all profiles. Called only while loading.
  std::function<void(const Settings& settings, std::optional<std::size_t> profile,
                     Ort::SessionOptions& options)>
      append;
};

/// The part of `Backend::open` that both providers share. The executor has one lane (a session, or
/// one profile of a shared session) for each optimization profile, or a single lane if there is no
/// profile. It runs each request on the nearest profile that allows it.
std::unique_ptr<Executor> open(const Setup& setup, const Settings& settings, EngineConfig config);

}  // namespace shapelane::tensorrt
