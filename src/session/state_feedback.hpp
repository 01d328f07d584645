#pragma once

#include <optional>
#include <string>
#include <vector>

#include <shapelane/options.hpp>

#include "base/failure.hpp"
#include "providers/executor.hpp"

namespace shapelane {

struct Setup;

/// Feeds a model's state outputs, such as an LSTM's hidden state or a KV cache, back as inputs of
/// the next request. A stream is a series of requests that share one state, and a step is one of
/// those requests. Call `add_state` before each step runs and `take_state` after it. The caller
/// stores each stream's state. Immutable.
class StateFeedback {
 public:
  /// What `take_state` must know about a request to which `add_state` has added the state.
  struct Step {
    /// The state's outputs that the caller has asked for.
    std::vector<std::string> returned{};
    /// For each state tensor, the shape that was used if it is zeros with a guessed batch size.
    std::vector<std::optional<Shape>> assumed{};
  };

  /// `is_proven` is false if the session verifies its batching at run time. The state then stays in
  /// host memory, where those checks can read it. The setup and the executor must outlive this
  /// object.
  StateFeedback(const Setup& setup, const Executor& executor, bool is_proven);

  /// Where the streams keep their state.
  Device device() const { return device_; }

  /// Adds each state input that the caller has left out, from `state`. If that is empty, the
  /// required ones are filled with zeros. Also makes `options` ask for the state's outputs. Throws
  /// `bad_input`.
  Step add_state(const std::vector<Tensor>& state, Tensors& inputs, RunOptions& options) const;

  /// Returns the new state, and leaves in `outputs` only what the caller has asked for. Throws
  /// `bad_input` if the new state cannot be the next step's input.
  std::vector<Tensor> take_state(const Step& step, Tensors& outputs) const;

  /// Adds what a failed step assumed about its state to the failure's message.
  Failure explain(const Step& step, Failure failure) const;

 private:
  /// One axis of one of the model's inputs.
  struct InputAxis {
    std::size_t input;
    std::size_t axis;
  };

  bool have_one_size(InputAxis a, InputAxis b) const;
  std::optional<std::int64_t> size_in(const Tensors& inputs, InputAxis wanted) const;
  std::int64_t leading_size_in(const Tensors& inputs) const;
  Tensor zeros_for(std::size_t input, const Tensors& inputs, std::optional<Shape>& assumed) const;

  const Setup& setup_;
  const Executor& executor_;
  Device device_;
};

}  // namespace shapelane
