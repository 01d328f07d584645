#include "runtime/trace.hpp"

#include "core/log.hpp"
#include "support/faults.hpp"
#include "support/text.hpp"
#include "support/whole_file.hpp"

namespace shapelane {

namespace fs = std::filesystem;

Trace::Trace(const fs::path& file, Ort::SessionOptions& options)
    : file_(fs::absolute(file)), folder_(temporary_beside(file_)) {
  options.EnableProfiling((folder_ / "trace").c_str());
  if (std::error_code error; !fs::create_directory(folder_, error)) {
    fail(ErrorCode::bad_setup,
         fmt::format("cannot write {}: {}", quote_path(file), error.message()));
  }
}

Trace::~Trace() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

void Trace::finish(Ort::Session& session) const noexcept {
  try {
    const auto written = session.EndProfilingAllocated(Ort::AllocatorWithDefaultOptions());
    fs::rename(path_from_utf8(written.get()), file_);
  } catch (const std::exception& error) {
    log(LogLevel::warning, fmt::format("cannot write {}: {}", quote_path(file_), error.what()));
  }
}

}  // namespace shapelane
