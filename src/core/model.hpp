#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include <shapelane/model.hpp>

#include "core/graph.hpp"

namespace shapelane {

struct Model::Impl {
  std::filesystem::path file;
  std::string bytes;  ///< Only of a model from memory.
  std::filesystem::path weights_folder;
  Graph graph;

  /// How messages refer to the model.
  std::string subject() const;
};

/// The position of the input or output with this name.
std::optional<std::size_t> index_of(const std::vector<TensorInfo>& infos, std::string_view name);

/// Whether every input has one fixed shape.
bool is_static(const Model& model);

}  // namespace shapelane
