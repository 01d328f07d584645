#include "providers/qnn/vendor.hpp"

#include <algorithm>
#include <mutex>

#include "core/rewrite.hpp"
#include "padding/buckets.hpp"
#include "providers/compiled/executor.hpp"
#include "providers/qnn/route.hpp"
#include "providers/qnn/socs.hpp"
#include "support/text.hpp"
#include "support/whole_file.hpp"

namespace shapelane::qnn {
namespace {

namespace fs = std::filesystem;

constexpr const char* context_file = "ep.context_file_path";

/// The Saver and IR backends record calls, and report success with whatever the outputs held.
bool only_records(const OptionMap& options) {
  const std::string backend = text_option(options, "backend_path").value_or("");
  return options.contains("qnn_saver_path") || backend.find("QnnSaver") != std::string::npos ||
         backend.find("QnnIr") != std::string::npos;
}

/// QNN keeps the context that a group of sessions shares in one place for the whole process.
std::mutex forming_a_group;

class QnnVendor final : public Vendor {
 public:
  QnnVendor(const Setup& setup, const Settings& settings)
      : setup_(setup), settings_(settings), all_(provider_options(settings.options, settings.raw)) {
    // A missing library shows now, even where no shape is known to compile for.
    Ort::SessionOptions trial;
    append_provider(load_ort(), settings, trial);
    if (settings.options.contains(share_contexts)) {
      group_size_ = all_buckets(setup, most_compiled_lanes).value().size();
      scratch_.emplace(fs::temp_directory_path());
      open_group_ = std::unique_lock(forming_a_group);
    }
  }

  ~QnnVendor() override {
    // A group that is left open takes in the next session's lanes, and aborts the process at exit.
    if (open_group_ && compiled_ > 0) {
      try {
        compiled_ = group_size_ - 1;
        compile(setup_.model.inputs());
      } catch (const std::exception&) {
        // Creating the provider has closed the group, whatever became of the model.
      }
    }
  }

  std::string_view name() const override { return "qnn"; }
  bool needs_static_shapes() const override { return true; }
  bool compiles_together() const override { return group_size_ > 0; }

  std::unique_ptr<OrtSession> compile(std::vector<TensorInfo> inputs) override {
    OptionMap raw = settings_.raw;
    ++compiled_;
    const std::unique_lock closing =
        compiled_ == group_size_ ? std::move(open_group_) : std::unique_lock<std::mutex>();
    if (compiled_ <= group_size_) {
      raw["ep.context_enable"] = raw[share_contexts] = "1";
      raw["ep.stop_share_ep_contexts"] = spell(compiled_ == group_size_);
      set_apart(inputs, raw);
      raw.emplace(context_file, to_utf8(scratch_->path() / "context.onnx"));
    }
    if (raw.contains(context_file) && compiled_ > 1) {
      // A context file that exists is an error, so each lane gets a name of its own.
      raw[context_file] = to_utf8(numbered(path_from_utf8(raw[context_file]), compiled_));
    }
    Ort::SessionOptions options = session_options(setup_, raw);
    append_provider(load_ort(), settings_, options);
    return std::make_unique<OrtSession>(setup_, with_inputs(setup_.model, inputs),
                                        std::move(options));
  }

  std::vector<Tensor> run(const OrtSession& session, const Request& request) const override {
    if (only_records(all_)) {
      session.run(to_host(request));
      fail(ErrorCode::failed, "QNN recorded the request, but its Saver computes no outputs",
           "the record is in the folder saver_output; for answers, run without the Saver");
    }
    return request.performance_mode.empty()
               ? session.run(request)
               : session.run(request, run_options(settings_, request.performance_mode));
  }

  void describe(Report& report) const override {
    const std::string backend =
        text_option(all_, "backend_path").value_or(text_option(all_, "backend_type").value_or(""));
    const std::optional<std::int64_t> number = integer_option(all_, "soc_model");
    const Soc* const soc = find_soc(number.value_or(0));
    report.device = fmt::format("{}{}", printable(backend), simulated ? " simulator" : "");
    if (number) {
      report.device +=
          soc != nullptr ? fmt::format(" for {}", soc->name) : fmt::format(" for SoC {}", *number);
    }
    report.precision =
        backend == "cpu" ? "int64 in 32 bits" : "floats in 16 bits; int64 in 32 bits";
  }

 private:
  /// Graphs in one context need names of their own. ONNX Runtime makes those from a hash of the
  /// folder of external weights, if there is one, and otherwise of the inputs' and nodes' names.
  void set_apart(std::vector<TensorInfo>& inputs, OptionMap& raw) const {
    const Model::Impl& model = setup_.model.impl();
    const auto given = std::ranges::find(inputs, false, &TensorInfo::optional);
    if (!model.graph.external_files.empty()) {
      fs::path folder = model.weights_folder;
      for (std::size_t i = 0; i < compiled_; ++i) {
        folder /= ".";
      }
      raw[weights_folder_setting] = to_utf8(folder);
    } else if (compiled_ > 1 && given != inputs.end()) {
      given->name += fmt::format("_lane{}", compiled_);
    }
  }

  const Setup& setup_;
  Settings settings_;
  OptionMap all_;
  std::size_t group_size_{};
  std::size_t compiled_{};
  std::optional<TemporaryFolder> scratch_;
  std::unique_lock<std::mutex> open_group_;
};

}  // namespace

std::unique_ptr<Executor> open(const Setup& setup, const Settings& settings) {
  return open_compiled(setup, std::make_unique<QnnVendor>(setup, settings));
}

Ort::RunOptions run_options(const Settings& settings, std::string_view performance_mode) {
  Ort::RunOptions options;
  options.AddConfigEntry("qnn.htp_perf_mode", std::string(performance_mode).c_str());
  options.AddConfigEntry(
      "qnn.htp_perf_mode_post_run",
      text_option(settings.options, "htp_performance_mode").value_or("default").c_str());
  return options;
}

}  // namespace shapelane::qnn
