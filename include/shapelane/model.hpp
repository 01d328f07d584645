#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <shapelane/data_type.hpp>
#include <shapelane/export.hpp>

namespace shapelane {

/// One axis of an input or output, as the model declares it. The axis is fixed if `size` is set.
/// Otherwise it is dynamic, and may have a symbolic name such as `batch_size`.
struct Dimension {
  std::optional<std::int64_t> size{};
  std::string name{};
};

/// The name, element type and shape of a model's input or output, as the model declares them.
struct TensorInfo {
  std::string name{};
  DataType type{};  ///< `undefined` for a sequence or a map, which sessions do not support.
  std::optional<std::vector<Dimension>> shape{};  ///< Unset if the rank is unknown.
  bool optional{};                                ///< True if requests may omit this input.
};

/// A parsed ONNX model, which lists its inputs and outputs. Use a `Session` to run it. A `Model` is
/// cheap to copy, and needs neither ONNX Runtime nor a device. It never picks up a later change to
/// its files: a later read of its weights gets the original contents, or throws `failed`.
class SHAPELANE_API Model {
 public:
  /// Reads the model's graph. Small files are copied into memory, but the weights in large files
  /// stay on disk. `file` is an ONNX file, or a folder with the layout of Optimum or the Hugging
  /// Face hub. Throws `bad_model`.
  explicit Model(const std::filesystem::path& file);

  /// Reads a model from a copy of `bytes`. Files of external weights must be in `weights_folder`.
  static Model from_memory(std::span<const std::byte> bytes,
                           const std::filesystem::path& weights_folder = {});

  /// The absolute path of the ONNX file. The path is empty for a model from memory.
  const std::filesystem::path& file() const noexcept;
  const std::vector<TensorInfo>& inputs() const noexcept;
  const std::vector<TensorInfo>& outputs() const noexcept;

  /// For the library's own use.
  struct Impl;
  const Impl& impl() const noexcept { return *impl_; }

 private:
  Model() = default;

  std::shared_ptr<const Impl> impl_;
};

}  // namespace shapelane
