#pragma once

#include <list>
#include <memory>
#include <vector>

#include <shapelane/pending.hpp>
#include <shapelane/stream.hpp>
#include <shapelane/tensor.hpp>

namespace shapelane {

class StreamRouter;

/// What the handles of one `Stream` share: the state, and the steps that wait for their turn.
struct Stream::Impl {
  /// Identifies the session that opened the stream.
  std::weak_ptr<StreamRouter> owner;
  Device device;  ///< Where the state is kept.

  /// One tensor for each of `Setup::state`, or none until a step has succeeded. Only the step whose
  /// turn it is may use this. A step replaces the tensors, and never writes to them.
  std::vector<Tensor> state{};

  // The owner's lock guards these fields.
  bool is_busy{};  ///< True while it is some step's turn.
  std::list<std::shared_ptr<Pending::Impl>> waiting{};
};

}  // namespace shapelane
