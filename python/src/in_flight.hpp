#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include <shapelane/pending.hpp>

#include "interpreter.hpp"

namespace shapelane::python {

/// Tracks submitted requests until they end, so that they can all be awaited or cancelled. It must
/// outlive those requests. Thread-safe, and needs no GIL.
class InFlight {
 public:
  /// Is given each request of a group as it ends, with its index in the group. It must not throw.
  using Receiver = std::function<void(std::size_t index, const Pending& ended)>;

  /// Requests that were submitted together. The group drops each request's handle as the request
  /// ends, because the session frees a request most cheaply when no handle is left.
  class Group {
   public:
    /// Returns the requests that have not ended, or have only just ended.
    std::vector<Pending> unfinished();

   private:
    friend class InFlight;

    void end(std::size_t index, const Pending& ended);

    InFlight* owner_{};
    std::list<std::shared_ptr<Group>>::iterator place_;
    Receiver receive_;
    std::mutex mutex_;
    std::vector<std::optional<Pending>> requests_;
    std::size_t left_{};
  };

  /// Tracks the requests as one group, which expires when all of them have ended.
  std::weak_ptr<Group> track(std::span<const Pending> requests, Receiver receive = {});

  /// Waits up to `time`, and returns true if every request has ended.
  bool wait_for(Seconds time);

  /// Returns the unfinished requests of all the groups.
  std::vector<Pending> snapshot();

 private:
  void remove(const Group& group);

  std::mutex mutex_;
  std::condition_variable has_drained_;
  std::list<std::shared_ptr<Group>> groups_;
};

}  // namespace shapelane::python
