#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>

#include "helpers.hpp"

namespace shapelane::test {

/// One of the random-weight exports in tests/exports.
inline Model tiny_export(const std::string& name) {
  return Model(std::filesystem::path(SOURCE_FOLDER) / "tests/exports" / (name + ".onnx"));
}

/// The folder of one of the generative models there.
inline fs::path tiny_generator(const std::string& name) {
  return fs::path(SOURCE_FOLDER) / "tests/exports" / (name + "-optimum");
}

inline Tensors prompt_of(const std::vector<std::int64_t>& ids) {
  return {{"input_ids", Tensor({1, std::ssize(ids)}, ids)}};
}

inline std::vector<std::int64_t> tokens_in(const Tensors& answer) {
  return values_of<std::int64_t>(answer.at("tokens"));
}

/// An unmasked text for the tiny exports.
inline Tensors text_of(const Model& model, std::int64_t length) {
  Tensors request;
  for (const TensorInfo& input : model.inputs()) {
    Tensor& tensor = request[input.name] = Tensor(DataType::int64, {1, length});
    const std::span<std::int64_t> values = tensor.values<std::int64_t>();
    std::ranges::fill(values, input.name == "attention_mask" ? 1 : 0);
    if (input.name == "input_ids") {
      std::iota(values.begin(), values.end(), length);
    }
  }
  return request;
}

/// For text, a full row, a padded row, and a row that is masked throughout.
inline Tensors request_for(const Model& model) {
  constexpr std::int64_t length = 7;
  Tensors request;
  for (const TensorInfo& input : model.inputs()) {
    const bool is_text = input.type == DataType::int64;
    Tensor tensor(input.type, is_text                    ? Shape{3, length}
                              : input.shape->size() == 4 ? Shape{3, 3, 32, 32}
                                                         : Shape{3, 400});
    for (std::size_t i = 0; i < tensor.size(); ++i) {
      if (!is_text) {
        tensor.values<float>()[i] = std::sin(static_cast<float>(i));
      } else if (input.name != "token_type_ids") {
        const auto id = static_cast<std::int64_t>(3 + i * 37 % 90);
        tensor.values<std::int64_t>()[i] = input.name == "input_ids" ? id : i < length + 4 ? 1 : 0;
      }
    }
    request[input.name] = tensor;
  }
  return request;
}

}  // namespace shapelane::test
