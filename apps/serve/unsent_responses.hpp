#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

namespace shapelane::serve {

/// Limits the total size of the inference responses that have been computed, but that their clients
/// have not yet read, to `limits::unsent_bytes`. It only counts bytes: the caller holds a
/// `Reservation` until the response has been sent. It must outlive its reservations. The server
/// does not count responses of up to 64 KiB. Thread-safe.
class UnsentResponses {
 public:
  /// One response's share of the limit, which is given back on destruction.
  class Reservation {
   public:
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;
    ~Reservation();

    /// Changes the reserved size to the response's real size, without checking the limit.
    void resize(std::uint64_t bytes);
    /// True if a response of higher priority has taken this share. The holder must then drop its
    /// response.
    bool is_revoked() const { return revoked_; }

   private:
    friend class UnsentResponses;
    /// The rank of the request's priority, and a sequence number.
    using Key = std::pair<std::uint64_t, std::uint64_t>;

    Reservation(UnsentResponses& owner, std::function<void()> on_revoked)
        : owner_(owner), on_revoked_(std::move(on_revoked)) {}

    UnsentResponses& owner_;
    std::function<void()> on_revoked_;
    Key key_;
    std::uint64_t bytes_{};
    std::atomic<bool> revoked_{};
  };

  /// Reserves `bytes`. Priority 1 is the most urgent, 2 is the next, and 0 comes last. To stay
  /// within the limit, this revokes less urgent reservations, and calls their `on_revoked` on this
  /// thread. If that would not free enough, it revokes nothing and throws an `HttpError` with
  /// status 503. A response may exceed the limit if it is the only one.
  std::shared_ptr<Reservation> reserve(std::uint64_t bytes, std::uint64_t priority,
                                       std::function<void()> on_revoked);

  /// Throws the `HttpError`, with status 503, for a response that does not fit within the limit.
  [[noreturn]] static void refuse();

 private:
  std::mutex mutex_;
  std::map<Reservation::Key, Reservation*> reservations_;
  std::uint64_t bytes_{};
  std::uint64_t sequence_{};
};

}  // namespace shapelane::serve
