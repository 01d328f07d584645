#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include <shapelane/export.hpp>

namespace shapelane {

/// The sizes that a dimension takes, and the one to be fastest at. 0 <= min <= opt <= max.
struct Range {
  std::int64_t min{};
  std::int64_t opt{};
  std::int64_t max{};

  bool operator==(const Range&) const = default;
};

/// The shapes that requests may have. A plain value.
///
/// A dimension goes by its name in the model, or as `input:axis`.
/// A call that fails throws `bad_setup` and changes nothing.
class SHAPELANE_API Profile {
 public:
  /// Reads `batch=1:8:64,length=128`: min:opt:max, or one fixed size.
  /// A name with a comma goes in single quotes, within which a quote is doubled.
  static Profile parse(std::string_view text);

  /// The form that `parse` reads.
  std::string to_string() const;

  Profile& set_range(std::string_view dimension, Range range);
  const std::map<std::string, Range, std::less<>>& ranges() const noexcept { return ranges_; }

  bool operator==(const Profile&) const = default;

 private:
  std::map<std::string, Range, std::less<>> ranges_;
};

}  // namespace shapelane
