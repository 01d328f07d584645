// Encoders on CUDA with float16 as their only setup. Single requests in arrival order, host to
// host.
//
// Usage: cuda_packed [BUILD [PART...]], where a part is minilm, bert-base, zoo, vit, latency or
// python
//
// Run it from the source folder. The peers need a `python3` that has PyTorch and transformers, and
// the last part needs one that has this package.

#include "base/files.hpp"
#include "base/os.hpp"
#include "base/text.hpp"
#include "process/run_program.hpp"
#include "throughput.hpp"
#include "zoo.hpp"

namespace shapelane::benchmark {
namespace {

namespace fs = std::filesystem;

constexpr Seconds round(1);

/// Requests whose answers are checked against float32 without TF32. The check only shows that the
/// answers are the right ones. `cuda_float16_error` measures their error.
struct Workload {
  Workload(const Model& measured, const std::vector<Tensors>& requests)
      : model(measured), load(PlainOrt(model, 0, {}, {{"use_tf32", "0"}}), requests) {}

  /// The limit is 0.1, or twice the error of plain with TF32 for a model that amplifies rounding.
  bool is_right() const {
    return load.error() <= 0.1 || load.error() <= 2 * load.error_of(PlainOrt(model, 0));
  }

  const Model& model;
  CheckedLoad load;
};

SessionOptions in_float16() { return {.providers = {Cuda{}}, .precision = Precision::fp16}; }

bool report(std::string_view what, double baseline, double ours, bool met) {
  fmt::print("{:<48}{:>10.6g}{:>10.6g}{:>7.2f}x  {}\n", what, baseline, ours, ours / baseline,
             met ? "met" : "MISSED");
  std::fflush(stdout);
  return met;
}

/// The median requests/s of three rounds, or NaN if an answer is wrong or the session warns.
double rate_of(const Session& session, Workload& work, Seconds warm_up = round / 2) {
  CheckedLoad& load = work.load;
  load.run(session, round / 10, 1);
  load.run(session, warm_up, timed_stride);
  std::vector<double> rates(3);
  std::ranges::generate(rates, [&] { return load.run(session, round, timed_stride); });
  const std::vector<std::string> warnings = session.report().warnings;
  if (work.is_right() && warnings.empty()) {
    return median(rates);
  }
  fmt::print("{:.0f} a second does not count: the error is {:.1e}, with {} warnings\n",
             median(rates), load.error(), warnings.size());
  return NAN;
}

double float16_rate(const Model& model, const std::vector<Tensors>& requests) {
  Workload work(model, requests);
  return rate_of(Session(model, in_float16()), work);
}

/// The numbers that a script in benchmarks/ prints.
std::vector<double> run_script(const std::vector<std::string>& arguments, std::size_t count) {
  const os::ProcessResult result = os::run_program("python3", arguments);
  std::istringstream words(result.output);
  std::vector<double> numbers(std::istream_iterator<double>(words), {});
  if (result.status != 0 || numbers.size() != count) {
    throw std::runtime_error(arguments.front() + " failed");
  }
  return numbers;
}

/// The traffic's tokens, cut into texts of 400 to 512 tokens.
std::vector<Tensors> long_texts(const std::vector<Tensors>& traffic) {
  std::vector<std::int64_t> ids;
  for (const Tensors& request : traffic) {
    std::ranges::copy(request.at("input_ids").values<std::int64_t>(), std::back_inserter(ids));
  }
  std::vector<Tensors> texts;
  std::mt19937 random(0);
  for (auto next = ids.begin(); ids.end() - next >= 512;) {
    const auto length = static_cast<std::int64_t>(400 + random() % 113);
    Tensor& text = texts.emplace_back(sentences(1, length)).at("input_ids");
    std::copy_n(std::exchange(next, next + length), length, text.values<std::int64_t>().begin());
  }
  return texts;
}

/// `exports` are of one model, whose channels and layers the peer gets as `size`.
bool beside_packed_peer(const fs::path& build, std::initializer_list<const char*> exports,
                        const std::array<const char*, 2>& size, double target) {
  const std::vector<Tensors> traffic = read_traffic(build / "models/traffic/paragraphs.txt");
  const std::vector<Tensors> texts = long_texts(traffic);
  const TemporaryFolder scratch(build);
  const auto write_lengths = [&](const char* name, const std::vector<Tensors>& requests) {
    std::string lines;
    for (const Tensors& request : requests) {
      lines += fmt::format("{}\n", length_of(request));
    }
    write_atomically(scratch.path() / name, lines);
    return to_utf8(scratch.path() / name);
  };
  const std::vector<double> peer =
      run_script({"benchmarks/packed_peer.py", size[0], size[1], write_lengths("short", traffic),
                  write_lengths("long", texts)},
                 2);
  bool met = true;
  for (const char* name : exports) {
    const double ours = float16_rate(Model(build / name), traffic);
    met &=
        report(fmt::format("{}, the packed peer", name), peer[0], ours, ours >= target * peer[0]);
  }
  const double ours = float16_rate(Model(build / *exports.begin()), texts);
  return report("  400 to 512 tokens", peer[1], ours, ours >= peer[1]) && met;
}

bool beside_float32(const fs::path& build) {
  bool met = true;
  for (const std::string_view name : std::span(zoo_text_models).subspan(1)) {
    const std::string folder = fmt::format("{}-optimum", name);
    const Model model(build / "zoo" / folder);
    const std::vector<Tensors> requests = traffic_for(model, build, own_traffic(build, folder));
    Workload work(model, requests);
    const double before = rate_of(Session(model, {.providers = {Cuda{}}}), work, 5 * round);
    const Session session(model, in_float16());
    const double ours = rate_of(session, work);
    met &= report(fmt::format("{}, float32", name), before, ours,
                  ours >= 2 * before && session.report().packed);
  }
  return met;
}

bool beside_torch_compile(const fs::path& build) {
  const double peer = run_script(
      {"benchmarks/torch_peer.py", to_utf8(build), "vit", "fp16", "--seconds=1", "--bare"}, 1)[0];
  const Model model(build / "zoo/vit-optimum");
  const std::vector<Tensors> images = distinct_images();
  Workload work(model, images);
  const double ours = rate_of(Session(model, in_float16()), work, 5 * round);
  return report("vit, torch.compile", peer, ours, ours >= peer);
}

/// The 99th percentile in seconds, counted from when each request is due. Arrivals are random.
double latency_under_load(const Session& session, const std::vector<Tensors>& requests,
                          double rate) {
  std::vector<double> latencies(static_cast<std::size_t>(rate * 3 * round.count()));
  std::atomic<std::size_t> ended{};
  std::mt19937 random(0);
  std::exponential_distribution<double> gap(rate);
  const Clock::time_point start = Clock::now();
  const auto now = [start] { return Seconds(Clock::now() - start).count(); };
  double due = 0;
  for (std::size_t i = 0; i < latencies.size(); ++i) {
    for (due += gap(random); now() < due;) {
    }
    session.submit(requests[i % requests.size()]).on_done([&, i, due](const Pending& /*done*/) {
      latencies[i] = now() - due;
      ++ended;
    });
  }
  while (ended < latencies.size()) {
    std::this_thread::yield();
  }
  std::ranges::sort(latencies);
  return latencies[latencies.size() * 99 / 100];
}

/// The child's part of `measure_latency`, whose cache is in the folder `cache`.
bool start_and_answer(const fs::path& cache) {
  SessionOptions options = in_float16();
  options.cache_folder = cache;
  const Session session(cache.parent_path().parent_path() / "zoo/minilm-optimum", options);
  session.run(sentences(1, 32));
  return session.report().packed;
}

bool measure_latency(const fs::path& build) {
  const Model model(build / "zoo/minilm-optimum");
  const Session session(model, in_float16());
  const Session by_hand(build / "models/minilm-fp16", {.providers = {Cuda{}}, .no_batch = true});
  const Tensors lone = sentences(1, 32);
  by_hand.warm_up({lone});
  const std::vector<Timings> times =
      time_in_turns({[&] { by_hand.run(lone); }, [&] { session.run(lone); }}, round);
  bool met = report("ms for 1x32, ONNX Runtime's fused float16 graph", times[0].median() * 1e3,
                    times[1].median() * 1e3, times[1].median() <= times[0].median());

  const std::vector<Tensors> requests = traffic_for(model, build);
  Workload work(model, requests);
  const double tail = latency_under_load(session, requests, rate_of(session, work) / 2) * 1e3;
  met &= report("ms at p99 at half the peak rate, the limit", 5, tail, tail < 5);

  const TemporaryFolder scratch(build);
  for (const auto& [which, limit] : {std::pair{"first", 15.0}, {"second", 2.0}}) {
    int status = 0;
    const double seconds = seconds_for([&] {
      status = os::run_program(os::executable(), {to_utf8(scratch.path() / "start")}).status;
    });
    met &= report(fmt::format("seconds for a {} process, the limit", which), limit, seconds,
                  status == 0 && seconds < limit);
  }
  return met;
}

bool measure_python(const fs::path& build) {
  const Model model(build / "zoo/minilm-optimum");
  const double native = float16_rate(model, traffic_for(model, build));
  const double mapped = run_script({"benchmarks/python_map.py", to_utf8(build), "--float16"}, 1)[0];
  return report("map from Python, submit from C++", native, mapped, 2 * mapped >= native);
}

bool all(const fs::path& build) {
  if (!announce("cuda") || !announce_zoo(build)) {
    return true;
  }
  fmt::print("{:<48}{:>10}{:>10}\n", "requests a second, and their baseline", "baseline",
             "float16");
  bool met = !is_chosen("minilm") ||
             beside_packed_peer(build, {"zoo/minilm-optimum", "zoo/minilm-dynamo", "models/minilm"},
                                {"384", "6"}, 1.3);
  met &= !is_chosen("bert-base") ||
         beside_packed_peer(build, {"zoo/bert-base-optimum"}, {"768", "12"}, 1.1);
  met &= !is_chosen("zoo") || beside_float32(build);
  met &= !is_chosen("vit") || beside_torch_compile(build);
  met &= !is_chosen("latency") || measure_latency(build);
  met &= !is_chosen("python") || measure_python(build);
  return met;
}

}  // namespace
}  // namespace shapelane::benchmark

int main(int count, char** words) {
  using namespace shapelane::benchmark;
  const bool is_child = count == 2 && std::string_view(words[1]).ends_with("start");
  return run(count, words, is_child ? start_and_answer : all);
}
