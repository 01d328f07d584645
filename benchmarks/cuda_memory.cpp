// Host and GPU memory while ever new shapes arrive. It must have stopped growing after 2,000.

#include "harness.hpp"
#include "support/os.hpp"

namespace shapelane::benchmark {
namespace {

constexpr std::size_t settled_after = 2000;
/// The heap wobbles by about this much, in MiB. A leak of 8 KiB a shape would pass it.
constexpr double allowed_growth = 16;

struct Usage {
  double host = static_cast<double>(os::resident_memory()) * 0x1p-20;
  double gpu = static_cast<double>(gpu_memory_in_use(0)) * 0x1p-20;
};

bool all(const std::filesystem::path& build) {
  if (!announce("cuda")) {
    return true;
  }
  std::vector<std::pair<int, int>> shapes;
  for (int batch = 1; batch <= 16; ++batch) {
    for (int length = 1; length <= 250; ++length) {
      shapes.emplace_back(batch, length);
    }
  }
  std::shuffle(shapes.begin(), shapes.end(), std::mt19937(0));

  const Session session(build / "models/minilm/model.onnx", {.providers = {Cuda{}}});
  fmt::print("{:>8}{:>12}{:>12}{:>8}\n", "shapes", "host MiB", "GPU MiB", "lanes");
  Usage settled;
  for (std::size_t done = 1; done <= shapes.size(); ++done) {
    // Every tenth shape comes often enough to push another out of its lane.
    const Tensors request = sentences(shapes[done - 1].first, shapes[done - 1].second);
    for (int repeat = done % 10 == 0 ? 24 : 1; repeat > 0; --repeat) {
      session.run(request);
    }
    if (done % 500 == 0) {
      const Usage now;
      fmt::print("{:>8}{:>12.1f}{:>12.1f}{:>8}\n", done, now.host, now.gpu,
                 session.report().lanes.size() - 1);
      settled = done == settled_after ? now : settled;
    }
  }
  const Usage last;
  const bool met =
      last.host - settled.host <= allowed_growth && last.gpu - settled.gpu <= allowed_growth;
  fmt::print("growth after {} shapes: host {:.1f} MiB, GPU {:.1f} MiB  {}\n", settled_after,
             last.host - settled.host, last.gpu - settled.gpu, met ? "met" : "MISSED");
  return met;
}

}  // namespace
}  // namespace shapelane::benchmark

int main(int count, char** words) {
  return shapelane::benchmark::run(count, words, shapelane::benchmark::all);
}
