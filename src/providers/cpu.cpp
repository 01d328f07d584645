#include <shapelane/providers/cpu.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>

#include "base/os.hpp"
#include "base/text.hpp"
#include "model/model.hpp"
#include "providers/backend.hpp"
#include "providers/lane_stats.hpp"
#include "providers/ort_config.hpp"
#include "providers/precision_option.hpp"
#include "runtime/ort_session.hpp"

namespace shapelane {
namespace cpu {
namespace {

OptionTable option_table() {
  return {
      {"threads", SHAPELANE_FIELD(Cpu, threads), Values::integer(0, 1024),
       "The number of threads for one run. The default, 0, is one for each physical core that the "
       "affinity mask and the CPU quota allow."},
      {"spinning", SHAPELANE_FIELD(Cpu, spinning), Values::boolean(),
       "Idle threads spin before they sleep, which cuts latency but uses CPU. On by default."},
      {"arena", SHAPELANE_FIELD(Cpu, arena), Values::boolean(),
       "Keeps freed memory for later runs. On by default."},
      {"optimization_level", SHAPELANE_FIELD(Cpu, optimization_level),
       Values::one_of(detail::names<Cpu::Optimization>),
       "ONNX Runtime's graph optimization level. `all` by default."},
      {"workers", SHAPELANE_FIELD(Cpu, workers), Values::integer(1, 1024),
       "How many batches run concurrently. By default one for each thread if requests "
       "are merged, else 1."},
  };
}

void add_cpu_options(const Settings& settings, Ort::SessionOptions& options) {
  if (const auto threads = integer_option(settings.options, "threads"); threads > 0) {
    options.SetIntraOpNumThreads(static_cast<int>(threads.value_or(0)));
  }
  if (const auto spinning = boolean_option(settings.options, "spinning")) {
    options.AddConfigEntry("session.intra_op.allow_spinning", option_to_text(*spinning).c_str());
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

void apply(const Setup& /*setup*/, const Settings& settings, Ort::SessionOptions& options) {
  if (settings.options.contains("workers")) {
    fail(ErrorCode::bad_setup, "cpu's workers exist only in a shapelane::Session",
         "leave out that option");
  }
  add_cpu_options(settings, options);
}

Ort::SessionOptions options_for(const OrtSessionConfig& config, const Settings& settings) {
  OptionMap raw = settings.raw;
  if (config.model.impl().runs_in_turns) {
    // Each session has its own threads. Idle ones that spin would take cores from the next session.
    raw.emplace("session.force_spinning_stop", "1");
  }
  Ort::SessionOptions options = session_options(config, raw);
  add_cpu_options(settings, options);
  return options;
}

/// Runs a model on ONNX Runtime's CPU provider.
///
/// Threads that share one run wait for each other at every node. So when every worker has a batch,
/// the batches run concurrently on a second session, whose thread pool has only the threads that
/// the workers leave over.
class CpuExecutor final : public Executor, ReferenceExecutor {
 public:
  /// `batching` is true if requests may be merged, and `batching_requested` if the user asked for
  /// that by naming the batch dimension.
  CpuExecutor(const OrtSessionConfig& config, Diagnostics& diagnostics, Settings settings,
              bool batching, bool batching_requested)
      : config_(config),
        diagnostics_(diagnostics),
        settings_(std::move(settings)),
        session_(config, options_for(config, settings_)) {
    const Clock::duration load_time = Clock::now() - created_;
    const std::int64_t given = integer_option(settings_.options, "threads").value_or(0);
    const std::int64_t threads = given > 0 ? given : static_cast<std::int64_t>(os::core_count());
    const std::optional<std::int64_t> asked = integer_option(settings_.options, "workers");
    const std::int64_t workers = asked.value_or(batching ? threads : 1);
    workers_ = static_cast<std::size_t>(workers);
    if (workers == 1 || threads == 1) {
      return;
    }
    settings_.options["threads"] = std::to_string(std::max<std::int64_t>(threads - workers, 0) + 1);
    if (asked || batching_requested) {
      load_concurrent_session();
    } else if (config.trace_file.empty()) {
      ticks_until_loading_ = load_time.count();
    }
  }

  const Placement& placement() const override { return session_.placement(); }

  ExecutorTraits traits() const override { return {.workers = workers_, .on_host = true}; }

  ReferenceExecutor* reference() override { return this; }

  std::vector<Tensor> run(const Request& request) override {
    const bool counts_down = request.saturated && ticks_until_loading_ > 0;
    const Clock::time_point start = counts_down ? Clock::now() : Clock::time_point();
    std::vector<Tensor> outputs = session_for(request).run(request);
    stats_.count(request);
    if (counts_down) {
      count_down(Clock::now() - start);
    }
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
    report.lanes = {stats_.describe("plain", "any")};
    report.executions = report.lanes.front().executions;
    report.warm_up_runs = warm_up_runs_;
  }

 private:
  using Clock = std::chrono::steady_clock;

  std::vector<Tensor> run_for_check(const Request& request) override {
    return session_for(request).run(request);
  }

  std::vector<TensorInfo> inferred_outputs() const override { return session_.inferred_outputs(); }

  const OrtSession& session_for(const Request& request) const {
    return request.saturated && has_concurrent_session_ ? *concurrent_session_ : session_;
  }

  void load_concurrent_session() {
    concurrent_session_.emplace(config_, options_for(config_, settings_));
    has_concurrent_session_ = true;
  }

  /// Unless the user asked for batching or workers, the second session is loaded only after
  /// saturated runs have taken as long in total as the first session took to load.
  void count_down(Clock::duration took) {
    const Clock::rep before = ticks_until_loading_.fetch_sub(took.count());
    if (before <= 0 || before > took.count()) {
      return;
    }
    try {
      load_concurrent_session();
    } catch (const Error& error) {
      diagnostics_.note(fmt::format("batches share one pool of threads: {}", error.what()));
    }
  }

  OrtSessionConfig config_;
  Diagnostics& diagnostics_;
  Settings settings_;
  Clock::time_point created_ = Clock::now();
  OrtSession session_;
  std::optional<OrtSession> concurrent_session_;
  std::atomic<bool> has_concurrent_session_{};
  std::atomic<Clock::rep> ticks_until_loading_{};
  std::size_t workers_{};
  LaneStats stats_;
  std::atomic<std::uint64_t> warm_up_runs_{};
};

void translate_options(Setup& setup, Settings& settings, ErrorList& errors) {
  if (setup.options.precision == Precision::fp16) {
    refuse_precision(setup, "cpu", "it would be slower than float32",
                     "leave out the precision; `shapelane quantize` makes a model faster on a CPU",
                     errors);
  }
  for (const auto& [key, value] : provider_options({}, settings.raw)) {
    errors.add(fmt::format("cpu would ignore the raw option {}", quote(key)),
               "cpu takes only ONNX Runtime's session settings, whose keys contain a dot");
  }
}

ProviderStatus probe(const OrtLibrary& /*ort*/) { return {.devices = {os::processor_name()}}; }

std::unique_ptr<Executor> open(const Setup& setup, const Settings& settings) {
  return std::make_unique<CpuExecutor>(ort_config(setup), setup.diagnostics, settings,
                                       setup.merges(), !setup.options.batch.empty());
}

ProviderTraits provider_traits(const OptionMap& /*options*/) {
  return {.on_host = true, .has_contrib_ops = true};
}

}  // namespace
}  // namespace cpu

const Backend& cpu_backend() {
  static const Backend backend{.name = "cpu",
                               .ort_name = "CPUExecutionProvider",
                               .options = cpu::option_table(),
                               .traits = cpu::provider_traits,
                               .translate_options = cpu::translate_options,
                               .probe = cpu::probe,
                               .auto_options = default_auto_options,
                               .open = cpu::open,
                               .apply = cpu::apply};
  return backend;
}

Provider::Provider(const Cpu& options)
    : Provider("cpu", read_options(cpu_backend().options, &options)) {}

}  // namespace shapelane
