// The plans that `tune` writes on the CPU, as whole processes over requests that it has not seen.
//
// Usage: tuned_cpu [BUILD [MODEL]]    With two more words, it is the plain side of one timing.

#include "process/run_program.hpp"
#include "tuning.hpp"

namespace shapelane::benchmark {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t turns = 9;
constexpr double noise = 0.05;
constexpr double minilm_target = 1.1;
constexpr auto models = std::to_array<std::string_view>(
    {"minilm", "minilm-quantized", "resnet50", "piper", "whisper-encoder"});

/// The noise scales are 0, so that the voice model is deterministic.
Tensors phonemes(unsigned seed) {
  std::mt19937 random(seed);
  const auto length = static_cast<std::int64_t>(15 + seed * 37 % 80);
  Tensor ids(DataType::int64, {1, length});
  std::ranges::generate(ids.values<std::int64_t>(), [&] { return 3 + random() % 57; });
  return {{"input", ids},
          {"input_lengths", Tensor({1}, std::vector{length})},
          {"scales", Tensor({3}, std::vector{0.0F, 1.0F, 0.0F})}};
}

std::vector<Tensors> traffic_for(const fs::path& build, std::string_view model) {
  if (model.starts_with("minilm")) {
    return read_traffic(build / "models/traffic/paragraphs.txt");
  }
  std::vector<Tensors> requests(model == "resnet50" ? 400 : model == "piper" ? 64 : 48);
  for (unsigned seed = 0; seed < requests.size(); ++seed) {
    requests[seed] =
        model == "piper" ? phonemes(seed / 2 + seed % 2 * 160)
        : model == "resnet50"
            ? Tensors{{"pixel_values", synthetic_tensor(DataType::float32, {1, 3, 224, 224}, seed)}}
            : Tensors{{"input_features", synthetic_tensor(DataType::float32, {1, 80, 3000}, seed)}};
  }
  return requests;
}

/// What `shapelane run` does, with one plain `Run` for each request.
void run_plainly(const fs::path& model, const fs::path& requests, const fs::path& answers) {
  const PlainOrt plain(Model(model), std::nullopt);
  fs::create_directory(answers);
  for (const fs::directory_entry& file : fs::directory_iterator(requests)) {
    write_npz(answers / file.path().filename(), plain.run(read_npz(file.path())));
  }
}

bool measure(const fs::path& build, std::string_view model) {
  const std::vector<Tensors> traffic = traffic_for(build, model);
  const fs::path plan = tune(build, model, fmt::format("{}-cpu", model), half_of(traffic, 0),
                             {"--provider", "cpu", "--provider", "openvino", "--budget", "60s"});
  const std::string unseen = write_requests(build / "tuned/unseen", half_of(traffic, 1));
  const std::array answers = {build / "tuned/plain", build / "tuned/default", build / "tuned/plan"};
  const auto run = [&](const fs::path& what, const fs::path& out, std::vector<std::string> flags) {
    flags.insert(flags.begin(), {"run", to_utf8(what), unseen, "-o", to_utf8(out), "--no-cache"});
    command(flags);
  };
  const std::array<std::function<void()>, 3> sides = {
      [&] {
        os::run_program(os::executable(),
                        {to_utf8(build), std::string(model), unseen, to_utf8(answers[0])});
      },
      [&] {
        run(build / "models" / model / "model.onnx", answers[1], {"--provider", "cpu"});
      },
      [&] { run(plan, answers[2], {}); }};
  std::array<std::vector<double>, 3> seconds;
  for (std::size_t turn = 0; turn < turns; ++turn) {
    for (std::size_t place = 0; place < sides.size(); ++place) {
      const std::size_t side = (turn + place) % sides.size();
      fs::remove_all(answers[side]);
      seconds[side].push_back(seconds_for(sides[side]));
    }
  }
  double error = 0;
  for (const fs::directory_entry& file : fs::directory_iterator(unseen)) {
    const fs::path name = file.path().filename();
    error =
        std::max(error, largest_error(read_npz(answers[2] / name), read_npz(answers[0] / name)));
  }
  const double ours = median(seconds[2]);
  const bool met = error <= 1e-4 && median(seconds[1]) / ours >= 1 - noise &&
                   (model != "minilm" || median(seconds[0]) / ours >= minilm_target);
  fmt::print(
      "  plain {:.1f} s, the default {:.1f}, the plan {:.1f}: {:.2f}x and {:.2f}x, error {:.1e}: "
      "{}\n",
      median(seconds[0]), median(seconds[1]), ours, median(seconds[0]) / ours,
      median(seconds[1]) / ours, error, met ? "met" : "MISSED");
  std::fflush(stdout);
  return met;
}

bool all(const fs::path& build) {
  const std::vector<std::string>& words = words_after_build;
  if (words.size() == 3) {
    run_plainly(build / "models" / words[0] / "model.onnx", path_from_utf8(words[1]),
                path_from_utf8(words[2]));
    return true;
  }
  announce("cpu");
  bool met = true;
  for (const std::string_view model : models) {
    if (is_chosen(model)) {
      met &= measure(build, model);
    }
  }
  return met;
}

}  // namespace
}  // namespace shapelane::benchmark

int main(int count, char** words) {
  return shapelane::benchmark::run(count, words, shapelane::benchmark::all);
}
