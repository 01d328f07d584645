// Not part of the public API: these types may change in any release.
#pragma once

namespace shapelane {

/// The narrowest format in which a device computes a model's float32 values, from widest to
/// narrowest. `compare` and `tune` choose their default tolerance by it.
enum class ComputeType { float32, tf32, float16, bfloat16, int8 };

/// What is known about a provider from its options alone, with no model, runtime or device.
/// `tune` plans with these facts, even for a device that this machine lacks.
struct ProviderTraits {
  /// How the provider runs inputs of different shapes.
  enum class ShapeHandling {
    any_shape,        ///< Every shape runs with no preparation.
    cuda_graphs,      ///< Each recurring shape is captured as a CUDA graph.
    engine_profiles,  ///< An engine is built for each profile, as in TensorRT.
    static_shapes,    ///< The model is compiled again for each shape.
  };

  ShapeHandling shapes{};
  bool on_host{};        ///< The model runs on the host's own cores.
  bool on_nvidia_gpu{};  ///< The model runs on the NVIDIA GPU that the option `device_id` names.
  bool simulated{};      ///< The device is a simulator here, so timing it would mean nothing.
  /// The provider has kernels for ONNX Runtime's fused contrib operators, such as `Attention`.
  bool has_contrib_ops{};
};

}  // namespace shapelane
