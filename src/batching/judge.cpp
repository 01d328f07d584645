#include "batching/judge.hpp"

#include <algorithm>

#include "support/json.hpp"
#include "support/text.hpp"

namespace shapelane {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int format_version = 1;

/// What makes a model impossible to pack, to check or to cut back.
std::optional<std::string> obstacle_in(const Setup& setup) {
  for (const auto* infos : {&setup.model.inputs(), &setup.model.outputs()}) {
    for (const TensorInfo& info : *infos) {
      if (info.type != DataType::undefined && !can_pack(info.type)) {
        return fmt::format("{} is of type {}", quote(info.name), to_string(info.type));
      }
    }
  }
  return setup.dataflow.obstacle_to_replay();
}

/// An operator that is known to draw on all the elements of a tensor at once.
std::optional<std::string> coupler_in(const Setup& setup) {
  for (const Graph::Node& node : setup.model.impl().graph.nodes) {
    if (node.op.starts_with("DynamicQuantize") && setup.dataflow.computes(node)) {
      return fmt::format("dynamic quantization ({}) takes one scale from a whole tensor",
                         printable(node.op));
    }
    if (node.op == "BatchNormalization" && node.outputs.size() > 1) {
      return "a BatchNormalization node is in training mode, and takes its mean from a whole batch";
    }
  }
  return std::nullopt;
}

}  // namespace

Judge::Judge(const Setup& setup, const Layout& layout, Executor& executor)
    : setup_(setup),
      layout_(layout),
      merging_{"merging", "--batch", "requests run one by one", layout.has_batch()},
      padding_{"padding", "--pad", "requests keep their own shapes", layout.has_padding()},
      evidence_(layout, setup.model.inputs().size()) {
  for (Verdict* verdict : {&merging_, &padding_}) {
    const bool trusted =
        verdict == &merging_ ? setup.options.trust_merging : setup.options.trust_padding;
    std::optional<std::string> reason = verdict->allowed ? obstacle_in(setup) : std::nullopt;
    if (verdict->allowed && !reason && !trusted) {
      reason = coupler_in(setup);
    }
    if (reason) {
      object(*verdict, *reason);
      permits(*verdict);
    }
  }
  if (merges() || pads()) {
    standard_.emplace(setup, layout, executor);
  }
}

bool Judge::admits(const Batch& batch) {
  // Other devices may narrow types, and so differ from the CPU whatever the batch. For them the CPU
  // runs both sides, and does so first, which spares compiling a bucket that is then refused.
  return permits(batch) && (standard_->is_the_device() || review(batch, nullptr));
}

bool Judge::approves(const Batch& batch, const std::vector<Tensor>& outputs,
                     Evidence::Seconds took) {
  evidence_.earn(took);
  standard_->shapes().learn(batch.request(), outputs);
  return has_batch_axes(batch, outputs) && standard_->is_the_device() ? review(batch, &outputs)
                                                                      : permits(batch);
}

void Judge::probe(const Batch& batch) {
  if (!standard_->can_run()) {
    review(batch, nullptr);
    return;
  }
  const std::vector<Tensor> outputs = standard_->run(batch.request());
  has_batch_axes(batch, outputs) ? review(batch, &outputs) : permits(batch);
}

std::string Judge::objection_to_merging() const {
  const std::lock_guard lock(mutex_);
  return merging_.objection;
}

std::string Judge::save() const {
  const std::lock_guard lock(mutex_);
  return dump({{"version", format_version},
               {"against_merging", merging_.objection},
               {"against_padding", padding_.objection},
               {"vouched", vouched_},
               {"evidence", evidence_.save()}});
}

void Judge::restore(std::string_view saved) {
  try {
    const Json json = Json::parse(saved);
    if (json.at("version") != format_version) {
      return;
    }
    for (Verdict* verdict : {&merging_, &padding_}) {
      const std::string reason = json.at(fmt::format("against_{}", verdict->act));
      if (!reason.empty()) {
        object(*verdict, reason);
      }
    }
    evidence_.restore(json.at("evidence"));
    vouched_ = json.value("vouched", false);
  } catch (const Json::exception&) {
    setup_.journal.note(
        "the stored verdicts cannot be read, so merging and padding are checked anew");
  }
}

bool Judge::has_batch_axes(const Batch& batch, const std::vector<Tensor>& outputs) {
  const auto flaw = batch.merges() ? standard_->find_batch_axes(batch, outputs) : std::nullopt;
  if (flaw) {
    object(merging_, *flaw);
  }
  return !flaw;
}

bool Judge::review(const Batch& batch, const std::vector<Tensor>* outputs) {
  if (!standard_->can_run()) {
    if (!vouched_) {
      throw Unsound(ErrorCode::failed,
                    "merging and padding cannot be checked, as the ONNX file is not there and the "
                    "compiled folder has no verdicts for this setup\n  compile again, or set the "
                    "plan's 'model' to that file");
    }
    setup_.journal.note(
        "the ONNX file is not there, so merging and padding rest on the checks made when "
        "compiling");
    return permits(batch);
  }
  const SessionOptions& options = setup_.options;
  const bool doubts_padding = batch.pads() && !options.trust_padding;
  const Evidence::Needs needs =
      evidence_.needs(batch, doubts_padding || (batch.merges() && !options.trust_merging));
  if (needs.jobs.empty()) {
    return permits(batch);
  }
  const Clock::time_point start = Clock::now();
  const std::vector<Tensor> merged =
      outputs != nullptr ? *outputs : standard_->run(batch.request());
  if (!has_batch_axes(batch, merged)) {
    return permits(batch);
  }
  const std::vector<ValueRange> values = evidence_.values_with(batch, needs);
  const auto junk =
      needs.junk && doubts_padding ? std::span(values) : std::span<const ValueRange>();
  if (std::ranges::all_of(needs.jobs,
                          [&](std::size_t job) { return examine(batch, merged, job, junk); })) {
    evidence_.record(batch, needs, values);
  }
  if (needs.sample) {
    evidence_.spend(Clock::now() - start);
  }
  return permits(batch);
}

bool Judge::examine(const Batch& batch, const std::vector<Tensor>& outputs, std::size_t job,
                    std::span<const ValueRange> junk) {
  const std::vector<Tensor> alone = standard_->run(batch.jobs()[job]->request);
  std::vector<Tensor> in_batch(alone.size());
  for (std::size_t i = 0; i < alone.size(); ++i) {
    if (const Spot spot = standard_->spot_of(batch, job, i);
        fits(alone[i].shape(), outputs[i], spot)) {
      in_batch[i] = take(outputs[i], spot, alone[i].shape());
    }
  }
  const std::optional<std::string> change =
      standard_->difference(*batch.jobs()[job], in_batch, alone);
  if (change && blame(batch, job, alone, in_batch, *change)) {
    return false;
  }
  return junk.empty() || !batch.pads(job) || try_junk(batch, job, alone, junk);
}

/// Finds what made the change, and objects to it. Returns false if the user trusts that.
bool Judge::blame(const Batch& batch, std::size_t job, const std::vector<Tensor>& alone,
                  const std::vector<Tensor>& in_batch, const std::string& change) {
  Job* const subject = batch.jobs()[job];
  const bool doubts_padding = batch.pads(job) && !setup_.options.trust_padding;
  const bool doubts_merging = batch.merges() && !setup_.options.trust_merging;
  if (!doubts_padding && !doubts_merging) {
    return false;
  }
  if (const auto drift = standard_->difference(*subject, standard_->run(subject->request), alone)) {
    const std::string reason = "it cannot be checked, as a second run alone changes " + *drift;
    object(merging_, reason);
    object(padding_, reason);
    return true;
  }
  const std::vector<Tensor> padded =
      batch.pads(job) ? standard_->run_padded(subject, batch.sizes()) : alone;
  const std::optional<std::string> by_padding = standard_->difference(*subject, padded, alone);
  if (by_padding && doubts_padding) {
    object(padding_, "it changes " + *by_padding);
    return true;
  }
  if (!batch.merges()) {
    object(padding_, "it changes " + change);
    return true;
  }
  const std::optional<std::string> by_merging =
      by_padding ? standard_->difference(*subject, padded, in_batch) : change;
  if (by_merging && doubts_merging) {
    object(merging_, "it changes " + *by_merging);
  }
  return by_merging && doubts_merging;
}

/// Zeros can hide a leak, such as an unmasked maximum, that other real values show.
bool Judge::try_junk(const Batch& batch, std::size_t job, const std::vector<Tensor>& alone,
                     std::span<const ValueRange> values) {
  for (const auto extreme : {&ValueRange::greatest, &ValueRange::least}) {
    std::vector<double> junk;
    for (const ValueRange& range : values) {
      // Beyond this a double may round an integer out of its type.
      const bool usable =
          !range.is_mask && std::isfinite(range.*extreme) &&
          (is_float(setup_.model.inputs()[junk.size()].type) || std::abs(range.*extreme) < 0x1p53);
      junk.push_back(usable ? range.*extreme : layout_.pad_value(junk.size()));
    }
    Job* const subject = batch.jobs()[job];
    if (const auto change = standard_->difference(
            *subject, standard_->run_padded(subject, batch.sizes(), junk), alone)) {
      object(padding_, "other values in the padding would change " + *change);
      return false;
    }
  }
  return true;
}

void Judge::object(Verdict& verdict, const std::string& reason) {
  {
    const std::lock_guard lock(mutex_);
    if (!verdict.allowed || !verdict.sound) {
      return;
    }
    verdict.objection = reason;
    verdict.tried = setup_.options.strict;
    verdict.sound = false;
  }
  if (!setup_.options.strict) {
    setup_.journal.warn(
        fmt::format("{}, because {} is not safe: {}", verdict.instead, verdict.act, reason));
  }
}

bool Judge::permits(const Batch& batch) const {
  return (!batch.merges() || permits(merging_)) && (!batch.pads() || permits(padding_));
}

bool Judge::permits(const Verdict& verdict) const {
  if (!verdict.sound && setup_.options.strict) {
    throw Unsound(ErrorCode::failed, fmt::format("{} is not safe: {}\n  leave out {}, or strict",
                                                 verdict.act, verdict.objection, verdict.flag));
  }
  return verdict.sound;
}

}  // namespace shapelane
