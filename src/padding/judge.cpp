#include "padding/judge.hpp"

#include <algorithm>
#include <cmath>

#include "padding/padded.hpp"
#include "support/elements.hpp"
#include "support/numeric.hpp"
#include "support/text.hpp"

namespace shapelane {
namespace {

constexpr std::size_t first_checks = 3;
constexpr double share_for_checks = 0.02;
constexpr std::size_t most_remembered = 4096;

double default_tolerance(DataType type) {
  return bits_of(type) >= 32 ? 1e-4 : type == DataType::float16 ? 5e-3 : 5e-2;
}

std::optional<std::string> obstacle_in(const Setup& setup) {
  for (const auto* infos : {&setup.model.inputs(), &setup.model.outputs()}) {
    for (const TensorInfo& info : *infos) {
      if (info.type != DataType::undefined && !can_pad(info.type)) {
        return fmt::format("{} is of type {}", quote(info.name), to_string(info.type));
      }
    }
  }
  // What cannot be replayed cannot be checked either, nor its outputs' shapes foreseen.
  if (std::optional<std::string> obstacle = setup.dataflow.obstacle_to_replay()) {
    return obstacle;
  }
  const auto couples = [](const Graph::Node& node) {
    return node.op.starts_with("DynamicQuantize");
  };
  if (!setup.options.trust_padding &&
      std::ranges::any_of(setup.model.impl().graph.nodes, couples)) {
    return "dynamic quantization takes its scale from the padding too";
  }
  return std::nullopt;
}

/// Tells requests apart, as checking one of them again would prove nothing.
std::size_t digest_of(const Request& request) {
  std::size_t digest = 0;
  for (const Tensor* input : request.inputs) {
    if (input != nullptr) {
      const std::string_view bytes(static_cast<const char*>(input->data()), input->bytes());
      digest = digest * 31 + std::hash<std::string_view>()(bytes);
    }
  }
  return digest;
}

std::optional<std::int64_t> size_named(const std::string& name, const Model& model,
                                       const Request& request) {
  for (std::size_t input = 0; input < request.inputs.size(); ++input) {
    const auto& declared = model.inputs()[input].shape;
    for (std::size_t axis = 0;
         request.inputs[input] != nullptr && declared && axis < declared->size(); ++axis) {
      if (!name.empty() && (*declared)[axis].name == name) {
        return request.inputs[input]->shape()[axis];
      }
    }
  }
  return std::nullopt;
}

std::optional<Shape> declared_shape(const Model& model, const Request& request,
                                    std::size_t output) {
  const auto& declared = model.outputs()[output].shape;
  if (!declared) {
    return std::nullopt;
  }
  Shape shape;
  for (const Dimension& axis : *declared) {
    const std::optional<std::int64_t> size =
        axis.size ? axis.size : size_named(axis.name, model, request);
    if (!size) {
      return std::nullopt;
    }
    shape.push_back(*size);
  }
  return shape;
}

}  // namespace

PaddingJudge::PaddingJudge(const Setup& setup)
    : setup_(setup),
      untraced_(setup.model, {.custom_op_libraries = setup.options.custom_op_libraries}) {
  if (const std::optional<std::string> obstacle = obstacle_in(setup)) {
    forbid(*obstacle);
    return;
  }
  Ort::SessionOptions options = session_options(untraced_, {});
  // It runs seldom, and its threads must leave the cores to the device's.
  options.AddConfigEntry("session.intra_op.allow_spinning", "0");
  cpu_.emplace(untraced_, std::move(options));
}

bool PaddingJudge::allows_padding() const {
  const std::lock_guard lock(mutex_);
  return !forbidden_;
}

std::optional<std::vector<Shape>> PaddingJudge::approve(const Request& request,
                                                        const Shapes& bucket) {
  const std::lock_guard lock(mutex_);
  if (forbidden_) {
    forbid(*forbidden_);
    return std::nullopt;
  }
  if (buckets_.size() == most_remembered) {
    buckets_.clear();
  }
  // Each choice of outputs is judged apart: one output may ignore the padding, and another not.
  Shapes key = bucket;
  std::ranges::transform(
      request.outputs, std::back_inserter(key.emplace_back().emplace()),
      [](const Request::Output& output) { return static_cast<std::int64_t>(output.index); });
  Bucket& record = buckets_[key];
  if (record.too_large) {
    return std::nullopt;
  }
  const std::size_t digest = record.checked.size() < first_checks ? digest_of(request) : 0;
  const bool first = record.checked.size() < first_checks && !record.checked.contains(digest);
  const bool sampled = !first && !setup_.options.trust_padding && balance_.count() > 0;
  if (std::optional<std::vector<Shape>> shapes = known_shapes(request);
      shapes && !first && !sampled) {
    return shapes;
  }

  const auto start = std::chrono::steady_clock::now();
  const std::vector<Tensor> alone = run(to_host(request));
  std::vector<Shape> shapes = learn_shapes(request, alone);
  std::optional<std::string> change;
  try {
    if ((first || sampled) && !setup_.options.trust_padding) {
      change = find_change(request, bucket, alone, first);
    }
  } catch (const Error&) {
    record.too_large = true;
    setup_.journal.note("the model fails on a bucket's shapes, so requests for it keep their own");
    return std::nullopt;
  }
  if (first) {
    record.checked.insert(digest);
  }
  if (sampled) {
    balance_ -= std::chrono::steady_clock::now() - start;
  }
  if (change) {
    forbid(*change);
    return std::nullopt;
  }
  return shapes;
}

void PaddingJudge::credit(std::chrono::duration<double> device_time) {
  const std::lock_guard lock(mutex_);
  balance_ += device_time * share_for_checks;
}

std::uint64_t PaddingJudge::runs() const {
  const std::lock_guard lock(mutex_);
  return runs_;
}

std::optional<std::vector<Shape>> PaddingJudge::known_shapes(const Request& request) const {
  std::vector<Shape> shapes;
  for (const Request::Output& output : request.outputs) {
    const auto solo = solo_shapes_.find({shapes_of(request), output.index});
    const std::optional<Shape> shape = solo != solo_shapes_.end() ? solo->second
                                       : declarations_hold_
                                           ? declared_shape(setup_.model, request, output.index)
                                           : std::nullopt;
    if (!shape) {
      return std::nullopt;
    }
    shapes.push_back(*shape);
  }
  return shapes;
}

std::vector<Shape> PaddingJudge::learn_shapes(const Request& request,
                                              const std::vector<Tensor>& alone) {
  if (solo_shapes_.size() >= most_remembered) {
    solo_shapes_.clear();
  }
  std::vector<Shape> shapes;
  for (std::size_t i = 0; i < alone.size(); ++i) {
    const std::size_t output = request.outputs[i].index;
    const Shape& shape = shapes.emplace_back(alone[i].shape());
    solo_shapes_[{shapes_of(request), output}] = shape;
    declarations_hold_ &= declared_shape(setup_.model, request, output).value_or(shape) == shape;
  }
  return shapes;
}

std::optional<std::string> PaddingJudge::find_change(const Request& request, const Shapes& bucket,
                                                     const std::vector<Tensor>& alone,
                                                     bool with_junk) {
  for (const Filler filler : {Filler::pad_value, Filler::largest, Filler::smallest}) {
    if (filler != Filler::pad_value && !with_junk) {
      break;
    }
    const std::vector<Tensor> padded =
        run(PaddedRequest(setup_, request, bucket, filler).request());
    for (std::size_t i = 0; i < alone.size(); ++i) {
      const double tolerance =
          setup_.options.tolerance.value_or(default_tolerance(alone[i].type()));
      const double error = can_cut(padded[i], alone[i].shape())
                               ? relative_error(cut(padded[i], alone[i].shape()), alone[i])
                               : HUGE_VAL;
      if (error > tolerance) {
        return fmt::format(
            "{} output {}, by {:.1e} where the tolerance is {:.1e}",
            filler == Filler::pad_value ? "it changes" : "other values in the padding would change",
            quote(setup_.model.outputs()[request.outputs[i].index].name), error, tolerance);
      }
    }
  }
  return std::nullopt;
}

std::vector<Tensor> PaddingJudge::run(const Request& request) {
  ++runs_;
  return cpu_->run(request);
}

void PaddingJudge::forbid(const std::string& reason) {
  const bool news = !forbidden_;
  if (news) {
    forbidden_ = reason;
  }
  if (setup_.options.strict) {
    fail(ErrorCode::failed, "padding is not safe: " + reason, "leave out --pad, or strict");
  }
  if (news) {
    setup_.journal.warn("requests keep their own shapes, because padding is not safe: " + reason);
  }
}

}  // namespace shapelane
