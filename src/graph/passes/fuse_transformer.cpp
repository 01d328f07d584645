#include "graph/passes/fuse_transformer.hpp"

namespace shapelane::passes {

std::optional<FusedGraph> fuse_transformer(const ir::Model& /*model*/,
                                           ir::ConstantReader& /*reader*/) {
  return std::nullopt;
}

}  // namespace shapelane::passes
