#include "tune/rewriter.hpp"

#include "base/os.hpp"
#include "base/text.hpp"
#include "process/python.hpp"
#include "rewrite_script.hpp"

namespace shapelane::tune {

namespace fs = std::filesystem;

const ChildResult& Rewriter::prepare(const CandidateConfig& config) {
  const auto [entry, is_new] = made_.try_emplace(file_of(config));
  if (is_new && config.rewrite != Rewrite()) {
    entry->second = make(config);
  }
  return entry->second;
}

fs::path Rewriter::file_of(const CandidateConfig& config) const {
  const std::string name = config.rewrite.name();
  return name.empty() ? tune_options_.given.model
                      : runner_.folder() / name /
                            tune_options_.plan_file.filename().replace_extension(
                                fmt::format(".{}.onnx", name));
}

fs::path Rewriter::keep(const CandidateConfig& config) const {
  if (config.rewrite == Rewrite()) {
    return tune_options_.given.model;
  }
  const fs::path file = file_of(config);
  const fs::path home = runner_.folder().parent_path();
  // A large model keeps its weights in a second file.
  for (const fs::path& part : {fs::path(file) += ".data", file}) {
    if (fs::exists(part)) {
      os::flush_to_disk(part);
      fs::rename(part, home / part.filename());
    }
  }
  return home / file.filename();
}

ChildResult Rewriter::make(const CandidateConfig& config) const {
  const fs::path file = file_of(config);
  try {
    OverwriteGuard files = tune_options_.files;
    const fs::path kept = runner_.folder().parent_path() / file.filename();
    files.check_output(kept);
    files.check_output(fs::path(kept) += ".data");
  } catch (const Error&) {
    return {.status = ChildStatus::failed,
            .error_message =
                "the rewritten model would overwrite the original, or another file "
                "that tune uses; give the plan another name"};
  }
  fs::create_directory(file.parent_path());
  if (!config.rewrite.quantized_for.empty()) {
    SessionOptions options = tune_options_.given.options;
    options.providers = {config.provider};
    ChildResult child = runner_.run_task({.kind = TaskKind::quantize, .out = to_utf8(file)},
                                         {tune_options_.given.model, options});
    child.error_message = "quantizing the model: " + child.error_message;
    return child;
  }
  const fs::path script = runner_.folder() / "rewrite.py";
  write_atomically(script, rewrite_script);
  std::vector<std::string> words = {
      to_utf8(script), to_utf8(fs::absolute(tune_options_.given.model)), to_utf8(file)};
  for (const auto& [flag, wanted] :
       {std::pair{"--fuse", config.rewrite.fuse}, {"--half", config.rewrite.to_fp16}}) {
    if (wanted) {
      words.emplace_back(flag);
    }
  }
  try {
    ChildResult child = runner_.run(tools_python(), words);
    child.error_message = "rewriting the model: " + child.error_message;
    return child;
  } catch (const Error& error) {
    return {.status = ChildStatus::failed,
            .error_message = fmt::format("{}; {}", error.what(), how_to_get_python_tools)};
  }
}

}  // namespace shapelane::tune
