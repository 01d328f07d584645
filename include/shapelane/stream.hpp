#pragma once

#include <memory>
#include <utility>

namespace shapelane {

/// A handle to the state of one stream, such as an LSTM's hidden state for one audio source.
/// `Session::open_stream` makes it, and a request that has it in `RunOptions::stream` is a *step*
/// of the stream. Copies of a handle refer to the same stream, are thread-safe, and may outlive the
/// session. The state is freed once no handle and no unfinished step is left.
/// docs/streams.md has the details.
class Stream {
 public:
  // There is no move, so a handle always refers to a stream.
  Stream(const Stream&) = default;
  Stream& operator=(const Stream&) = default;

  /// For the library's own use.
  struct Impl;
  explicit Stream(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
  Impl& impl() const noexcept { return *impl_; }

 private:
  std::shared_ptr<Impl> impl_;
};

}  // namespace shapelane
