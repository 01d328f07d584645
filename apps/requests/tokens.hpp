#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <shapelane/model.hpp>
#include <shapelane/tensor.hpp>

namespace shapelane {

/// The tokens of one text or of one pair of texts, including special tokens.
struct Tokens {
  std::vector<std::int32_t> ids{};
  std::vector<std::uint8_t> type_ids{};  ///< Empty means all zeros.
};

/// Builds a text model's input tensors from tokens. It fills `input_ids` and, if the model has
/// them, `attention_mask`, `token_type_ids` and `position_ids`.
class TokenInputs {
 public:
  /// Throws `bad_model` if the model lacks `input_ids`, or requires an input other than those four.
  explicit TokenInputs(const Model& model);

  /// Returns the inputs for one text, each of shape [1, number of tokens] and of the type that the
  /// model declares. The mask is all ones, and the positions count from 0.
  Tensors request_for(const Tokens& tokens) const;

 private:
  enum class Content { ids, mask, type_ids, positions };

  struct Input {
    std::string name;
    DataType type;
    Content content;
  };

  std::vector<Input> inputs_;
};

}  // namespace shapelane
