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

/// The executor of a session that packs. It loads each packed model on the provider at once, for a
/// `RowRunner`. Its own `run` takes the requests that are not packed, and loads the original model
/// for the first of them, so that a session which never sees one compiles and holds only its rows.
/// A ragged model is also warmed up at once, at every size of row.
class PackedExecutor final : public Executor {
 public:
  /// Loads a setup's model on the provider.
  using Open = std::function<std::unique_ptr<Executor>(const Setup&, const Settings&)>;

  /// `models` must not be empty, and `setup` must outlive the executor.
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

  /// Adds up the lanes and the runs of all the executors.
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
