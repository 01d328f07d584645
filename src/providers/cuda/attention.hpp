#pragma once

namespace shapelane::cuda {

/// The `sdpa_kernel` for all attention kernels but cuDNN's. On Hopper, ONNX Runtime 1.32 gives
/// 16-bit attention to those, which are the fastest but take some 60 ms to compile for each shape.
constexpr const char* attention_without_cudnn = "23";

}  // namespace shapelane::cuda
