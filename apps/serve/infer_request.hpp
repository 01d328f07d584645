#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <shapelane/tensor.hpp>

#include "serve/http.hpp"
#include "serve/sequences.hpp"
#include "serve/signature.hpp"

namespace shapelane::serve {

/// The parts of an inference request that decide what its response contains.
struct ResponseOptions {
  /// An output to return, either as binary data or as JSON.
  struct Output {
    std::string name;
    bool binary;
  };

  std::optional<std::string> id;  ///< The client's identifier, which the response repeats.
  std::vector<Output> outputs;  ///< The outputs that the client listed, or else all served outputs.
};

/// A parsed inference request of the Open Inference Protocol.
struct InferRequest {
  Tensors inputs;
  ResponseOptions response_options;
  /// The longest wait in the queue. Unset for no limit.
  std::optional<std::chrono::microseconds> timeout;
  std::uint64_t priority{};  ///< Triton's `priority`, which means the same in `RunOptions`.
  std::optional<SequenceStep> sequence{};
};

/// Parses the request's JSON and any binary tensors after it, or else a raw binary request. A
/// tensor is allocated only if the body holds all of its elements. Throws `bad_input` or an
/// `HttpError`.
InferRequest read_infer_request(const Request& request, const Signature& signature);

}  // namespace shapelane::serve
