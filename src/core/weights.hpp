#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <shapelane/model.hpp>
#include <shapelane/tensor.hpp>

namespace shapelane {

/// An initializer of the main graph, viewed in place.
class Weight {
 public:
  /// `message` is its `TensorProto`.
  explicit Weight(std::string_view message);

  const std::string& name() const { return name_; }
  DataType type() const { return type_; }

  /// Its elements, which may not be aligned, and live no longer than `model`. Undefined unless they
  /// are stored as plain bytes of the right length, in the model or beside it.
  Tensor values(const Model& model) const;

 private:
  std::string_view message_;
  std::string name_;
  DataType type_;
};

std::vector<Weight> weights_of(const Model& model);

}  // namespace shapelane
