#include <shapelane/providers/cpu.hpp>

#include <atomic>

#include "providers/backend.hpp"
#include "runtime/ort_session.hpp"
#include "support/os.hpp"
#include "support/text.hpp"

namespace shapelane {
namespace {

OptionTable option_table() {
  return {
      {"threads", SHAPELANE_FIELD(Cpu, threads), Values::integer(0, 1024),
       "Threads that work on one request. 0, the default, is one for each physical core."},
      {"spinning", SHAPELANE_FIELD(Cpu, spinning), Values::boolean(),
       "Idle threads spin before they sleep, which cuts latency and burns cores. On by default."},
      {"arena", SHAPELANE_FIELD(Cpu, arena), Values::boolean(),
       "Keeps freed memory for later runs. On by default."},
      {"optimization_level", SHAPELANE_FIELD(Cpu, optimization_level),
       Values::one_of(detail::names<Cpu::Optimization>),
       "How far ONNX Runtime rewrites the graph. `all` by default."},
  };
}

void apply(const Setup& /*setup*/, const Settings& settings, Ort::SessionOptions& options) {
  if (const auto threads = integer_option(settings.options, "threads")) {
    options.SetIntraOpNumThreads(static_cast<int>(*threads));
  }
  if (const auto spinning = boolean_option(settings.options, "spinning")) {
    options.AddConfigEntry("session.intra_op.allow_spinning", spell(*spinning).c_str());
  }
  if (boolean_option(settings.options, "arena") == false) {
    options.DisableCpuMemArena();
  }
  if (const auto level = settings.options.find("optimization_level");
      level != settings.options.end()) {
    constexpr std::array levels = {ORT_DISABLE_ALL, ORT_ENABLE_BASIC, ORT_ENABLE_EXTENDED,
                                   ORT_ENABLE_ALL};
    options.SetGraphOptimizationLevel(
        levels.at(static_cast<std::size_t>(from_string<Cpu::Optimization>(level->second))));
  }
}

class CpuExecutor final : public Executor {
 public:
  CpuExecutor(const Setup& setup, Ort::SessionOptions options)
      : session_(setup, std::move(options)) {}

  const Placement& placement() const override { return session_.placement(); }

  std::vector<Tensor> run(const Request& request) override {
    std::vector<Tensor> outputs = session_.run(request);
    ++executions_;
    return outputs;
  }

  void warm_up(std::span<const Request> samples) override {
    for (const Request& sample : samples) {
      session_.run(sample);
      ++warm_up_runs_;
    }
  }

  void describe(Report& report) const override {
    report.device = os::processor_name();
    report.precision = "as in the model";
    report.executions = executions_;
    report.warm_up_runs = warm_up_runs_;
    report.lanes = {{"plain", "any", report.executions}};
  }

 private:
  OrtSession session_;
  std::atomic<std::uint64_t> executions_{};
  std::atomic<std::uint64_t> warm_up_runs_{};
};

void lower(Setup& /*setup*/, Settings& settings, Faults& faults) {
  for (const auto& [key, value] : provider_options({}, settings.raw)) {
    faults.add(fmt::format("cpu would ignore the raw option {}", quote(key)),
               "it takes only session settings, whose keys have a dot");
  }
}

ProviderStatus probe(const OrtLibrary& /*ort*/) { return {.devices = {os::processor_name()}}; }

std::unique_ptr<Executor> open(const Setup& setup, const Settings& settings) {
  Ort::SessionOptions options = session_options(setup, settings.raw);
  apply(setup, settings, options);
  return std::make_unique<CpuExecutor>(setup, std::move(options));
}

}  // namespace

const Backend& cpu_backend() {
  static const Backend backend{.name = "cpu",
                               .ort_name = "CPUExecutionProvider",
                               .options = option_table(),
                               .lower = lower,
                               .probe = probe,
                               .automatic = always_automatic,
                               .open = open,
                               .apply = apply};
  return backend;
}

Provider::Provider(const Cpu& options)
    : Provider("cpu", read_options(cpu_backend().options, &options)) {}

}  // namespace shapelane
