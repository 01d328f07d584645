#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

namespace shapelane {

/// Throws `bad_setup` unless `file` could be written. For use before long work.
void require_writable(const std::filesystem::path& file);

/// A hidden name beside `file` that nobody else is using.
std::filesystem::path temporary_beside(const std::filesystem::path& file);

/// Lets `fill` write a temporary file, which then replaces `file`. On a failure `file` is as it
/// was.
void write_whole(const std::filesystem::path& file,
                 const std::function<void(const std::filesystem::path&)>& fill);
void write_whole(const std::filesystem::path& file, std::string_view contents);

}  // namespace shapelane
