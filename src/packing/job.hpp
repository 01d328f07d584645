#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/failure.hpp"
#include "model/request.hpp"
#include "providers/device_slicer.hpp"
#include "shapes/batch_cost.hpp"

namespace shapelane {

/// A validated request, with what is needed to put it into a batch and, once it has run, its
/// result.
struct Job {
  enum class Mode {
    alone,    ///< The request runs as it is, neither merged nor padded.
    batched,  ///< The request is packed into a batch, which may hold no other request.
    split,    ///< The request has more rows than the profiles allow, and runs as several batches.
    packed,   ///< The request's rows lie end to end with others' in rows of tokens.
  };

  Request request;
  Mode mode{};
  /// Encodes all that two jobs must have in common to share a batch: the sizes that are neither
  /// merged nor padded, the values of shared inputs, the chosen outputs and the performance mode.
  std::string batch_key{};
  std::int64_t rows{1};  ///< The request's own batch size, or 1 if there is no batch axis.
  /// The request's own size in each padded dimension.
  Sizes sizes{};
  /// `sizes`, rounded up to the bucket that the request waits in. In a static packed row, it is
  /// the number of tokens that the job takes there.
  Sizes bucket{};
  /// The size of each dynamic dimension, from `Analysis::sizes_of`. This is empty if no proof
  /// covers the request, and in a `RowJob`.
  Sizes symbol_sizes{};
  /// Something unusual about the request, which is put before the error if the model fails.
  std::string error_context{};
  std::int64_t length{};  ///< For a packed job, the tokens in each of its sequences.
  std::int64_t room{};    ///< For a packed job, the tokens that it takes in all.

  /// After the run, the job has either its outputs, in the request's order, or a failure.
  std::vector<Tensor> outputs{};
  std::optional<Failure> failure{};
};

/// Gives a job its outputs, and copies them into the caller's buffers if the request has any. Call
/// this only when every output fits and the inputs are no longer needed: a buffer may be an input.
/// A buffer on the device needs a `slicer`.
void deliver(Job& job, std::vector<Tensor> outputs, const DeviceSlicer* slicer = nullptr);

/// The failure of a job that has run, with its error context.
std::optional<Failure> failure_of(const Job& job);
/// Moves the outputs out of a job that has succeeded, and names them.
Tensors take_outputs(const Model& model, Job& job);

}  // namespace shapelane
