#include <shapelane/profile.hpp>

#include "support/faults.hpp"
#include "support/text.hpp"

namespace shapelane {
namespace {

[[noreturn]] void refuse(std::string_view what) {
  fail(ErrorCode::bad_setup, what,
       "write NAME=MIN:OPT:MAX or NAME=SIZE, with commas between: batch=1:8:64,length=128");
}

/// Removes a name and its `=` from the front of `text`.
std::string take_name(std::string_view& text) {
  std::string name;
  if (text.starts_with('\'')) {
    while (text.starts_with('\'')) {
      const std::size_t end = text.find('\'', 1);
      if (end == std::string_view::npos) {
        refuse("a quote is not closed");
      }
      const bool doubled = text.substr(end + 1).starts_with('\'');
      name += text.substr(1, doubled ? end : end - 1);
      text.remove_prefix(end + 1);
    }
    text = trim(text);
  } else {
    const std::string_view entry = text.substr(0, text.find(','));
    const std::size_t end = std::min(entry.rfind('='), entry.size());
    name = trim(entry.substr(0, end));
    text.remove_prefix(end);
  }
  if (!text.starts_with('=')) {
    refuse(fmt::format("{} has no '='", quote(name)));
  }
  text.remove_prefix(1);
  return name;
}

Range parse_range(std::string_view text) {
  std::vector<std::int64_t> sizes;
  for (const std::string_view part : split(text, ':')) {
    const std::optional<std::int64_t> size = parse_integer(part);
    if (!size) {
      refuse(fmt::format("{} is not a whole number", quote(part)));
    }
    sizes.push_back(*size);
  }
  if (sizes.size() != 1 && sizes.size() != 3) {
    refuse(fmt::format("{} has {} numbers, not 1 or 3", quote(text), sizes.size()));
  }
  return {sizes.front(), sizes[sizes.size() / 2], sizes.back()};
}

std::string spell_name(const std::string& name) {
  const bool plain = name.find_first_of(",'") == std::string::npos && trim(name) == name;
  return plain ? name : fmt::format("'{}'", fmt::join(split(name, '\''), "''"));
}

}  // namespace

Profile Profile::parse(std::string_view text) {
  return about("profile " + quote(text), [&] {
    Profile profile;
    for (std::string_view rest = trim(text); !rest.empty(); rest = trim(rest)) {
      const std::string name = take_name(rest);
      const std::string_view sizes = rest.substr(0, rest.find(','));
      rest.remove_prefix(std::min(sizes.size() + 1, rest.size()));
      if (profile.ranges_.contains(name)) {
        fail(ErrorCode::bad_setup, fmt::format("{} is given twice", quote(name)));
      }
      profile.set_range(name, parse_range(sizes));
    }
    return profile;
  });
}

std::string Profile::to_string() const {
  std::vector<std::string> entries;
  for (const auto& [name, range] : ranges_) {
    entries.push_back(range.min == range.max ? fmt::format("{}={}", spell_name(name), range.min)
                                             : fmt::format("{}={}:{}:{}", spell_name(name),
                                                           range.min, range.opt, range.max));
  }
  return fmt::to_string(fmt::join(entries, ","));
}

Profile& Profile::set_range(std::string_view dimension, Range range) {
  if (dimension.empty() || dimension.find('\0') != std::string_view::npos) {
    fail(ErrorCode::bad_setup, fmt::format("{} is not a dimension's name", quote(dimension)));
  }
  if (range.min < 0 || range.min > range.opt || range.opt > range.max) {
    fail(ErrorCode::bad_setup,
         fmt::format("{} has the range {}:{}:{}, but a range needs 0 <= min <= opt <= max",
                     quote(dimension), range.min, range.opt, range.max));
  }
  ranges_.insert_or_assign(std::string(dimension), range);
  return *this;
}

}  // namespace shapelane
