#include "providers/qnn/compiler.hpp"

#include <algorithm>
#include <mutex>

#include "base/files.hpp"
#include "base/text.hpp"
#include "cache/model_cache.hpp"
#include "graph/passes/passes.hpp"
#include "model/model.hpp"
#include "model/rewrite.hpp"
#include "providers/compiled/compiler.hpp"
#include "providers/qnn/execution_provider.hpp"
#include "providers/qnn/platform.hpp"
#include "providers/qnn/socs.hpp"
#include "runtime/ort_loading.hpp"

namespace shapelane::qnn {
namespace {

namespace fs = std::filesystem;

constexpr const char* context_file = "ep.context_file_path";

/// QNN's Saver and IR backends only record calls. They report success without writing the outputs.
bool only_records(const OptionMap& options) {
  const std::string backend = text_option(options, "backend_path").value_or("");
  return options.contains("qnn_saver_path") || backend.find("QnnSaver") != std::string::npos ||
         backend.find("QnnIr") != std::string::npos;
}

/// Sessions that share weights form a group with one QNN context. QNN keeps that context in a
/// process-wide variable, so only one group can be created at a time.
std::mutex shared_context_mutex;

OptionMap with_sharing_options(OptionMap raw, bool is_last) {
  raw[share_contexts] = "1";
  raw["ep.stop_share_ep_contexts"] = option_to_text(is_last);
  return raw;
}

/// Ends a group after a failure, by adding its last session. A group that is left open would absorb
/// the next session's lanes, and abort the process at exit.
void close_group(const std::function<void()>& add_last) {
  try {
    add_last();
  } catch (const std::exception&) {
    // Creating the provider has closed the group, even though the model failed to load.
  }
}

/// True for the nodes that `offload_graph_io_quantization` leaves on the CPU.
bool quantizes_input_or_output(const ir::Node& node, const Model& model) {
  return (node.op == "QuantizeLinear" && index_of(model.inputs(), node.inputs.at(0))) ||
         (node.op == "DequantizeLinear" && index_of(model.outputs(), node.outputs.at(0)));
}

class QnnCompiler final : public VendorCompiler {
 public:
  QnnCompiler(const OrtSessionConfig& config, const Settings& settings)
      : config_(config),
        settings_(settings),
        all_options_(provider_options(settings.options, settings.raw)) {
    // This reveals a missing library now, even if no shape is known yet to compile for.
    Ort::SessionOptions trial;
    append_provider(load_ort(), settings, trial);
  }

  std::string_view name() const override { return "qnn"; }
  bool needs_static_shapes() const override { return true; }
  bool compiles_together() const override { return settings_.options.contains(share_contexts); }

  ComputeType precision() const override {
    return backend() == "cpu" ? ComputeType::float32 : ComputeType::float16;
  }

  Compiled compile(std::span<const Job> jobs) override {
    Compiled compiled;
    if (jobs.size() == 1) {
      compiled.sessions.push_back(
          compile_one(jobs[0].inputs, with_ep_context_options(settings_.raw, jobs[0])));
      return compiled;
    }
    // QNN shares weights only while it writes EPContext models, so a folder is needed even without
    // a cache.
    std::optional<TemporaryFolder> scratch;
    if (jobs[0].context.empty()) {
      scratch.emplace(fs::temp_directory_path());
    }
    const std::lock_guard lock(shared_context_mutex);
    const auto add = [&](Job job, std::size_t number) {
      OptionMap raw =
          with_sharing_options(with_ep_context_options(settings_.raw, job), number == jobs.size());
      if (scratch) {
        raw["ep.context_enable"] = "1";
        raw.emplace(context_file, to_utf8(scratch->path() / fmt::format("{}.onnx", number)));
      }
      make_graph_name_unique(number, job.inputs, raw);
      compiled.sessions.push_back(compile_one(job.inputs, raw));
    };
    for (std::size_t number = 1; number <= jobs.size(); ++number) {
      try {
        add(jobs[number - 1], number);
      } catch (const std::exception&) {
        if (number < jobs.size()) {
          close_group([&] { add({config_.model.inputs(), "", jobs.back().context}, jobs.size()); });
        }
        throw;
      }
    }
    return compiled;
  }

  Sessions load(std::span<const Model> contexts, const std::string& /*metadata*/) override {
    const bool group = contexts.size() > 1;
    const auto lock =
        group ? std::unique_lock(shared_context_mutex) : std::unique_lock<std::mutex>();
    Sessions sessions;
    for (const Model& context : contexts) {
      try {
        sessions.push_back(create_session(
            context, group ? with_sharing_options(settings_.raw, &context == &contexts.back())
                           : settings_.raw));
      } catch (const std::exception&) {
        if (&context != &contexts.back()) {
          close_group(
              [&] { create_session(contexts.back(), with_sharing_options(settings_.raw, true)); });
        }
        throw;
      }
    }
    return sessions;
  }

  cache::Key cache_key() const override {
    // The key omits whether the chip is simulated, because code that the simulator compiles is
    // meant for the real chip.
    cache::Key key = {{"device", chip()}, {"provider version", version(load_ort(), all_options_)}};
    OptionMap options = settings_.options;
    for (const char* run_time_option :
         {"htp_performance_mode", "profiling_level", "rpc_control_latency"}) {
      options.erase(run_time_option);
    }
    cache::add_options(key, options, settings_.raw);
    return key;
  }

  std::string compile_only_option() const override {
    return all_options_.contains("qnn_saver_path") ? "qnn_saver_path"
           : only_records(all_options_)            ? "backend_path"
           : text_option(all_options_, "backend_type") == "cpu"
               ? "backend_type"
               : raw_option_writing_files(settings_.raw);
  }

  std::string why_cannot_load_together() const override {
    // The simulator crashes on them (plugin 2.7.0).
    return is_simulated() ? "the simulator cannot load buckets that share their weights\n"
                            "  run them on the chip, or compile without enable_htp_weight_sharing"
                          : "";
  }

  OptionMap pinned_options() const override {
    const std::optional<std::string> soc = text_option(settings_.options, "soc_model");
    return soc ? OptionMap{{"soc_model", *soc}} : OptionMap();
  }

  std::vector<std::string> device_libraries() const override {
    const Soc* const soc = find_soc(integer_option(all_options_, "soc_model").value_or(0));
    const std::string arch = soc != nullptr ? std::string(soc->htp_arch)
                                            : text_option(all_options_, "htp_arch").value_or("");
    return arch.empty() ? std::vector<std::string>() : npu_libraries(this_platform(), arch);
  }

  Placement without_intended_fallbacks(Placement placement) const override {
    if (boolean_option(all_options_, "offload_graph_io_quantization") == false) {
      return placement;
    }
    std::vector<PlacedNode>& left = placement.cpu.computing;
    for (const ir::Node& node : config_.model.impl().ir.graph.nodes) {
      // Nodes are matched by operator, because they may have no names, or be renamed.
      const auto found = std::ranges::find(left, node.op, &PlacedNode::op);
      if (found != left.end() && quantizes_input_or_output(node, config_.model)) {
        left.erase(found);
      }
    }
    return placement;
  }

  std::vector<Tensor> run(const OrtSession& session, const Request& request) const override {
    if (only_records(all_options_)) {
      session.run(to_host(request));
      fail(ErrorCode::failed, "QNN recorded the request, but its Saver computes no outputs",
           "the recording is in the folder saver_output; to get outputs, run without the Saver");
    }
    return request.performance_mode.empty()
               ? session.run(request)
               : session.run(request, run_options(settings_, request.performance_mode));
  }

  void describe(Report& report) const override {
    report.device = fmt::format("{}{}", printable(backend()), is_simulated() ? " simulator" : "");
    if (all_options_.contains("soc_model")) {
      report.device += " for " + chip();
    }
    report.precision = precision() == ComputeType::float32 ? "int64 in 32 bits"
                                                           : "floats in 16 bits; int64 in 32 bits";
  }

 private:
  std::string backend() const {
    return text_option(all_options_, "backend_path")
        .value_or(text_option(all_options_, "backend_type").value_or(""));
  }

  std::string chip() const {
    if (const std::optional<std::int64_t> number = integer_option(all_options_, "soc_model")) {
      const Soc* const soc = find_soc(*number);
      return soc != nullptr ? std::string(soc->name) : fmt::format("SoC {}", *number);
    }
    const std::optional<std::string> arch = text_option(all_options_, "htp_arch");
    return arch ? "HTP v" + *arch : os::processor_name();
  }

  std::unique_ptr<OrtSession> create_session(const Model& variant, const OptionMap& raw) const {
    Ort::SessionOptions options = session_options(config_, raw);
    append_provider(load_ort(), settings_, options);
    return std::make_unique<OrtSession>(config_, variant, std::move(options));
  }

  std::unique_ptr<OrtSession> compile_one(const std::vector<TensorInfo>& inputs, OptionMap raw) {
    if (++compile_count_ > 1 && settings_.raw.contains(context_file)) {
      // ONNX Runtime refuses to overwrite an EPContext file, so each lane gets its own file name.
      raw[context_file] = to_utf8(numbered_path(path_from_utf8(raw[context_file]), compile_count_));
    }
    return create_session(with_workarounds(with_inputs(config_.model, inputs)), raw);
  }

  /// Avoids three faults of the NPU (plugin 2.7.0):
  /// - A Gather whose indices have several axes and whose result has five gives every row the first
  ///   row's values. Decoders from Transformers 4.57 read their attention mask in that way.
  /// - A 16-bit norm of exactly 16 rows has its rows mixed up by a product whose weights have a
  ///   scale for each channel. That happens for every chip, and also through a Reshape.
  /// - On HTP v81, a mask constant beyond float16 lowers the accuracy of unmasked positions too.
  Model with_workarounds(const Model& lane) const {
    if (precision() != ComputeType::float16) {
      return lane;
    }
    std::optional<ir::Model> graph;
    for (const Pass pass : {passes::flatten_gather_indices, passes::separate_quantized_norms,
                            passes::clamp_mask_constants}) {
      if (std::optional<ir::Model> changed =
              try_pass(pass, lane, graph ? *graph : lane.impl().ir)) {
        graph = std::move(changed);
      }
    }
    return graph ? with_graph(lane, *graph, lane.impl().feed_names) : lane;
  }

  /// Graphs in one QNN context need distinct names. ONNX Runtime derives a graph's name from a hash
  /// of the external weights' folder, if there is one, and otherwise of the input and node names.
  /// So this varies the folder's spelling or one input's name.
  void make_graph_name_unique(std::size_t number, std::vector<TensorInfo>& inputs,
                              OptionMap& raw) const {
    const Model::Impl& model = config_.model.impl();
    const auto given = std::ranges::find(inputs, false, &TensorInfo::optional);
    if (!model.external_files.empty()) {
      fs::path folder = model.weights_folder;
      for (std::size_t i = 0; i < number; ++i) {
        folder /= ".";
      }
      raw[weights_folder_setting] = to_utf8(folder);
    } else if (number > 1 && given != inputs.end()) {
      given->name += fmt::format("_lane{}", number);
    }
  }

  OrtSessionConfig config_;
  Settings settings_;
  OptionMap all_options_;
  std::size_t compile_count_{};
};

}  // namespace

std::unique_ptr<VendorCompiler> make_compiler(const OrtSessionConfig& config,
                                              const Settings& settings) {
  return std::make_unique<QnnCompiler>(config, settings);
}

Ort::RunOptions run_options(const Settings& settings, std::string_view performance_mode) {
  // The plugin ignores `default` as a run option, and has no way back to the state before any mode
  // was set. The nearest mode that it does apply is `balanced`.
  const auto applied = [](std::string_view mode) {
    return std::string(mode == "default" ? "balanced" : mode);
  };
  const std::string session_mode =
      text_option(settings.options, "htp_performance_mode").value_or("default");
  Ort::RunOptions options;
  if (performance_mode != session_mode) {
    options.AddConfigEntry("qnn.htp_perf_mode", applied(performance_mode).c_str());
    options.AddConfigEntry("qnn.htp_perf_mode_post_run", applied(session_mode).c_str());
  }
  return options;
}

}  // namespace shapelane::qnn
