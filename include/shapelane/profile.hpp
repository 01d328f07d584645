#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <shapelane/enums.hpp>
#include <shapelane/export.hpp>
#include <shapelane/model.hpp>
#include <shapelane/tensor.hpp>

namespace shapelane {

/// The sizes that a dimension takes, and the one to be fastest at. 0 <= min <= opt <= max.
struct Range {
  std::int64_t min{};
  std::int64_t opt{};
  std::int64_t max{};

  bool operator==(const Range&) const = default;
};

/// One of a profile's three points, numbered as in TensorRT.
enum class Selector { min, opt, max };

template <>
inline constexpr auto detail::names<Selector> = std::to_array<std::string_view>({"min", "opt",
                                                                                 "max"});

/// The shapes that requests may have, by dimension or by input. A plain value.
/// A call that fails throws `bad_setup` and changes nothing. docs/profiles.md has the rules.
class SHAPELANE_API Profile {
 public:
  /// Reads `batch=1:8:64,length=128`, and all else that `to_string` writes.
  static Profile parse(std::string_view text);

  /// Reads trtexec's `ids:1x8,mask:1x8`. An empty selector is filled in from the others, and the
  /// k-th mention of an input belongs to the k-th profile.
  static std::vector<Profile> parse_shapes(const Model& model, std::string_view min,
                                           std::string_view opt, std::string_view max);

  std::string to_string() const;

  /// A dimension goes by its name in the model, or as `input:axis`.
  Profile& set_range(std::string_view dimension, Range range);
  const std::map<std::string, Range, std::less<>>& ranges() const noexcept { return ranges_; }

  /// An input's whole shape: at most 8 sizes, none negative.
  Profile& set_dimensions(std::string_view input, Selector selector, Shape sizes);
  std::optional<Shape> dimensions(std::string_view input, Selector selector) const;

  /// The elements of a shape tensor: 1 to 64, in step with those of the other selectors.
  Profile& set_shape_values(std::string_view input, Selector selector,
                            std::vector<std::int64_t> values);
  template <std::same_as<std::int32_t> T>
  Profile& set_shape_values(std::string_view input, Selector selector,
                            const std::vector<T>& values) {
    return set_shape_values(input, selector,
                            std::vector<std::int64_t>(values.begin(), values.end()));
  }
  std::optional<std::vector<std::int64_t>> shape_values(std::string_view input,
                                                        Selector selector) const;

  /// The inputs that have dimensions or shape values.
  std::vector<std::string> inputs() const;

  /// From 0 to 1, and 1 at first. Only TensorRT's own API heeds it.
  Profile& set_extra_memory_target(float target);
  float extra_memory_target() const noexcept { return extra_memory_target_; }

  /// Whether each of `inputs` has all three selectors, of one rank and in order.
  bool is_valid() const;

  /// The same bounds, spelled out for each dynamic input and shape tensor of `model`.
  /// Throws `bad_setup`, listing all that does not match the model or is left out.
  Profile resolve(const Model& model) const;

  bool operator==(const Profile&) const = default;

 private:
  using Points = std::array<std::optional<std::vector<std::int64_t>>, 3>;

  std::map<std::string, Range, std::less<>> ranges_;
  std::map<std::string, Points, std::less<>> dimensions_;
  std::map<std::string, Points, std::less<>> shape_values_;
  float extra_memory_target_ = 1;
};

/// Of the profiles that `request` fits, the one whose opt is nearest; the first of equals.
SHAPELANE_API std::optional<std::size_t> best_profile(const Model& model,
                                                      std::span<const Profile> profiles,
                                                      const Tensors& request);

}  // namespace shapelane
