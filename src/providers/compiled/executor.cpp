#include "providers/compiled/executor.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "providers/compiled/lanes.hpp"
#include "setup/buckets.hpp"

namespace shapelane {
namespace {

/// These providers silently compute 64-bit integers in 32 bits, so a value that does not fit is an
/// error.
template <class Wide>
void require_32_bits(const Model& model, const Request& request, std::string_view provider) {
  for (std::size_t i = 0; i < request.inputs.size(); ++i) {
    if (request.inputs[i] == nullptr || request.inputs[i]->type() != data_type_of<Wide>()) {
      continue;
    }
    for (const Wide value : request.inputs[i]->values<Wide>()) {
      if (!std::in_range<std::int32_t>(value)) {
        fail(ErrorCode::bad_input,
             fmt::format("input {} holds {}, but {} computes {} in 32 bits",
                         quote(model.inputs()[i].name), value, provider,
                         to_string(data_type_of<Wide>())),
             "bring the values into that range, or use cpu or cuda");
      }
    }
  }
}

/// The bucket that holds the first profile's opt shapes. With `must_be_known`, nothing if the
/// profile leaves any size open.
std::optional<Shapes> preferred_shapes(const Setup& setup, bool must_be_known) {
  Bounds bounds = setup.bounds_or_declared().front();
  for (std::vector<Bounds::Axis>& axes : bounds.inputs) {
    for (Bounds::Axis& axis : axes) {
      if (axis.range && setup.buckets.contains(axis.label)) {
        axis.range->opt =
            compiled_sizes.for_axis(setup, axis.label).round_up(axis.range->opt, axis.range);
      }
    }
  }
  Shapes shapes;
  bool known = bounds.unbounded_labels().empty();
  for (const TensorInfo& input : setup.model.inputs()) {
    known = known && input.shape;
    shapes.push_back(input.optional ? std::nullopt
                                    : std::optional(bounds.shape_at(shapes.size(), &Range::opt)));
  }
  return known || !must_be_known ? std::optional(shapes) : std::nullopt;
}

/// Runs each request on the compiled lane for its shapes.
class CompiledExecutor final : public Executor {
 public:
  CompiledExecutor(const Model& model, const SessionOptions& options, Diagnostics& diagnostics,
                   std::unique_ptr<VendorCompiler> compiler, bool suggest_padding)
      : model_(model),
        compiler_(std::move(compiler)),
        lanes_(model, options, diagnostics, *compiler_, suggest_padding) {}

  /// Compiles `joint_buckets` in one call, and then the lane for `first_shapes`. Compiling a lane
  /// at load makes a provider that cannot take the model fail in time for the next to be tried.
  void compile_at_load(std::span<const Shapes> joint_buckets,
                       const std::optional<Shapes>& first_shapes) {
    if (!joint_buckets.empty()) {
      lanes_.compile_together(joint_buckets);
    }
    if (first_shapes) {
      placement_ =
          compiler_->without_intended_fallbacks(lanes_.get(*first_shapes)->session->placement());
    }
  }

  const Placement& placement() const override { return placement_; }

  ExecutorTraits traits() const override {
    using enum ExecutorTraits::NewShapes;
    return {compiler_->needs_static_shapes() ? compiled : free, compiler_->streams(),
            compiler_->runs_on_host()};
  }

  ComputeType precision() const override { return compiler_->precision(); }

  std::vector<Tensor> run(const Request& request) override {
    require_32_bits<std::int64_t>(model_, request, compiler_->name());
    require_32_bits<std::uint64_t>(model_, request, compiler_->name());
    const std::shared_ptr<CompiledLanes::Lane> lane = lanes_.get(shapes_of(request));
    std::vector<Tensor> outputs = compiler_->run(*lane->session, request);
    lane->stats.count(request);
    ++executions_;
    return outputs;
  }

  void warm_up(std::span<const Request> samples) override {
    for (const Request& sample : samples) {
      compiler_->run(*lanes_.get(shapes_of(sample))->session, sample);
      ++warm_up_runs_;
    }
  }

  void describe(Report& report) const override {
    compiler_->describe(report);
    lanes_.describe(report);
    report.executions = executions_;
    report.warm_up_runs = warm_up_runs_;
  }

 private:
  const Model& model_;
  std::unique_ptr<VendorCompiler> compiler_;
  CompiledLanes lanes_;
  Placement placement_;
  std::atomic<std::uint64_t> executions_{};
  std::atomic<std::uint64_t> warm_up_runs_{};
};

}  // namespace

std::unique_ptr<Executor> open_compiled(const Setup& setup,
                                        std::unique_ptr<VendorCompiler> compiler) {
  std::vector<Shapes> joint_buckets;
  if (compiler->compiles_together()) {
    joint_buckets = all_buckets(setup, max_compiled_lanes).value_or(std::vector<Shapes>());
  }
  // In a session that packs, the rows have already shown that the provider takes the model, and
  // they serve the preferred shapes.
  const bool is_static = compiler->needs_static_shapes();
  const std::optional<Shapes> first_shapes =
      is_static && !setup.packed.empty() ? std::nullopt : preferred_shapes(setup, is_static);
  const bool suggest_padding =
      setup.options.pad.empty() && setup.padded.empty() && setup.padding.verdict != Verdict::unsafe;
  auto executor = std::make_unique<CompiledExecutor>(setup.model, setup.options, setup.diagnostics,
                                                     std::move(compiler), suggest_padding);
  executor->compile_at_load(joint_buckets, first_shapes);
  return executor;
}

}  // namespace shapelane
