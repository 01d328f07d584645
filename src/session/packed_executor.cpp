#include "session/packed_executor.hpp"

#include "base/text.hpp"

namespace shapelane {

PackedExecutor::PackedExecutor(const Setup& setup, std::vector<PackedModel> models,
                               Settings settings, Open open)
    : setup_(setup),
      models_(std::move(models)),
      settings_(std::move(settings)),
      open_(std::move(open)) {
  for (const PackedModel& packed : models_) {
    rows_.push_back(open_(row_setups_.emplace_back(setup, packed), settings_for_rows(settings_)));
  }
  if (models_.back().layout.is_ragged) {
    RowRunner(setup, row_executors()).warm_up();
  }
}

std::vector<RowExecutor> PackedExecutor::row_executors() const {
  std::vector<RowExecutor> executors;
  executors.reserve(rows_.size());
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    executors.push_back({models_[i], *rows_[i]});
  }
  return executors;
}

void PackedExecutor::describe(Report& report) const {
  const Report blank = report;
  full_row().describe(report);
  report.lanes.clear();
  report.executions = report.warm_up_runs = 0;
  const auto add = [&](const Executor& executor, const passes::RowLayout* layout) {
    Report own = blank;
    executor.describe(own);
    for (Report::Lane& lane : own.lanes) {
      if (layout != nullptr && !layout->is_ragged) {
        lane.shapes = fmt::format("packed rows of {} tokens", layout->tokens);
      }
      report.lanes.push_back(std::move(lane));
    }
    report.executions += own.executions;
    report.warm_up_runs += own.warm_up_runs;
    report.cache = own.cache == "miss" ? own.cache : report.cache;
  };
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    add(*rows_[i], &models_[i].layout);
  }
  if (is_loaded_) {
    add(*unpacked_, nullptr);
  }
}

Executor& PackedExecutor::unpacked() {
  if (!is_loaded_) {
    const std::lock_guard lock(loading_);
    if (!is_loaded_) {
      unpacked_ = open_(setup_, settings_);
      is_loaded_ = true;
    }
  }
  return *unpacked_;
}

}  // namespace shapelane
