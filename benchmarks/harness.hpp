#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <random>
#include <stdexcept>

#include <shapelane/shapelane.hpp>

#include "baseline/measure.hpp"
#include "baseline/plain_ort.hpp"

namespace shapelane::benchmark {

/// Random tokens for MiniLM.
inline Tensors sentences(std::int64_t batch, std::int64_t length) {
  const Shape shape = {batch, length};
  Tensor ids(DataType::int64, shape);
  std::mt19937 random(0);
  std::ranges::generate(ids.values<std::int64_t>(), [&] { return 1000 + random() % 20000; });
  return {{"input_ids", ids},
          {"attention_mask", synthetic_tensor(DataType::int64, shape)},
          {"token_type_ids", Tensor(DataType::int64, shape)}};
}

/// Random pixels for ResNet-50.
inline Tensors images(std::int64_t batch) {
  return {{"pixel_values", synthetic_tensor(DataType::float32, {batch, 3, 224, 224})}};
}

/// Prints what a provider runs on, or why the benchmark is skipped.
inline bool announce(std::string_view provider) {
  const ProviderStatus status = provider_status(provider);
  if (status.availability != Availability::usable) {
    fmt::print("skipped: {}\n", status.reason);
    return false;
  }
  fmt::print("{}, ONNX Runtime {}\n", status.devices.front(), Runtime().version());
  return true;
}

/// The command line's words after the build folder, which `run` sets.
inline std::vector<std::string> words_after_build;

/// The parts that `is_chosen` has been asked about.
inline std::vector<std::string> known_parts;

/// True if the command line names this part of the benchmark, or names no part.
inline bool is_chosen(std::string_view part) {
  known_parts.emplace_back(part);
  return words_after_build.empty() || std::ranges::count(words_after_build, part) > 0;
}

/// Throws if the command line names a part that does not exist, which would otherwise count as met.
inline void require_known_parts() {
  for (const std::string& word : words_after_build) {
    if (!known_parts.empty() && std::ranges::count(known_parts, word) == 0) {
      throw std::invalid_argument(fmt::format("there is no part named '{}'; the parts are {}", word,
                                              fmt::join(known_parts, ", ")));
    }
  }
}

/// A benchmark's `main`. `body` gets the build folder, and returns whether its targets were met.
inline int run(int count, char** words, bool (*body)(const std::filesystem::path& build)) noexcept {
  try {
    words_after_build.assign(words + std::min(count, 2), words + count);
    const bool met = body(count > 1 ? words[1] : "build");
    require_known_parts();
    return met ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 2;
  }
}

}  // namespace shapelane::benchmark
