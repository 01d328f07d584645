// The zoo's models on CUDA with no setup, each beside plain ONNX Runtime. Host to host.
//
// Usage: cuda_no_setup [BUILD [EXPORT...]], where an export is a folder in BUILD/zoo

#include "throughput.hpp"
#include "zoo.hpp"

namespace shapelane::benchmark {
namespace {

constexpr Seconds round(1);
constexpr int rounds = 3;
constexpr std::size_t callers = 16;
/// As in `compare`, for TF32.
constexpr double tolerance = 1e-2;
/// Some models amplify TF32's rounding past that for a few requests, in plain ONNX Runtime too.
/// They must meet this limit with TF32 off on both sides.
constexpr double tolerance_without_tf32 = 1e-3;

/// Prints one line of results, and returns whether its target is met.
bool report(std::string_view what, double plain, double ours, double ratio, bool met,
            std::string_view remark = "") {
  fmt::print("  {:<36}{:>10.4g}{:>10.4g}{:>7.2f}x  {}{}\n", what, plain, ours, ratio,
             met ? "met" : "MISSED", remark);
  std::fflush(stdout);
  return met;
}

SessionOptions no_setup() { return {.providers = {Cuda{}}}; }

/// The GPU's memory in MiB after one caller has sent the traffic twice. It includes the context.
template <class Runner>
double memory_after(const Runner& runner, const std::vector<Tensors>& requests) {
  for (std::size_t i = 0; i < 2 * requests.size(); ++i) {
    runner.run(requests[i % requests.size()]);
  }
  return static_cast<double>(gpu_memory_in_use(0)) * 0x1p-20;
}

bool measure_lone_requests(const Model& model, const std::vector<Tensors>& all) {
  std::vector<Tensors> requests;
  for (std::size_t i = 0; i < all.size(); i += 4) {
    requests.push_back(all[i]);
  }
  const double plain_memory = memory_after(PlainOrt(model, 0), requests);
  const Session session(model, no_setup());
  const double our_memory = memory_after(session, requests);
  const PlainOrt plain(model, 0);
  memory_after(plain, requests);
  std::vector<double> theirs;
  std::vector<double> ours;
  for (const Tensors& request : requests) {
    theirs.push_back(seconds_for(plain.bind(request)) * 1e3);
    ours.push_back(seconds_for([&] { session.run(request); }) * 1e3);
  }
  std::ranges::sort(theirs);
  std::ranges::sort(ours);
  bool met = true;
  for (const std::size_t percentile : {50U, 90U}) {
    const std::size_t rank = ours.size() * percentile / 100;
    const double speedup = theirs[rank] / ours[rank];
    met &= report(fmt::format("lone request, ms at p{}", percentile), theirs[rank], ours[rank],
                  speedup, speedup >= 2);
  }
  const double ratio = our_memory / plain_memory;
  return report("lone requests, MiB on the GPU", plain_memory, our_memory, ratio, ratio <= 1.3) &&
         met;
}

/// Requests a second from threads that each call `run`.
double call_from_threads(const Session& session, const std::vector<Tensors>& requests,
                         Seconds time) {
  std::atomic<std::size_t> next{};
  const Clock::time_point start = Clock::now();
  std::vector<std::future<void>> threads;
  std::generate_n(std::back_inserter(threads), callers, [&] {
    return std::async(std::launch::async, [&] {
      while (Clock::now() - start < time) {
        session.run(requests[next++ % requests.size()]);
      }
    });
  });
  std::ranges::for_each(threads, &std::future<void>::get);
  return static_cast<double>(next) / Seconds(Clock::now() - start).count();
}

bool measure_callers(const Model& model, const PlainOrt& plain,
                     const std::vector<Tensors>& requests) {
  PlainLoad baseline({&plain, 1}, requests, callers, false);
  baseline.run(round);
  bool met = true;
  for (const bool no_batch : {false, true}) {
    SessionOptions options = no_setup();
    options.no_batch = no_batch;
    const Session session(model, options);
    const double first = call_from_threads(session, requests, 4 * round);
    const double theirs = baseline.run(2 * round);
    const double ours = call_from_threads(session, requests, 2 * round);
    met &= report(no_batch ? "16 callers with no_batch, a second" : "16 callers, requests a second",
                  theirs, ours, ours / theirs, ours >= theirs,
                  fmt::format("; {:.0f} in the first {} s", first, (4 * round).count()));
  }
  return met;
}

/// Tells TF32's rounding from a wrong answer.
double error_without_tf32(const Model& model, const std::vector<Tensors>& requests) {
  CheckedLoad load(PlainOrt(model, 0, {}, {{"use_tf32", "0"}}), requests);
  load.run(Session(model, {.providers = {Cuda{.tf32 = false}}}), round, 1);
  return load.error();
}

bool measure_submit(const Model& model, const PlainOrt& plain,
                    const std::vector<Tensors>& requests) {
  Baseline baseline;
  const std::vector<Tensors> sorted = sorted_by_length(requests);
  for (const std::size_t size : {32U, 64U, 128U, 256U}) {
    baseline.consider({&plain, 1}, "", sorted, size, {2, 4, 8});
  }
  const Session session(model, no_setup());
  CheckedLoad load(plain, requests);
  load.run(session, round, 1);
  load.run(session, 4 * round, timed_stride);
  std::vector<double> ours;
  for (int i = 0; i < rounds; ++i) {
    baseline.rates.push_back(baseline.load->run(round));
    ours.push_back(load.run(session, round, timed_stride));
  }
  bool is_right = load.error() <= tolerance;
  if (!is_right && std::isfinite(load.error())) {
    const double error = error_without_tf32(model, requests);
    fmt::print("  with use_tf32=0 on both sides, the error is {:.1e}\n", error);
    is_right = error <= tolerance_without_tf32;
  }
  const double speedup = median(ours) / median(baseline.rates);
  return report("submit, requests a second", median(baseline.rates), median(ours), speedup,
                speedup >= 1.1 && is_right,
                fmt::format("; error {:.1e}; plain with {}", load.error(), baseline.how));
}

bool measure(const std::filesystem::path& build, const std::string& name) {
  const Model model(build / "zoo" / name);
  fmt::print("{:<38}{:>10}{:>10}\n", name, "plain", "shapelane");
  if (model.inputs().front().type == DataType::float32) {
    return measure_submit(model, PlainOrt(model, 0, {}, {{"prefer_nhwc", "1"}}), distinct_images());
  }
  const std::vector<Tensors> requests = traffic_for(model, build);
  bool met = measure_lone_requests(model, requests);
  const PlainOrt plain(model, 0);
  met &= measure_callers(model, plain, requests);
  return measure_submit(model, plain, requests) && met;
}

bool all(const std::filesystem::path& build) {
  if (!announce("cuda") || !announce_zoo(build)) {
    return true;
  }
  bool met = true;
  for (const std::string& name : chosen_exports("resnet50")) {
    met &= measure(build, name);
  }
  return met;
}

}  // namespace
}  // namespace shapelane::benchmark

int main(int count, char** words) {
  return shapelane::benchmark::run(count, words, shapelane::benchmark::all);
}
