#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <shapelane/error.hpp>

/// Wraps every call that differs between operating systems.
namespace shapelane::os {

#if defined(__x86_64__) || defined(_M_X64)
constexpr bool is_x86_64 = true;
#else
constexpr bool is_x86_64 = false;
#endif

#ifdef _WIN32
constexpr bool is_windows = true;
#else
constexpr bool is_windows = false;
#endif

/// Identifies a file or a folder, whatever path or link leads to it: its device and its inode.
using FileId = std::pair<std::uint64_t, std::uint64_t>;

/// The identity of what `path` leads to, or nothing if that does not exist.
std::optional<FileId> file_id(const std::filesystem::path& path);

/// What the file system records about a file. Any write to the file alters its status.
struct FileStatus {
  bool operator==(const FileStatus&) const = default;

  FileId id;
  std::uint64_t size;
  std::int64_t modified;  ///< When the contents were last written. A program can forge this time.
  /// When the contents, the permissions or the links last changed. No program can forge this time.
  std::int64_t changed;
};

/// False if the file changed so recently that the file system's clock could miss the next change.
bool is_settled(const FileStatus& status);

/// A regular file that is open for reading. It stays readable after it is renamed, replaced or
/// removed. Copies share the file's handle, and all the functions are thread-safe.
class OpenFile {
 public:
  /// Throws an error with `code` if the file is missing, unreadable or not a regular file. The
  /// other functions throw the same code.
  OpenFile(std::filesystem::path file, ErrorCode code);

  FileStatus status() const;

  /// Fills `buffer` with the bytes at `offset`. Returns false if the file ends first.
  bool read(std::uint64_t offset, std::span<char> buffer) const;

  /// Maps the first `size` bytes into memory. Reading the mapping kills the process if the file has
  /// been truncated, so keep the mapping only briefly.
  std::shared_ptr<const char> map(std::size_t size) const;

  [[noreturn]] void fail_to_read(std::string_view cause) const;

 private:
  std::filesystem::path file_;
  ErrorCode code_;
  std::shared_ptr<void> handle_;
};

/// A read-only memory mapping of a whole file. Reading it kills the process if the file has been
/// truncated meanwhile, so read it once and do not keep it. Copies share the mapping, and `bytes`
/// is valid until the last copy is destroyed.
class MappedFile {
 public:
  /// Throws an error with `code` if the file is missing, unreadable, empty or not a regular file.
  MappedFile(const std::filesystem::path& file, ErrorCode code);

  std::string_view bytes() const { return bytes_; }

 private:
  std::shared_ptr<const char> mapping_;
  std::string_view bytes_;
};

/// Blocks until the file's contents are on the disk.
void flush_to_disk(const std::filesystem::path& file);

/// Renames `source` to `target`, atomically replacing any file there.
void replace_file(const std::filesystem::path& source, const std::filesystem::path& target);

/// Locks a folder against other processes until the result is destroyed or this process ends, even
/// by a crash. Returns null if the folder is already locked or cannot be locked. The folder's name
/// must be unique on the machine, because Windows locks by name alone.
std::shared_ptr<void> try_lock_folder(const std::filesystem::path& folder);

/// The folder in which the user's programs keep their caches. Empty if the user has none.
std::filesystem::path user_cache_folder();

/// A shared library that is loaded at run time. The library is never unloaded, because vendors'
/// libraries leave threads and exit handlers behind.
class Library {
 public:
  /// Loads a library by path. A bare file name goes through the system's search, which tries the
  /// current folder only if `LD_LIBRARY_PATH` includes it. Throws `unavailable`.
  explicit Library(const std::filesystem::path& file);

  /// Returns the library with this file name if the process has already loaded it.
  static std::optional<Library> loaded(const std::filesystem::path& name);

  /// Returns the symbol's address, or null if the library has no such symbol.
  void* find(const char* symbol) const;

 private:
  explicit Library(void* handle) : handle_(handle) {}

  void* handle_;
};

/// The paths of all the shared libraries that the process has loaded.
std::vector<std::filesystem::path> loaded_libraries();

/// Looks up `symbol` in the first loaded library whose file name starts with `prefix`. Returns null
/// if there is no such library or symbol.
void* find_in_loaded(std::string_view prefix, const char* symbol);

/// The path of the library or program that contains `address`.
std::filesystem::path file_of(const void* address);

/// The id of this process, which differs in a forked child. Only the first call is a system call.
std::uint64_t process_id();

/// The path of the running program.
std::filesystem::path executable();

/// The value of an environment variable. An empty value counts as unset.
std::optional<std::string> environment(const char* name);

/// Makes the C library on the calling thread read and write numbers as the "C" locale does, until
/// the result is destroyed on that thread.
std::shared_ptr<void> use_classic_locale();

std::string processor_name();

/// True if the machine's processor is an Arm64 one, even if Windows emulates x86-64 for this
/// process.
bool is_arm64_machine();

/// The processor's vector instruction sets. Virtual machines that report the same processor name
/// can differ in these.
std::string processor_extensions();

/// The number of physical cores that this process may use, given its affinity mask and its
/// container's CPU quota.
std::size_t core_count();

/// True if an affinity mask or a CPU quota keeps this process from using the whole machine.
bool is_confined();

/// This process's current and peak resident memory, in bytes.
std::uint64_t resident_memory();
std::uint64_t peak_resident_memory();

// The functions below change or control the whole process, so only programs may call them, and the
// library must not.

/// Sets an environment variable unless it is already set.
void default_environment(const char* name, const char* value);
void set_environment(const char* name, const char* value);

bool stderr_is_terminal();

/// Stops vendors' libraries from searching the current folder for their dependencies.
void confine_library_search();

/// Redirects everything that is printed to stdout to stderr. Only `write_stdout` still reaches the
/// real stdout.
void divert_stdout();
void write_stdout(std::string_view text);
void write_stderr(std::string_view text);

/// Makes a write past the process's limit on file sizes fail, instead of killing the process.
void survive_file_size_limit();

/// Installs a handler so that the first Ctrl-C or termination request only makes `interrupted`
/// return true.
void catch_interrupts();
bool interrupted();

}  // namespace shapelane::os
