#pragma once

#include <memory>
#include <utility>

namespace shapelane {

/// A handle to the state that a stateful model carries from one request to the next, such as an
/// LSTM's hidden state for one audio source. A *stream* is the series of requests that share that
/// state, and is unrelated to a CUDA stream. Get a handle from `Session::open_stream`, and put it
/// in each request's `RunOptions::stream`. Copies of a handle refer to the same state, are
/// thread-safe, and may outlive the session. The state is freed once no handle and no unfinished
/// request of the stream is left. docs/streams.md has the details.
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
