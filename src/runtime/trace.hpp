#pragma once

#include <filesystem>

#include "runtime/ort.hpp"

namespace shapelane {

/// ONNX Runtime's profiler adds the time to the file name that it is given, and leaves that file
/// behind when loading fails. So it writes into a folder that lasts as long as this object.
class Trace {
 public:
  Trace(const std::filesystem::path& file, Ort::SessionOptions& options);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  /// Ends profiling, and moves the result to the user's file.
  void finish(Ort::Session& session) const noexcept;

 private:
  std::filesystem::path file_;
  std::filesystem::path folder_;
};

}  // namespace shapelane
