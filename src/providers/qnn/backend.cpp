#include <shapelane/providers/qnn.hpp>

#include "base/files.hpp"
#include "base/text.hpp"
#include "providers/compiled/executor.hpp"
#include "providers/compiled/fixed_dimensions.hpp"
#include "providers/ort_config.hpp"
#include "providers/precision_option.hpp"
#include "providers/qnn/compiler.hpp"
#include "providers/qnn/execution_provider.hpp"
#include "providers/qnn/platform.hpp"
#include "providers/qnn/socs.hpp"
#include "runtime/install_hint.hpp"
#include "setup/buckets.hpp"

namespace shapelane {
namespace qnn {
namespace {

/// Snapdragon X Elite. Without a chip, the simulator would compute in float32, which no NPU does.
constexpr const char* default_simulated_soc = "60";

/// Parses `vtcm_mb`. A number without a unit is in MiB.
std::string check_vtcm(std::string_view text) {
  constexpr std::int64_t mib = 1 << 20;
  const std::int64_t bytes = std::stoll(
      Values::byte_size().check(parse_integer(text) ? fmt::format("{}MiB", text) : text));
  if (bytes % mib != 0 || bytes > 1024 * mib) {
    fail(ErrorCode::bad_setup,
         fmt::format("{} is not a whole number of MiB from 0 to 1024", quote(text)));
  }
  return std::to_string(bytes / mib);
}

Values htp_arch_values() {
  const Values named = Values::one_of(detail::names<Qnn::HtpArch>);
  return {named.description + ", or 0", [named](std::string_view text) {
            return parse_integer(text) == 0 ? "0" : named.check(text);
          }};
}

OptionTable option_table() {
  // These options are not marked `is_path`, because a bare name means one of QNN's own libraries,
  // and must not be resolved against a plan's folder.
  const Values library = {"a path, or the name of one of QNN's libraries", Values::path().check};
  return {
      {"backend_type", SHAPELANE_FIELD(Qnn, backend), Values::one_of(detail::names<Qnn::Backend>),
       "The QNN backend. The default is `htp`, the NPU."},
      {"backend_path", SHAPELANE_FIELD(Qnn, backend_path), library,
       "A backend library, in place of `backend_type`."},
      {"profiling_level", SHAPELANE_FIELD(Qnn, profiling),
       Values::one_of(detail::names<Qnn::Profiling>),
       "How much detail QNN's profiler records. `off` by default."},
      {"profiling_file_path", SHAPELANE_FIELD(Qnn, profiling_file), Values::path(),
       "The CSV file that the profiler appends its timings to."},
      {"rpc_control_latency", SHAPELANE_FIELD(Qnn, rpc_control_latency), Values::integer(0),
       "How long the CPU may take to wake up for the NPU, in microseconds."},
      {"vtcm_mb",
       SHAPELANE_FIELD(Qnn, vtcm),
       {"MiB, or with a unit", check_vtcm},
       "How much of the NPU's fast memory (VTCM) to use. 0 is the default, which leaves it to "
       "QNN."},
      {"htp_performance_mode", SHAPELANE_FIELD(Qnn, performance_mode),
       Values::one_of(detail::names<Qnn::PerformanceMode>),
       "Trades power for speed. `RunOptions::performance_mode` overrides it for one request."},
      {"qnn_saver_path", SHAPELANE_FIELD(Qnn, saver_path), library,
       "Records the calls to QNN for Qualcomm's tools. Requests then fail, as nothing is "
       "computed."},
      {"qnn_context_priority", SHAPELANE_FIELD(Qnn, context_priority),
       Values::one_of(detail::names<Qnn::Priority>),
       "The session's priority relative to other users of the NPU."},
      {"htp_graph_finalization_optimization_mode", SHAPELANE_FIELD(Qnn, finalization_mode),
       Values::integer(0, 3),
       "1 compiles fastest, and 3 gives the fastest code. 0 is the default."},
      {"soc_model",
       SHAPELANE_FIELD(Qnn, soc),
       {soc_names() + ", or a number", check_soc},
       "The chip to compile for. 0 is the default: the machine's own, or SC8380XP in the "
       "simulator."},
      {"htp_arch", SHAPELANE_FIELD(Qnn, htp_arch), htp_arch_values(),
       "The NPU's architecture version, if no chip is named. 0 is the default."},
      {"device_id", SHAPELANE_FIELD(Qnn, device_id), Values::integer(0), "The index of the NPU."},
      {"enable_htp_fp16_precision", SHAPELANE_FIELD(Qnn, fp16), Values::boolean(),
       "Asks for float32 models to run in float16."},
      {"enable_htp_weight_sharing", SHAPELANE_FIELD(Qnn, weight_sharing), Values::boolean(),
       "Compiles all buckets at load, into one context that holds the weights once."},
      {"offload_graph_io_quantization", SHAPELANE_FIELD(Qnn, offload_io_quantization),
       Values::boolean(), "Leaves quantizing the inputs and outputs to the CPU. On by default."},
  };
}

void translate_soc_options(const Setup& setup, OptionMap& options, ErrorList& errors) {
  if (is_simulated() && !options.contains("htp_arch")) {
    options.emplace("soc_model", default_simulated_soc);
  }
  const Soc* const soc = find_soc(integer_option(options, "soc_model").value_or(0));
  const std::optional<std::string> arch = text_option(options, "htp_arch");
  if (soc != nullptr && arch && *arch != soc->htp_arch) {
    errors.add(fmt::format("qnn would ignore htp_arch={}, because {} has {}", *arch, soc->name,
                           soc->htp_arch),
               "give only one of the two");
  }
  if (boolean_option(options, "enable_htp_fp16_precision") == false) {
    setup.diagnostics.warn(
        "with enable_htp_fp16_precision=0, the NPU still computes floats in 16 bits");
  }
}

void translate_session_precision(const Setup& setup, Settings& settings, ErrorList& errors) {
  const bool is_half = setup.options.precision == Precision::fp16;
  const bool is_cpu = text_option(settings.options, "backend_type") == "cpu";
  if (is_half == is_cpu) {
    refuse_precision(setup, "qnn",
                     is_cpu ? "its CPU backend computes in float32" : "it computes in float16",
                     "leave out the precision", errors);
  } else if (is_half) {
    translate_precision(setup, "qnn", "enable_htp_fp16_precision", "1", settings, errors);
  }
}

void translate_options(Setup& setup, Settings& settings, ErrorList& errors) {
  if (setup.options.precision) {
    translate_session_precision(setup, settings, errors);
  }
  OptionMap& options = settings.options;
  // To QNN, 0 means that these options are not set.
  for (const char* key : {"htp_arch", "soc_model", "vtcm_mb"}) {
    if (text_option(options, key) == "0") {
      options.erase(key);
    }
  }
  if (options.contains("backend_path") && options.contains("backend_type")) {
    errors.add("qnn takes backend_type or backend_path, not both");
  } else if (!options.contains("backend_path") && !settings.raw.contains("backend_path")) {
    options.emplace("backend_type", "htp");
  }
  const bool profiling = text_option(options, "profiling_level").value_or("off") != "off";
  if (profiling != options.contains("profiling_file_path")) {
    setup.diagnostics.warn("qnn profiles only with both profiling_level and profiling_file_path");
  }
  translate_soc_options(setup, options, errors);
  // Plugin 2.7.0 has replaced this option with a session setting.
  if (boolean_option(options, "enable_htp_weight_sharing") == true) {
    options[share_contexts] = "1";
    if (!all_buckets(setup, max_compiled_lanes)) {
      errors.add(
          fmt::format("qnn's enable_htp_weight_sharing needs every bucket known, and at most {}",
                      max_compiled_lanes),
          "give each dynamic dimension one size, or a range and --pad");
    }
  }
  options.erase("enable_htp_weight_sharing");
}

ProviderStatus probe(const OrtLibrary& ort) {
  ProviderStatus usable = {.devices = {is_simulated() ? "HTP simulator" : "Qualcomm NPU"},
                           .plugin = is_built_in(plugin(), ort) ? "" : find_plugin(plugin(), ort)};
  try {
    if (is_built_in(plugin(), ort) || !plugin_devices(plugin(), ort).empty()) {
      return usable;
    }
  } catch (const Error& error) {
    return {.availability = Availability::not_installed,
            .reason = error.what(),
            .cure = how_to_fetch("qnn")};
  }
  return {.availability = Availability::no_device,
          .reason = "QNN's plugin finds no Qualcomm NPU",
          .cure = "use a Snapdragon device, or x86-64 for the simulator",
          .plugin = usable.plugin};
}

std::optional<OptionMap> auto_options(const OrtLibrary& ort) {
  const bool real = !is_simulated() && probe(ort).availability == Availability::usable;
  return real ? std::optional(OptionMap{{"backend_type", "htp"}}) : std::nullopt;
}

std::unique_ptr<VendorCompiler> compiler_for(const Setup& setup, const Settings& settings) {
  return make_compiler(ort_config(setup), settings);
}

std::unique_ptr<Executor> open(const Setup& setup, const Settings& settings) {
  const OptionMap& options = settings.options;
  if (text_option(options, "profiling_level").value_or("off") != "off") {
    // Without a file, only Windows has another destination for the timings.
    if (!options.contains("profiling_file_path")) {
      fail(ErrorCode::bad_setup, "qnn's profiling_level needs a profiling_file_path",
           "name a .csv file");
    }
    require_writable(path_from_utf8(options.at("profiling_file_path")));
  }
  return open_compiled(setup, compiler_for(setup, settings));
}

void apply(const Setup& setup, const Settings& settings, Ort::SessionOptions& options) {
  if (settings.options.contains(share_contexts)) {
    fail(ErrorCode::bad_setup,
         "enable_htp_weight_sharing shares weights between buckets, which only a "
         "shapelane::Session has",
         "leave out that option");
  }
  fix_dimensions(setup, "qnn", options);
  append_provider(load_ort(), settings, options);
}

ProviderTraits provider_traits(const OptionMap& /*options*/) {
  return {.shapes = ProviderTraits::ShapeHandling::static_shapes, .simulated = is_simulated()};
}

}  // namespace
}  // namespace qnn

const Backend& qnn_backend() {
  static const Backend backend{.name = "qnn",
                               .ort_name = qnn::plugin().ort_name,
                               .plugin = &qnn::plugin(),
                               .options = qnn::option_table(),
                               .traits = qnn::provider_traits,
                               .translate_options = qnn::translate_options,
                               .probe = qnn::probe,
                               .auto_options = qnn::auto_options,
                               .open = qnn::open,
                               .apply = qnn::apply,
                               .make_compiler = qnn::compiler_for};
  return backend;
}

Provider::Provider(const Qnn& options)
    : Provider("qnn", read_options(qnn_backend().options, &options)) {}

}  // namespace shapelane
