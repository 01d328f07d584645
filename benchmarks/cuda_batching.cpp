// Single requests in arrival order through `submit`, against plain ONNX Runtime on batches that
// were made beforehand. Host to host.
//
// Usage: cuda_batching [BUILD [MODEL...]]

#include "throughput.hpp"

namespace shapelane::benchmark {
namespace {

constexpr Seconds round(1);
constexpr int rounds = 3;
constexpr double most_lone_slowdown = 1.1;

struct Case {
  std::string_view model;
  double tolerance;
  double target{};  ///< Times the pre-sorted baseline; 0 for none.

  bool is_text() const { return !model.starts_with("resnet"); }
  bool is_half() const { return model.ends_with("fp16"); }
};

constexpr auto cases = std::to_array<Case>({{"minilm", 2e-3, 1.0},
                                            {"minilm-fp16", 5e-3, 1.8},
                                            {"bert-base", 2e-3},
                                            {"bert-base-fp16", 5e-3},
                                            {"resnet50", 2e-3},
                                            {"resnet50-fp16", 5e-3}});

/// A lone request's time with batching on, over its time with batching off.
double lone_slowdown(const Session& batching, const Cuda& options, const Tensors& request) {
  const Session alone(batching.model(), {.providers = {options}, .no_batch = true});
  alone.warm_up({request});
  const std::vector<Timings> timings =
      time_in_turns({[&] { alone.run(request); }, [&] { batching.run(request); },
                     [&] { batching.submit(request).get(); }},
                    Seconds(0.75));
  fmt::print(
      "  a lone request of {}: {:.3f} ms with batching off, {:.3f} by run, {:.3f} by submit\n",
      length_of(request), timings[0].median() * 1e3, timings[1].median() * 1e3,
      timings[2].median() * 1e3);
  return std::max(timings[1].median(), timings[2].median()) / timings[0].median();
}

bool measure(const std::filesystem::path& build, const Case& test) {
  const Model model(build / "models" / test.model / "model.onnx");
  const std::vector<Tensors> requests =
      test.is_text() ? read_traffic(build / "models/traffic/paragraphs.txt") : distinct_images();
  const Cuda options = test.is_text() ? Cuda{} : Cuda{.prefer_nhwc = true};
  // cuDNN's attention compiles for each new shape, thread and stream, which stalls a shared
  // session.
  const bool attends_in_half = test.is_text() && test.is_half();
  const PlainOrt plain(
      model, 0, {},
      attends_in_half ? OptionMap{{"sdpa_kernel", "23"}} : Provider(options).options());
  const std::string_view label = attends_in_half ? ", sdpa_kernel=23" : "";

  std::array<Baseline, 3> baselines = {
      {{"one request a call"}, {"batches of 32 as they come"}, {"sorted beforehand"}}};
  const std::vector<Tensors> sorted = sorted_by_length(requests);
  baselines[0].consider({&plain, 1}, label, requests, 1, {1, 4, 16});
  baselines[1].consider({&plain, 1}, label, requests, 32, {2, 4, 8, 16});
  for (const std::size_t size : {32U, 64U, 128U, 256U}) {
    baselines[2].consider({&plain, 1}, label, sorted,
                          test.model.starts_with("minilm") ? size : size / 2, {2, 4, 8, 16});
  }
  if (attends_in_half) {
    std::vector<PlainOrt> own;
    std::generate_n(std::back_inserter(own), 4, [&] { return PlainOrt(model, 0); });
    for (const std::size_t size : {64U, 128U}) {
      baselines[2].consider(own, ", a session each", sorted, size, {own.size()});
    }
  }

  SessionOptions setup = {
      .providers = {options}, .batch = "batch_size", .strict = true, .no_cache = true};
  if (test.is_text()) {
    setup.profiles = {Profile::parse("batch_size=1:64:1024,sequence_length=1:48:256")};
    setup.pad = {"sequence_length"};
  }
  const Session session(model, setup);
  const double warm_up = seconds_for([&] { session.warm_up(requests); });
  CheckedLoad load(plain, requests);
  load.run(session, Seconds(1), 1);
  load.run(session, Seconds(3), timed_stride);

  std::vector<double> ours;
  for (int i = 0; i < rounds; ++i) {
    for (Baseline& baseline : baselines) {
      baseline.rates.push_back(baseline.load->run(round));
    }
    ours.push_back(load.run(session, round, timed_stride));
  }

  fmt::print("{}\n", test.model);
  for (const Baseline& baseline : baselines) {
    fmt::print("  {:<28}{:>9.0f} a second ({})\n", baseline.name, median(baseline.rates),
               baseline.how);
  }
  const double speedup = median(ours) / median(baselines.back().rates);
  fmt::print("  {:<28}{:>9.0f} a second, {:.2f}x sorted; error {:.1e}; warm-up {:.1f} s\n",
             "shapelane", median(ours), speedup, load.error(), warm_up);
  double slowdown =
      lone_slowdown(session, options, test.is_text() ? sentences(1, 32) : requests.front());
  if (test.is_text()) {
    slowdown = std::max(slowdown, lone_slowdown(session, options, sentences(1, 50)));
  }
  const bool met = load.error() <= test.tolerance &&
                   (test.target == 0 || (speedup >= test.target && slowdown <= most_lone_slowdown));
  fmt::print("  {}\n", !met ? "MISSED" : test.target > 0 ? "met" : "no target");
  std::fflush(stdout);
  return met;
}

bool all(const std::filesystem::path& build) {
  if (!announce("cuda")) {
    return true;
  }
  bool met = true;
  for (const Case& test : cases) {
    if (is_chosen(test.model)) {
      met &= measure(build, test);
    }
  }
  return met;
}

}  // namespace
}  // namespace shapelane::benchmark

int main(int count, char** words) {
  return shapelane::benchmark::run(count, words, shapelane::benchmark::all);
}
