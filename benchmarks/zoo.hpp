// The models that `make zoo` exports, and the traffic in the form that each of them takes.
#pragma once

#include "traffic.hpp"

namespace shapelane::benchmark {

constexpr auto zoo_text_models =
    std::to_array<std::string_view>({"minilm", "e5-small", "reranker", "sst2", "mpnet", "roberta"});

inline bool announce_zoo(const std::filesystem::path& build) {
  const bool exists = std::filesystem::exists(build / "zoo");
  if (!exists) {
    fmt::print("skipped: `make zoo` has not exported the models\n");
  }
  return exists;
}

/// The exports that the command line names. Otherwise, Optimum's exports of the text models and of
/// the model `extra`.
inline std::vector<std::string> chosen_exports(std::string_view extra) {
  if (!words_after_build.empty()) {
    return words_after_build;
  }
  std::vector<std::string> exports;
  exports.reserve(zoo_text_models.size() + 1);
  for (const std::string_view name : zoo_text_models) {
    exports.push_back(fmt::format("{}-optimum", name));
  }
  exports.push_back(fmt::format("{}-optimum", extra));
  return exports;
}

/// The traffic in BERT's vocabulary, which gives every model the same lengths.
constexpr const char* common_traffic = "models/traffic/paragraphs.txt";

/// The file that holds the traffic in an export's own vocabulary, relative to the build folder.
inline std::filesystem::path own_traffic(const std::filesystem::path& build,
                                         const std::string& name) {
  const auto file = std::filesystem::path("zoo") / name / "traffic.txt";
  return std::filesystem::exists(build / file) ? file : common_traffic;
}

/// The traffic with only the inputs that `model` has.
inline std::vector<Tensors> traffic_for(const Model& model, const std::filesystem::path& build,
                                        const std::filesystem::path& file = common_traffic) {
  std::vector<Tensors> requests = read_traffic(build / file);
  for (Tensors& request : requests) {
    std::erase_if(request, [&](const auto& input) {
      return std::ranges::count(model.inputs(), input.first, &TensorInfo::name) == 0;
    });
  }
  return requests;
}

}  // namespace shapelane::benchmark
