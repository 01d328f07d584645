#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace shapelane {

/// Iterates over the paths of the `.npz` files in a folder, each of which holds the inputs of one
/// request. Names that start with `._`, which are macOS's metadata, are skipped.
class RequestFolder {
 public:
  enum class Order {
    /// Up to 8,192 names are read at a time, in the file system's order, and those are sorted. So
    /// memory is bounded, but the overall order is sorted only for a small folder.
    in_groups,
    /// All the names are sorted, with each number by its value, so that 2.npz comes before 10.npz.
    /// This is for a stateful model, whose requests must run in order.
    as_steps,
  };

  /// Throws `bad_input` if the folder has no `.npz` files.
  explicit RequestFolder(const std::filesystem::path& folder, Order order = Order::in_groups);

  /// The number of request files when the folder was opened.
  std::size_t size() const { return size_; }

  /// Returns the next file, or nothing after the last.
  std::optional<std::filesystem::path> next();

 private:
  std::filesystem::path folder_;
  Order order_;
  std::filesystem::directory_iterator unlisted_;
  std::vector<std::filesystem::path::string_type> names_;  ///< Sorted in descending order.
  std::size_t size_;
};

}  // namespace shapelane
