#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <shapelane/model.hpp>

#include "graph/constants.hpp"
#include "graph/ir.hpp"
#include "model/model_file.hpp"

namespace shapelane {

/// The metadata key under which an outline (see `is_outline`) stores the original model's
/// fingerprint.
constexpr std::string_view outline_metadata_key = "shapelane.outline_of";
/// This prefix plus an input's name is the metadata key that puts the input in `length_masks`.
constexpr std::string_view length_mask_key_prefix = "shapelane.length_mask:";
/// The metadata key under which the pooling pass records what it has added to a model.
constexpr std::string_view pooling_key = "shapelane.pooling";

/// The location by which `Model::Impl::bytes` refers to weights in the model's own ONNX file.
constexpr std::string_view onnx_file_location = "shapelane.onnx_file";

/// The state behind the public `Model` class: a model's files, its serialized graph, and the graph,
/// inputs and outputs parsed from that. It is immutable, and copies of a `Model` share it.
struct Model::Impl {
  /// Parses `bytes` to complete `unparsed`, and opens any external data file that `unparsed` lacks.
  static Model parse(std::string bytes, Impl unparsed);

  /// Wraps an `Impl` that is already parsed.
  static Model wrap(Impl impl);

  std::filesystem::path file{};            ///< Empty for a model in memory, or a rewritten model.
  std::filesystem::path weights_folder{};  ///< The folder that holds any external data files.
  std::string display_name{};              ///< How messages refer to the model.
  /// True if the graph extends the one in `file`, so that the file alone is not this model.
  bool extends_file{};
  /// True for one of several graphs that run in turn, such as a generator's encoder and decoder.
  bool runs_in_turns{};
  /// For a model that is derived from another: the name here of each of the original's inputs.
  /// Empty for a model that the user loaded.
  std::vector<std::string> feed_names{};
  /// The ONNX file that this model was read or derived from. Null for a model from memory.
  std::shared_ptr<const ModelFile> onnx_file{};
  /// The external data files, by location.
  std::map<std::string, std::shared_ptr<const ModelFile>> external_files{};

  /// The serialized model. If the ONNX file is large, its weights are not here: they are external
  /// data at `onnx_file_location`. `prepare_for_loading` makes bytes that ONNX Runtime can load.
  std::string_view bytes{};
  std::shared_ptr<const void> owner{};  ///< Keeps `bytes` alive.

  // The members below are parsed from `bytes`.
  ir::Model ir{};
  std::vector<TensorInfo> inputs{};
  std::vector<TensorInfo> outputs{};
  /// For an outline, the fingerprint of the original model. Otherwise empty.
  std::string original_fingerprint{};
  /// The positions of the mask inputs that `tune` has rewritten the model to read only as sequence
  /// lengths.
  std::vector<std::size_t> length_masks{};
  /// The pooling that has been added to the model, as in `mean, normalized`. Otherwise empty.
  std::string pooling{};
};

/// True if `bytes` leaves weights in the ONNX file.
inline bool has_weights_in_onnx_file(const Model::Impl& model) {
  return model.onnx_file && model.onnx_file->access() != ModelFile::Access::copied;
}

/// The file that holds the external data with this location, or null if the model has none.
const ModelFile* file_at(const Model::Impl& model, const std::string& location);

/// The model's ONNX file, if it has one, and its external data files.
std::vector<const ModelFile*> files_of(const Model::Impl& model);

/// A reader of the model's weights, which must not outlive the model.
ir::ConstantReader constant_reader(const Model& model);

/// The position of the input or output with this name.
std::optional<std::size_t> index_of(const std::vector<TensorInfo>& infos, std::string_view name);

/// True if the model is an outline: a copy without weights, which a compiled folder holds in place
/// of the ONNX file. An outline describes the inputs and outputs, but cannot run.
inline bool is_outline(const Model& model) { return !model.impl().original_fingerprint.empty(); }

/// True if every input has a fixed shape.
bool is_static(const Model& model);

}  // namespace shapelane
