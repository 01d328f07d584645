#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include <shapelane/model.hpp>
#include <shapelane/tensor.hpp>

namespace shapelane {

class Cancellation;

/// One run of a model: the input tensors and the outputs that are wanted, already validated against
/// the model. It is either a caller's request or a batch of them, and it owns no tensors except
/// `downloads`.
struct Request {
  /// An output that the request asks for.
  struct Output {
    std::size_t index;     ///< The position in the model's outputs.
    Device device;         ///< The device on which the caller wants the output.
    const Tensor* buffer;  ///< The caller's buffer for the output, or null.
  };

  /// The size of a batch, for the report. Elements are counted only if padding is allowed.
  struct Load {
    std::size_t requests{1};
    std::size_t elements{};
    std::size_t padding{};    ///< How many of `elements` are padding.
    std::size_t sequences{};  ///< How many sequences a packed row holds.
  };

  /// In the model's order, with null for an optional input that is omitted.
  std::vector<const Tensor*> inputs;
  std::vector<Output> outputs;
  std::string_view performance_mode{};  ///< Empty to use the session's mode.
  Load load{};
  /// True for a batch, whose outputs will be split among its requests.
  bool packed{};
  /// True if every worker has work, so that throughput matters more than this request's latency.
  bool saturated{};
  /// Asks the run to stop when nobody wants its outputs any more. Null if that cannot happen.
  Cancellation* cancellation{};
  /// True for a step whose stream keeps its state in device memory. Outside ragged rows, no other
  /// request with a device tensor is merged.
  bool has_device_state{};
  /// Host copies of inputs that the caller gave on the device. `inputs` points to them instead.
  std::shared_ptr<const std::vector<Tensor>> downloads{};
};

/// A copy of `request` that asks for every output in newly allocated host memory.
Request to_host(Request request);

/// False for null, which stands for an input that a request leaves out.
inline bool is_on_device(const Tensor* input) {
  return input != nullptr && input->device() != Device{};
}

/// True if every input and output is in host memory.
bool is_on_host(const Request& request);

/// Text such as `ids [1, 32], mask [1, 32]`.
std::string describe_shapes(const Model& model, const Request& request);

/// Throws `bad_input` if the caller gave a buffer for the output and that buffer's shape is not
/// `shape`.
void require_buffer_fits(const Model& model, const Request::Output& output, const Shape& shape);

}  // namespace shapelane
