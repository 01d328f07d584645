#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <shapelane/model.hpp>

#include "core/graph.hpp"

namespace shapelane {

struct Model::Impl {
  /// A model in memory that takes over `bytes`.
  static Model adopt(std::string bytes, std::filesystem::path weights_folder, std::string subject,
                     std::vector<std::string> feed_names = {});

  /// A model that a compiler wrote, and that is fed by these names.
  static Model variant_in(const std::filesystem::path& file, std::vector<std::string> feed_names);

  std::filesystem::path file;
  std::filesystem::path weights_folder;
  std::string subject;  ///< How messages refer to the model.
  /// A file stays mapped, so that lanes made later see it even if it has been replaced since.
  std::string_view bytes;
  std::shared_ptr<const void> owner;
  /// In a variant of a model, what each of the original's inputs is called here.
  std::vector<std::string> feed_names;
  Graph graph;
  std::string stamp;  ///< That of the file when it was mapped, if it had one.
};

/// The position of the input or output with this name.
std::optional<std::size_t> index_of(const std::vector<TensorInfo>& infos, std::string_view name);

/// Whether it is only a compiled folder's stand-in for an ONNX file that is not there.
inline bool is_outline(const Model& model) { return !model.impl().graph.outline_of.empty(); }

/// Whether every input has one fixed shape.
bool is_static(const Model& model);

}  // namespace shapelane
