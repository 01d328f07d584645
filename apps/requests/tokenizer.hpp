#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <shapelane/model.hpp>

#include "process/run_program.hpp"
#include "requests/tokens.hpp"

namespace shapelane {

/// Texts to tokenize together. All the strings must be UTF-8.
struct TextBatch {
  std::vector<std::string> texts{};
  /// If this is set, each text is tokenized as the pair (query, text), as for a cross-encoder.
  std::optional<std::string> query{};
  /// Names one of the prompts in the model's folder, which is put before each text, or before the
  /// query if there is one. Empty means the folder's default prompt.
  std::string prompt_name{};
  bool truncate = true;  ///< If false, a text may get more than `Tokenizer::max_length` tokens.
};

/// Returns the folder in which to look for a model's tokenizer. `original` is the ONNX file that
/// `model` was rewritten from, or is empty. The original's folder is chosen if it has a
/// `tokenizer.json`, and otherwise the model's own.
std::filesystem::path tokenizer_folder_of(const Model& model,
                                          const std::filesystem::path& original);

/// Turns texts into token ids with the tokenizer in a model's folder. Hugging Face's `tokenizers`
/// does the work, in a child process that runs the Python named by the environment variable
/// `SHAPELANE_PYTHON`. shapelane's Python package sets that variable. Not thread-safe.
class Tokenizer {
 public:
  /// Starts the process, and waits until it has read the folder. Throws `unavailable`, with the
  /// cause and what to do.
  explicit Tokenizer(const std::filesystem::path& folder);

  /// The most tokens that the model takes, if the folder states a limit.
  std::optional<std::size_t> max_length() const { return max_length_; }

  /// Returns each text's tokens. If the process has died or hung, this warns and starts another.
  /// Throws `bad_input` if the tokenizer rejects the batch, or `failed` if the new process fails
  /// too.
  std::vector<Tokens> encode(const TextBatch& batch);

 private:
  void start();
  std::string exchange(const std::string& request);

  std::filesystem::path folder_;
  std::unique_ptr<os::PipedProgram> process_;  ///< Null after a failure.
  std::optional<std::size_t> max_length_;
};

}  // namespace shapelane
