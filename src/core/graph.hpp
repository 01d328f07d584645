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
  };

  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// Those of subgraphs and functions too.
  std::vector<Node> nodes;
  /// The inputs of subgraphs and functions.
  std::vector<std::string> inner_inputs;
  /// Each file of external weights, with the least size that it must have.
  std::map<std::string, std::uint64_t> external_files;
};

/// Throws `wire::Malformed` unless `bytes` is a whole ONNX model.
Graph read_graph(std::string_view bytes);

}  // namespace shapelane
