#pragma once

#include <vector>

#include "padding/buckets.hpp"

namespace shapelane {

/// What goes into the padding. Zeros can hide a leak, such as an unmasked maximum, so checks also
/// try each input's own extremes. Masks, which hold only 0 and 1, always get their pad value.
enum class Filler { pad_value, largest, smallest };

/// A request with its inputs grown to a bucket's shapes, and no output buffers.
class PaddedRequest {
 public:
  PaddedRequest(const Setup& setup, const Request& request, const Shapes& bucket,
                Filler filler = Filler::pad_value);
  PaddedRequest(const PaddedRequest&) = delete;
  PaddedRequest& operator=(const PaddedRequest&) = delete;

  const Request& request() const { return request_; }

 private:
  std::vector<Tensor> inputs_;
  Request request_;
};

/// Whether a tensor of this type can be padded and cut.
bool can_pad(DataType type);

/// Whether `shape` is a corner of `tensor`, and that corner.
bool can_cut(const Tensor& tensor, const Shape& shape);
Tensor cut(const Tensor& tensor, const Shape& shape);

}  // namespace shapelane
