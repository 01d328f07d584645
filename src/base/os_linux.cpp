#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <clocale>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <set>
#include <system_error>

#include "base/cpu_quota.hpp"
#include "base/errors.hpp"
#include "base/os.hpp"
#include "base/text.hpp"

namespace shapelane::os {
namespace {

int real_stdout = STDOUT_FILENO;
std::atomic<bool> was_interrupted{};

std::string last_error() { return std::generic_category().message(errno); }

/// Owns a file descriptor.
struct Descriptor {
  explicit Descriptor(int opened) : number(opened) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number >= 0) {
      close(number);
    }
  }

  int number;
};

/// The value on the first `key: value` line of a file under /proc.
std::string proc_value(const char* file, std::string_view key) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    if (line.starts_with(key)) {
      return std::string(trim(std::string_view(line).substr(line.find(':') + 1)));
    }
  }
  return {};
}

std::uint64_t status_bytes(std::string_view key) {
  return std::strtoull(proc_value("/proc/self/status", key).c_str(), nullptr, 10) * 1024;
}

int number_of(const std::shared_ptr<void>& handle) {
  return static_cast<const Descriptor*>(handle.get())->number;
}

std::int64_t nanoseconds(const timespec& time) {
  // Unsigned arithmetic wraps around, whatever time a program has given the file.
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000 +
                                   static_cast<std::uint64_t>(time.tv_nsec));
}

cpu_set_t allowed_cpus() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  return allowed;
}

std::size_t allowed_cores() {
  const cpu_set_t allowed = allowed_cpus();
  std::set<std::string> cores;
  for (std::size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) {
      std::string siblings = std::to_string(cpu);
      std::ifstream(fmt::format("/sys/devices/system/cpu/cpu{}/topology/core_cpus_list", cpu)) >>
          siblings;
      cores.insert(siblings);
    }
  }
  return std::max<std::size_t>(cores.size(), 1);
}

}  // namespace

std::optional<FileId> file_id(const std::filesystem::path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? std::optional(FileId(status.st_dev, status.st_ino))
                                          : std::nullopt;
}

bool is_settled(const FileStatus& status) {
  constexpr std::time_t max_clock_step_seconds = 2;
  return status.changed < nanoseconds({std::time(nullptr) - max_clock_step_seconds, 0});
}

OpenFile::OpenFile(std::filesystem::path file, ErrorCode code)
    : file_(std::move(file)),
      code_(code),
      // Without O_NONBLOCK, opening a named pipe would wait for a writer.
      handle_(
          std::make_shared<Descriptor>(open(file_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK))) {
  struct stat status {};
  if (number_of(handle_) < 0 || fstat(number_of(handle_), &status) != 0) {
    fail_to_read(last_error());
  }
  if (!S_ISREG(status.st_mode)) {
    fail_to_read(S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file");
  }
}

FileStatus OpenFile::status() const {
  struct stat status {};
  if (fstat(number_of(handle_), &status) != 0) {
    fail_to_read(last_error());
  }
  return {{status.st_dev, status.st_ino},
          static_cast<std::uint64_t>(status.st_size),
          nanoseconds(status.st_mtim),
          nanoseconds(status.st_ctim)};
}

bool OpenFile::read(std::uint64_t offset, std::span<char> buffer) const {
  for (std::size_t done = 0; done < buffer.size();) {
    const ssize_t count = pread(number_of(handle_), &buffer[done], buffer.size() - done,
                                static_cast<off_t>(offset + done));
    if (count == 0) {
      return false;
    }
    if (count > 0) {
      done += static_cast<std::size_t>(count);
    } else if (errno != EINTR) {
      fail_to_read(last_error());
    }
  }
  return true;
}

std::shared_ptr<const char> OpenFile::map(std::size_t size) const {
  void* const address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, number_of(handle_), 0);
  if (address == MAP_FAILED) {
    fail_to_read(last_error());
  }
  return {static_cast<char*>(address), [size](char* start) { munmap(start, size); }};
}

void flush_to_disk(const std::filesystem::path& file) {
  const Descriptor descriptor(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  if (descriptor.number < 0 || fdatasync(descriptor.number) != 0) {
    fail(ErrorCode::failed, last_error());
  }
}

void replace_file(const std::filesystem::path& source, const std::filesystem::path& target) {
  std::filesystem::rename(source, target);
}

std::shared_ptr<void> try_lock_folder(const std::filesystem::path& folder) {
  const auto held = std::make_shared<Descriptor>(open(folder.c_str(), O_RDONLY | O_CLOEXEC));
  return flock(held->number, LOCK_EX | LOCK_NB) == 0 ? held : nullptr;
}

std::filesystem::path user_cache_folder() {
  // The XDG specification says to ignore a relative path.
  if (const auto chosen = environment("XDG_CACHE_HOME"); chosen && chosen->starts_with('/')) {
    return *chosen;
  }
  const std::optional<std::string> home = environment("HOME");
  return home ? std::filesystem::path(*home) / ".cache" : std::filesystem::path();
}

Library::Library(const std::filesystem::path& file) : handle_(dlopen(file.c_str(), RTLD_NOW)) {
  if (handle_ == nullptr) {
    fail(ErrorCode::unavailable, dlerror());
  }
}

std::optional<Library> Library::loaded(const std::filesystem::path& name) {
  void* const handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  return handle == nullptr ? std::nullopt : std::optional(Library(handle));
}

void* Library::find(const char* symbol) const { return dlsym(handle_, symbol); }

std::vector<std::filesystem::path> loaded_libraries() {
  std::vector<std::filesystem::path> files;
  const auto add = [](dl_phdr_info* info, std::size_t /*size*/, void* list) {
    static_cast<decltype(files)*>(list)->emplace_back(info->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(add, &files);
  // The program itself and the kernel's vDSO are listed without a path.
  std::erase_if(files, [](const std::filesystem::path& file) { return !file.has_parent_path(); });
  return files;
}

std::filesystem::path file_of(const void* address) {
  // For the program itself, dladdr gives the name that it was started under, not a path.
  Dl_info info{};
  if (dladdr(address, &info) == 0 || std::string_view(info.dli_fname) == program_invocation_name) {
    return executable();
  }
  return std::filesystem::weakly_canonical(info.dli_fname);
}

std::filesystem::path executable() { return std::filesystem::read_symlink("/proc/self/exe"); }

std::optional<std::string> environment(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr || *value == '\0' ? std::nullopt : std::optional<std::string>(value);
}

std::uint64_t process_id() {
  static pid_t id = [] {
    pthread_atfork(nullptr, nullptr, [] { id = getpid(); });
    return getpid();
  }();
  return static_cast<std::uint64_t>(id);
}

std::shared_ptr<void> use_classic_locale() {
  const locale_t classic = newlocale(LC_ALL_MASK, "C", nullptr);
  return {uselocale(classic), [](locale_t previous) { freelocale(uselocale(previous)); }};
}

std::string processor_name() {
  const std::string name = proc_value("/proc/cpuinfo", "model name");
  return name.empty() ? "CPU" : name;
}

bool is_arm64_machine() { return !is_x86_64; }

std::string processor_extensions() {
  constexpr auto families =
      std::to_array<std::string_view>({"amx", "asimd", "avx", "f16c", "fma", "sse4", "sve"});
  const std::string flags = proc_value("/proc/cpuinfo", is_x86_64 ? "flags" : "Features");
  std::set<std::string_view> found;
  for (const std::string_view flag : split(flags, ' ')) {
    if (std::ranges::any_of(families, [&](auto family) { return flag.starts_with(family); })) {
      found.insert(flag);
    }
  }
  return fmt::to_string(fmt::join(found, " "));
}

std::size_t core_count() { return std::min(allowed_cores(), cpu_quota("/").value_or(SIZE_MAX)); }

bool is_confined() {
  const cpu_set_t allowed = allowed_cpus();
  // `sysconf` is no help here: in some versions of glibc, it counts only the allowed processors.
  std::ifstream online("/sys/devices/system/cpu/online");  // A list such as 0-3,8-11.
  for (std::string range; std::getline(online, range, ',');) {
    const std::vector<std::string_view> ends = split(trim(range), '-');
    for (std::int64_t cpu = parse_integer(ends.front()).value_or(0);
         cpu <= parse_integer(ends.back()).value_or(0); ++cpu) {
      if (!CPU_ISSET(static_cast<std::size_t>(cpu), &allowed)) {
        return true;
      }
    }
  }
  const std::optional<std::size_t> quota = cpu_quota("/");
  return quota && *quota < allowed_cores();
}

std::uint64_t resident_memory() { return status_bytes("VmRSS"); }

std::uint64_t peak_resident_memory() { return status_bytes("VmHWM"); }

void set_environment(const char* name, const char* value) { setenv(name, value, 1); }

bool stderr_is_terminal() { return isatty(STDERR_FILENO) != 0; }

// Linux's loader does not search the current folder unless the user asks for that.
void confine_library_search() {}

void divert_stdout() {
  real_stdout = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  dup2(STDERR_FILENO, STDOUT_FILENO);
}

void write_stdout(std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(real_stdout, text.data(), text.size());
    if (written < 0) {
      fail(ErrorCode::failed, "cannot write to stdout: " + last_error());
    }
    text.remove_prefix(static_cast<std::size_t>(written));
  }
}

void write_stderr(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

void survive_file_size_limit() { std::signal(SIGXFSZ, SIG_IGN); }

void catch_interrupts() {
  struct sigaction action {};
  action.sa_handler = [](int /*signal*/) { was_interrupted = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

bool interrupted() { return was_interrupted; }

}  // namespace shapelane::os
