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

/// The smallest and largest sizes of a dimension, and the size `opt` to optimize for. They must
/// satisfy 0 <= min <= opt <= max.
struct Range {
  std::int64_t min{};
  std::int64_t opt{};
  std::int64_t max{};

  bool operator==(const Range&) const = default;
};

/// Selects a profile's min, opt or max. It is numbered as TensorRT's `OptProfileSelector` is.
enum class Selector { min, opt, max };

template <>
inline constexpr auto detail::names<Selector> = std::to_array<std::string_view>({"min", "opt",
                                                                                 "max"});

/// The range of input shapes that a session accepts, like TensorRT's optimization profile. Give the
/// min, opt and max for each dynamic dimension (`set_range`) or for each input (`set_dimensions`).
/// A profile is a copyable value. A call that fails throws `bad_setup` and leaves the profile
/// unchanged. docs/profiles.md has the rules.
class SHAPELANE_API Profile {
 public:
  /// Reads text such as `batch=1:8:64,length=128`, or any text that `to_string` returns.
  static Profile parse(std::string_view text);

  /// Reads the values of trtexec's `--minShapes`, `--optShapes` and `--maxShapes`, such as
  /// `ids:1x8,mask:1x8`. An empty list is filled in from the other two. If a list names an input
  /// several times, the k-th mention belongs to the k-th profile.
  static std::vector<Profile> parse_shapes(const Model& model, std::string_view min,
                                           std::string_view opt, std::string_view max);

  std::string to_string() const;

  /// Sets the range of one dimension. `dimension` is its name in the model, or `input:axis`.
  Profile& set_range(std::string_view dimension, Range range);
  const std::map<std::string, Range, std::less<>>& ranges() const noexcept { return ranges_; }

  /// Sets an input's whole shape for min, opt or max. The rank is at most 8, and no size may be
  /// negative.
  Profile& set_dimensions(std::string_view input, Selector selector, Shape sizes);
  std::optional<Shape> dimensions(std::string_view input, Selector selector) const;

  /// Sets the values of a shape tensor, which is an input whose values decide another tensor's
  /// shape. Min, opt and max must have the same number of values, from 1 to 64, and each position
  /// must satisfy min <= opt <= max.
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

  /// The names of the inputs that have dimensions or shape values in this profile.
  std::vector<std::string> inputs() const;

  /// Sets TensorRT's extra memory target, from 0 to 1. The default is 1. Only `apply_profile` in
  /// nvinfer.hpp uses the value, because ONNX Runtime's providers have no such option.
  Profile& set_extra_memory_target(float target);
  float extra_memory_target() const noexcept { return extra_memory_target_; }

  /// True if each of `inputs()` has a min, opt and max of the same rank, with min <= opt <= max.
  bool is_valid() const;

  /// Returns an equivalent profile that has no ranges. Instead, it gives whole shapes for each
  /// dynamic input of `model`, and values for each shape tensor. Throws `bad_setup`, listing
  /// everything that is missing or does not match the model.
  Profile resolve(const Model& model) const;

  bool operator==(const Profile&) const = default;

 private:
  using Points = std::array<std::optional<std::vector<std::int64_t>>, 3>;

  std::map<std::string, Range, std::less<>> ranges_;
  std::map<std::string, Points, std::less<>> dimensions_;
  std::map<std::string, Points, std::less<>> shape_values_;
  float extra_memory_target_ = 1;
};

/// Returns the index of the profile that fits `request` and whose opt is nearest to it, or nothing
/// if no profile fits. A tie goes to the earlier profile.
SHAPELANE_API std::optional<std::size_t> best_profile(const Model& model,
                                                      std::span<const Profile> profiles,
                                                      const Tensors& request);

}  // namespace shapelane
