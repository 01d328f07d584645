#include "requests/request_folder.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace shapelane {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_sorted_names = 8192;

bool is_request(const fs::directory_entry& entry) {
  // macOS writes a ._NAME metadata file next to each file that it copies to another file system.
  return to_lower(to_utf8(entry.path().extension())) == ".npz" &&
         !to_utf8(entry.path().filename()).starts_with("._");
}

using FileName = fs::path::string_type;

/// Pads each run of digits with zeros to one width, so that numbers sort by their values.
FileName with_aligned_numbers(const FileName& name) {
  constexpr std::size_t width = 20;
  FileName key;
  std::size_t digits = 0;
  for (std::size_t i = 0; i <= name.size(); ++i) {
    if (name[i] >= '0' && name[i] <= '9') {
      ++digits;
    } else if (digits > 0) {
      key.insert(key.size() - digits, width - std::min(digits, width), '0');
      digits = 0;
    }
    key += name[i];
  }
  return key;
}

void sort_as_steps(std::vector<FileName>& names) {
  std::vector<std::pair<FileName, FileName>> keyed;
  keyed.reserve(names.size());
  for (const FileName& name : names) {
    keyed.emplace_back(with_aligned_numbers(name), name);
  }
  std::ranges::sort(keyed, std::greater());
  std::ranges::transform(keyed, names.begin(), &std::pair<FileName, FileName>::second);
}

}  // namespace

RequestFolder::RequestFolder(const fs::path& folder, Order order)
    : folder_(folder),
      order_(order),
      unlisted_(folder),
      size_(static_cast<std::size_t>(
          std::count_if(fs::directory_iterator(folder), fs::directory_iterator(), is_request))) {
  if (size_ == 0) {
    fail(ErrorCode::bad_input,
         fmt::format("the folder {} has no .npz files and no input_0.pb", quote_path(folder)));
  }
}

std::optional<fs::path> RequestFolder::next() {
  if (names_.empty()) {
    const std::size_t most = order_ == Order::as_steps ? SIZE_MAX : max_sorted_names;
    for (; unlisted_ != fs::directory_iterator() && names_.size() < most; ++unlisted_) {
      if (is_request(*unlisted_)) {
        names_.push_back(unlisted_->path().filename().native());
      }
    }
    if (order_ == Order::as_steps) {
      sort_as_steps(names_);
    } else {
      std::ranges::sort(names_, std::greater());
    }
  }
  if (names_.empty()) {
    return std::nullopt;
  }
  fs::path file = folder_ / names_.back();
  names_.pop_back();
  return file;
}

}  // namespace shapelane
