#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "serve/asio.hpp"
#include "serve/http.hpp"

namespace shapelane::serve {

/// Watches a socket while its request is being inferred, and stops the inference if the client
/// disconnects. Call `start` when the inference begins and `stop` when it ends, and pass the
/// response's status line and headers through `continue_with`. Use it only on the socket's strand.
///
/// If the client closes its sending side while the inference can still be cancelled, the watch
/// cancels it. Reading cannot always detect a disconnect: a client that has half-closed the
/// connection may still be waiting for a running inference, and a pipelined request hides the end
/// of the input. In those two cases the watch periodically writes one byte, which fails once the
/// client has gone. The bytes come from `HTTP/1.1 `, with which every response starts, so the
/// response later omits them. If the watch needs more bytes, it goes on to write the rest of an
/// interim `100 Continue` response, which clients ignore.
class DisconnectWatch {
 public:
  /// One inference to watch.
  struct Target {
    /// This is weak, so that the watch does not keep an ended request's outputs in memory.
    std::weak_ptr<Inference> inference;
    std::shared_ptr<void> owner;  ///< Keeps the watch and its socket alive.
    bool allows_continue;         ///< False if the client cannot take `100 Continue` (HTTP/1.0).
  };

  explicit DisconnectWatch(Socket& socket) : socket_(socket), timer_(socket.get_executor()) {}

  void start(Target target) {
    socket_.async_wait(Socket::wait_read, [this, target = std::move(target)](SystemError error) {
      const std::shared_ptr<Inference> inference = unfinished(target);
      if (!inference) {
        return;
      }
      char next = 0;
      socket_.receive(asio::buffer(&next, 1), Socket::message_peek, error);
      if (error == asio::error::would_block) {
        start(target);
      } else if (error && error != asio::error::eof) {
        inference->abandon();
      } else if (!error || !inference->cancel()) {
        probe_after(first_probe_delay, target);
      }
    });
  }

  /// Call this once the inference has ended.
  void stop() {
    SystemError ignored;
    socket_.cancel(ignored);
    timer_.cancel();
  }

  /// Takes a response's status line and headers, and returns what to send in their place, given the
  /// bytes that the watch has already written.
  std::string continue_with(std::string head) {
    const std::size_t written = std::exchange(written_, 0);
    return written <= shared_prefix ? std::move(head.erase(0, written))
                                    : std::string(interim.substr(written)) + head;
  }

 private:
  static constexpr std::string_view interim = "HTTP/1.1 100 Continue\r\n\r\n";
  static constexpr std::size_t shared_prefix = interim.find("100");
  static constexpr Clock::duration first_probe_delay = std::chrono::milliseconds(100);
  static constexpr Clock::duration max_probe_delay = std::chrono::seconds(1);

  static std::shared_ptr<Inference> unfinished(const Target& target) {
    const std::shared_ptr<Inference> inference = target.inference.lock();
    return inference && !inference->has_ended() ? inference : nullptr;
  }

  void probe_after(Clock::duration delay, Target target) {
    timer_.expires_after(delay);
    timer_.async_wait([this, delay, target = std::move(target)](SystemError error) {
      const std::shared_ptr<Inference> inference = unfinished(target);
      if (!inference || (written_ == shared_prefix && !target.allows_continue)) {
        return;
      }
      written_ += socket_.write_some(asio::buffer(&interim[written_], 1), error);
      written_ %= interim.size();
      if (error && error != asio::error::would_block) {
        inference->abandon();
      } else {
        probe_after(std::min(2 * delay, max_probe_delay), target);
      }
    });
  }

  Socket& socket_;
  Timer timer_;
  std::size_t written_{};  ///< How much of `interim` the client has been sent.
};

}  // namespace shapelane::serve
