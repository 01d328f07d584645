// MiniLM on the CPU over 5,000 texts, as whole processes: loading and all checks are timed too.
//
// Usage: cpu_batching [BUILD]    It runs itself again, with the name of a side, for each timing.

#include "base/os.hpp"
#include "process/run_program.hpp"
#include "traffic.hpp"

namespace shapelane::benchmark {
namespace {

constexpr std::size_t count = 5000;
constexpr double target_over_batches = 2.5;

std::vector<Tensors> texts(const std::filesystem::path& build) {
  const std::vector<Tensors> traffic = read_traffic(build / "models/traffic/paragraphs.txt");
  std::vector<Tensors> requests;
  requests.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    requests.push_back(traffic[i % traffic.size()]);
  }
  return requests;
}

/// Does one side's work, and prints each text's first value, to compare the sides by.
void work(const std::filesystem::path& build, std::string_view side) {
  const Model model(build / "models/minilm/model.onnx");
  const std::vector<Tensors> requests = texts(build);
  std::vector<float> firsts(count);
  if (side == "shapelane") {
    const Session session(model, {.providers = {Cpu{}},
                                  .batch = "batch_size",
                                  .pad = {"sequence_length"},
                                  .strict = true,
                                  .no_cache = true});
    for (std::size_t i = 0; i < count; ++i) {
      session.submit(requests[i]).on_done([&first = firsts[i]](const Pending& ended) {
        first = ended.get().begin()->second.values<float>()[0];
      });
    }
  } else {
    const PlainOrt plain(model, std::nullopt);
    auto first = firsts.begin();
    for (const Tensors& batch : in_batches(requests, side == "batches" ? 32 : 1)) {
      const Tensor answer = plain.run(batch).begin()->second;
      const auto rows = static_cast<std::size_t>(answer.shape()[0]);
      for (std::size_t row = 0; row < rows; ++row) {
        *first++ = answer.values<float>()[row * answer.size() / rows];
      }
    }
  }
  std::fwrite(firsts.data(), sizeof(float), firsts.size(), stdout);
}

bool all(const std::filesystem::path& build) {
  if (!words_after_build.empty()) {
    work(build, words_after_build.front());
    return true;
  }
  announce("cpu");
  std::map<std::string, double> seconds;
  std::map<std::string, Tensors> answers;
  for (const char* side : {"batches", "single", "shapelane"}) {
    os::ProcessResult child;
    seconds[side] = seconds_for([&] {
      child = os::run_program(os::executable(), {build.string(), side});
    });
    Tensor& firsts = answers[side]["firsts"] = Tensor(DataType::float32, {count});
    if (child.status != 0 || child.output.size() != firsts.bytes()) {
      throw std::runtime_error(fmt::format("the side '{}' failed", side));
    }
    std::memcpy(firsts.data(), child.output.data(), firsts.bytes());
  }
  const double ours = seconds["shapelane"];
  const double over_batches = seconds["batches"] / ours;
  const double over_single = seconds["single"] / ours;
  const double error = largest_error(answers["shapelane"], answers["single"]);
  const bool met = over_batches >= target_over_batches && over_single >= 1 && error <= 1e-4;
  fmt::print(
      "batches of 32 as they come {:6.1f} s\none request a call         {:6.1f} s\n"
      "shapelane                  {:6.1f} s, {:.2f}x and {:.2f}x, error {:.1e}: {}\n",
      seconds["batches"], seconds["single"], ours, over_batches, over_single, error,
      met ? "met" : "MISSED");
  return met;
}

}  // namespace
}  // namespace shapelane::benchmark

int main(int count, char** words) {
  return shapelane::benchmark::run(count, words, shapelane::benchmark::all);
}
