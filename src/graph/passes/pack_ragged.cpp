#include "graph/passes/pack_ragged.hpp"

#include "graph/analysis/obstacle.hpp"

namespace shapelane::passes {

PackedGraph pack_ragged(const analysis::TokenFlow& /*flow*/, ir::ConstantReader& /*reader*/,
                        std::int64_t /*tokens*/) {
  throw analysis::Obstacle(Verdict::unknown, nullptr, "no attention is recognised yet");
}

}  // namespace shapelane::passes
