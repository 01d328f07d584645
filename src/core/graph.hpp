#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <shapelane/model.hpp>

namespace shapelane {

/// What shapelane needs to know of an ONNX model: all but its weights and attributes.
struct Graph {
  struct Node {
    std::string name;
    std::string op;
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    bool control_flow{};
    bool inner{};  ///< In a subgraph or a function.
  };

  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// Those of subgraphs and functions too.
  std::vector<Node> nodes;
  /// The inputs of subgraphs and functions.
  std::vector<std::string> inner_inputs;
  /// Each file of external weights, with the least size that it must have.
  std::map<std::string, std::uint64_t> external_files;
  /// In an outline, which lacks the weights and cannot run: the whole model's fingerprint.
  std::string outline_of;
  /// The inputs that `tune`'s rewriting has made it take for lengths, by position.
  std::vector<std::size_t> length_masks;
};

/// The key of that fingerprint in an outline's metadata.
constexpr std::string_view outline_mark = "shapelane.outline_of";
/// The metadata has a key of this and the input's name for each such mask.
constexpr std::string_view length_mask_mark = "shapelane.length_mask:";

/// Throws `wire::Malformed` unless `bytes` is a whole ONNX model, and `bad_model` past a limit.
Graph read_graph(std::string_view bytes);

}  // namespace shapelane
