#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <shapelane/cache.hpp>
#include <shapelane/export.hpp>
#include <shapelane/model.hpp>
#include <shapelane/options.hpp>

namespace shapelane {

/// What `compile` made.
struct Compilation {
  std::filesystem::path plan{};
  std::vector<CacheEntry> entries{};  ///< The compiled contexts, and the verdicts if there are any.
  /// What an application must ship. One that only the device needs has no folder.
  std::vector<std::filesystem::path> libraries{};
  std::vector<std::string> warnings{};
  std::vector<std::string> notes{};
};

/// Compiles every bucket for every provider into a folder that can be moved, and writes its
/// `plan.json`. Merging and padding are judged on `samples`. The folder must be new, empty, or from
/// an earlier call, which a failure leaves as it was.
SHAPELANE_API Compilation compile(const Model& model, const SessionOptions& options,
                                  const std::filesystem::path& folder,
                                  const std::vector<Tensors>& samples = {});

}  // namespace shapelane
