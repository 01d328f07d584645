#include "bench_table.hpp"

#include <array>
#include <cmath>

#include "support/text.hpp"

namespace shapelane::cli {
namespace {

struct Row {
  const char* label;
  const char* key;
  double scale;
};

constexpr auto rows = std::to_array<Row>({
    {"load (ms)", "load_ms", 1},
    {"first request (ms)", "first_request_ms", 1},
    {"median (ms)", "p50_ms", 1},
    {"90th percentile (ms)", "p90_ms", 1},
    {"99th percentile (ms)", "p99_ms", 1},
    {"requests a second", "requests_per_second", 1},
    {"peak host memory (MiB)", "peak_host_bytes", 0x1p-20},
    {"GPU memory (MiB)", "gpu_bytes", 0x1p-20},
});

std::string figure(double value) {
  return value >= 100 ? fmt::format("{:.0f}", value) : fmt::format("{:#.3g}", value);
}

}  // namespace

std::string bench_table(const Json& results) {
  constexpr std::string_view line = "{:<24}{:>12}{:>12}\n";
  std::string text = fmt::format(line, "", "shapelane", "plain ORT");
  for (const Row& row : rows) {
    const Json& ours = results["shapelane"][row.key];
    if (!ours.is_null()) {
      text += fmt::format(line, row.label, figure(ours.get<double>() * row.scale),
                          figure(results["plain"][row.key].get<double>() * row.scale));
    }
  }
  const auto error = results["relative_error"].get<double>();
  return text +
         fmt::format("\n{:.2f}x the throughput of plain ONNX Runtime on {}, with {}\n",
                     results["speedup"].get<double>(), results["plain_provider"].get<std::string>(),
                     error == 0             ? "the same answers"
                     : std::isfinite(error) ? fmt::format("a relative error of {:.1e}", error)
                                            : "different answers");
}

}  // namespace shapelane::cli
