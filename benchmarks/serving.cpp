// `shapelane serve` on the CPU under 256 connections, with every answer checked: MiniLM's
// throughput beside the library's, and then memory over a minute and a half.
//
// Usage: serving [BUILD] [throughput|memory]

#include <deque>

#include "served.hpp"
#include "tensor/numeric.hpp"
#include "traffic.hpp"

namespace shapelane::benchmark {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t connections = 256;
constexpr double tolerance = 1e-4;
constexpr double target_share = 0.85;
constexpr double most_growth = 1.05;

/// A model, its requests, and plain ONNX Runtime's answer to each of them alone.
struct Workload {
  Workload(const std::filesystem::path& file, std::string batch, std::string pad,
           std::vector<Tensors> all)
      : model(file), requests(std::move(all)) {
    options = {
        .providers = {Cpu{}}, .batch = batch, .pad = {pad}, .strict = true, .no_cache = true};
    words = {to_utf8(file), "--provider",   "cpu",      "--batch",   std::move(batch),
             "--pad",       std::move(pad), "--strict", "--no-cache"};
    const PlainOrt plain(model, std::nullopt);
    for (const Tensors& request : requests) {
      expected.push_back(plain.run(request).begin()->second);
      binary.push_back(as_http(request, true));
      json.push_back(as_http(request, false));
    }
  }

  void check(std::size_t request, const Tensor& answer) const {
    if (!(relative_error(answer, expected[request]) <= tolerance)) {
      throw std::runtime_error(fmt::format("request {} got a wrong answer", request));
    }
  }

  Model model;
  SessionOptions options;
  std::vector<std::string> words;  ///< The same, for the command.
  std::vector<Tensors> requests;
  std::vector<Tensor> expected;
  std::vector<std::string> binary;
  std::vector<std::string> json;
};

Workload minilm(const std::filesystem::path& build) {
  return {build / "models/minilm/model.onnx", "batch_size", "sequence_length",
          read_traffic(build / "models/traffic/paragraphs.txt")};
}

/// A model so cheap that the server does all the work, and even a small leak per request shows.
Workload negate(const std::filesystem::path& build) {
  std::vector<Tensors> requests(1000);
  for (unsigned i = 0; i < requests.size(); ++i) {
    requests[i]["x"] = synthetic_tensor(DataType::float32, {1, 1 + i % 64}, i);
  }
  return {build / "test-models/negate.onnx", "N", "L", requests};
}

/// Submits all the requests, one by one. Throws on a wrong answer.
void pass_through_library(const Workload& work, const Session& session) {
  std::deque<Pending> all;
  for (const Tensors& request : work.requests) {
    all.push_back(session.submit(request));
  }
  for (std::size_t i = 0; !all.empty(); ++i, all.pop_front()) {
    work.check(i, all.front().get().begin()->second);
  }
}

/// Each connection sends the next request for as long as `message` has one for that number.
/// Returns how many were answered. Throws on a wrong or lost answer.
template <class Message>
std::size_t drive(const Workload& work, ServerProcess& server, const Message& message) {
  std::atomic<std::size_t> next{};
  std::atomic<std::size_t> answered{};
  std::vector<std::future<void>> clients;
  clients.reserve(connections);
  for (std::size_t i = 0; i < connections; ++i) {
    clients.push_back(std::async(std::launch::async, [&] {
      Client client = server.connect();
      for (std::size_t turn = next++; const std::string* text = message(turn); turn = next++) {
        work.check(turn % work.requests.size(), client.infer(*text));
        ++answered;
      }
    }));
  }
  std::ranges::for_each(clients, &std::future<void>::get);
  return answered;
}

bool keeps_throughput(const std::filesystem::path& build, const Workload& work) {
  const Session session(work.model, work.options);
  ServerProcess server(build, work.words);
  const auto pass = [&](const std::vector<std::string>& texts) {
    drive(work, server,
          [&](std::size_t turn) { return turn < texts.size() ? &texts[turn] : nullptr; });
  };
  const auto rate = [&](const auto& step) {
    return static_cast<double>(work.requests.size()) / seconds_for(step);
  };
  // This pass is not timed, because it warms up both sides.
  pass_through_library(work, session);
  pass(work.binary);
  std::vector<double> binary_shares;
  std::vector<double> json_shares;
  for (int round = 0; round < 3; ++round) {
    const double binary = rate([&] { pass(work.binary); });
    const double library = rate([&] { pass_through_library(work, session); });
    const double json = rate([&] { pass(work.json); });
    fmt::print("requests a second: library {:.0f}, binary {:.0f}, JSON {:.0f}\n", library, binary,
               json);
    std::fflush(stdout);
    binary_shares.push_back(binary / library);
    json_shares.push_back(json / library);
  }
  const bool met = median(binary_shares) >= target_share;
  fmt::print("served MiniLM keeps {:.0f}% in binary, and {:.0f}% in JSON: {}\n",
             100 * median(binary_shares), 100 * median(json_shares), met ? "met" : "MISSED");
  return met;
}

/// JSON and binary take turns. The first half minute is for the allocators to settle.
bool keeps_memory(const std::filesystem::path& build, const Workload& work, std::string_view name) {
  ServerProcess server(build, work.words);
  Client watcher = server.connect();
  const auto start = std::chrono::steady_clock::now();
  std::future<std::size_t> answered = std::async(std::launch::async, [&] {
    return drive(work, server, [&](std::size_t turn) {
      const std::string& text = (turn % 2 == 0 ? work.binary : work.json)[turn % work.json.size()];
      return std::chrono::steady_clock::now() - start < 90s ? &text : nullptr;
    });
  });
  std::array<std::vector<double>, 3> thirds;
  for (std::size_t second = 0; second < 90; ++second) {
    thirds[second / 30].push_back(static_cast<double>(watcher.server_memory()) / (1 << 20));
    std::this_thread::sleep_until(start + std::chrono::seconds(second + 1));
  }
  const bool met = median(thirds[2]) <= most_growth * median(thirds[1]);
  fmt::print("{}: {} answers, all right; {:.1f}, {:.1f} and {:.1f} MiB by half minute: {}\n", name,
             answered.get(), median(thirds[0]), median(thirds[1]), median(thirds[2]),
             met ? "met" : "MISSED");
  return met;
}

bool all(const std::filesystem::path& build) {
  announce("cpu");
  const Workload texts = minilm(build);
  bool met = !is_chosen("throughput") || keeps_throughput(build, texts);
  if (is_chosen("memory")) {
    met = keeps_memory(build, texts, "MiniLM") && met;
    met = keeps_memory(build, negate(build), "negate") && met;
  }
  return met;
}

}  // namespace
}  // namespace shapelane::benchmark

int main(int count, char** words) {
  return shapelane::benchmark::run(count, words, shapelane::benchmark::all);
}
