#pragma once

#include <string>
#include <string_view>

#include <shapelane/model.hpp>

namespace shapelane {

/// 32 hex digits that change with the graph, with any weight inside or outside it, and with
/// `context`. Vendors key their caches by less, and so hand one model's code to its twin.
std::string fingerprint(const Model& model, std::string_view context);

}  // namespace shapelane
