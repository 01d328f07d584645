#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include <shapelane/model.hpp>
#include <shapelane/tensor.hpp>

namespace shapelane {

/// A shape for each of a model's inputs, unset for an omitted input.
using Shapes = std::vector<std::optional<Shape>>;

/// True if the shape has the rank and the fixed sizes that the model declares.
bool matches_declaration(const TensorInfo& input, const Shape& shape);

/// A histogram of the input shapes of requests, with bounded memory. A shape log stores it.
///
/// Beyond `max_entries` entries, it is downsampled. Rare entries are paired, and one of each pair,
/// drawn in proportion to its count, takes both counts while the other is removed. The total and
/// each axis's smallest and largest size stay exact, and each count becomes an unbiased estimate.
class ShapeCounts {
 public:
  static constexpr std::size_t max_entries = 4096;

  void add(const Shapes& shapes, std::uint64_t count = 1);
  void add(const ShapeCounts& other);

  const std::map<Shapes, std::uint64_t>& counts() const { return counts_; }
  std::uint64_t total() const;

  /// Throws `bad_input` unless the file is a shape log of a model with these inputs.
  static ShapeCounts load(const std::filesystem::path& file, std::span<const TensorInfo> inputs);
  void save(const std::filesystem::path& file, std::span<const TensorInfo> inputs) const;

 private:
  void merge_rare_entries();

  std::map<Shapes, std::uint64_t> counts_;
  std::minstd_rand random_;
};

}  // namespace shapelane
