#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "packing/row_runner.hpp"
#include "providers/executor.hpp"
#include "session/packed_models.hpp"

namespace shapelane {

/// Holds the loaded models of a session that uses sequence packing. A packed model is a rewrite of
/// the original that takes a row: the tokens of several requests, concatenated. The constructor
/// loads every packed model. If that is a single model for rows of any size, the constructor also
/// warms it up at every row size that will be used.
///
/// Rows run on `row_executors`. This object's own `run`, `warm_up` and `allocate` serve the
/// requests that are not packed. The first such call loads the original model, so a session that
/// packs every request never compiles or holds that model.
class PackedExecutor final : public Executor {
 public:
  /// Loads the model in the given `Setup` on the execution provider, with the given provider
  /// options.
  using Open = std::function<std::unique_ptr<Executor>(const Setup&, const Settings&)>;

  /// `setup` holds the original model and its checked options, and must outlive the executor.
  /// `models` must not be empty, and goes from the shortest row to the longest.
  PackedExecutor(const Setup& setup, std::vector<PackedModel> models, Settings settings, Open open);

  /// One executor for each of the packed models.
  std::vector<RowExecutor> row_executors() const;

  Device device() const override { return full_row().device(); }
  std::vector<int> gpu_indices() const override { return full_row().gpu_indices(); }
  const Placement& placement() const override { return full_row().placement(); }
  ExecutorTraits traits() const override { return full_row().traits(); }
  ComputeType precision() const override { return full_row().precision(); }

  Tensor allocate(DataType type, Shape shape) override {
    return unpacked().allocate(type, std::move(shape));
  }
  bool allows_output_views() const override {
    return is_loaded_ && unpacked_->allows_output_views();
  }
  std::vector<Tensor> run(const Request& request) override { return unpacked().run(request); }
  void warm_up(std::span<const Request> samples) override { unpacked().warm_up(samples); }

  /// Fills in the report with the compiled shapes and the total run counts of all the loaded
  /// models.
  void describe(Report& report) const override;

 private:
  const Executor& full_row() const { return *rows_.back(); }
  Executor& unpacked();

  const Setup& setup_;
  std::vector<PackedModel> models_;
  Settings settings_;
  Open open_;
  std::deque<RowSetup> row_setups_;
  std::vector<std::unique_ptr<Executor>> rows_;
  std::mutex loading_;
  std::unique_ptr<Executor> unpacked_;
  std::atomic<bool> is_loaded_{};  ///< True once `unpacked_` is set.
};

}  // namespace shapelane
