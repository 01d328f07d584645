#pragma once

#include <string>
#include <string_view>

namespace shapelane {

/// Catches the first error that ONNX Runtime logs on this thread while it lives. A vendor that
/// fails to start often says why only there, and leaves the model to the CPU.
class Complaints {
 public:
  Complaints();
  Complaints(const Complaints&) = delete;
  Complaints& operator=(const Complaints&) = delete;
  ~Complaints();

  /// Empty if there was none.
  const std::string& first() const { return first_; }

  static void hear(std::string_view message);

 private:
  Complaints* outer_;
  std::string first_;
};

}  // namespace shapelane
