#pragma once

#include <span>
#include <vector>

#include <shapelane/report.hpp>
#include <shapelane/tensor.hpp>

#include "core/request.hpp"
#include "runtime/placement.hpp"

namespace shapelane {

/// A model loaded on one provider: it routes checked requests to its lanes. Thread-safe.
class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  /// Where tensors may be, beside the host.
  virtual Device device() const { return {}; }

  virtual const Placement& placement() const = 0;

  /// Whether it makes use of the permission to pad.
  virtual bool pads() const { return false; }

  /// Returns the outputs in the request's order.
  virtual std::vector<Tensor> run(const Request& request) = 0;

  /// Prepares for requests like these, whose outputs have no buffers.
  virtual void warm_up(std::span<const Request> samples) = 0;

  /// Fills in the device, the precision, the lanes, and the counts of runs.
  virtual void describe(Report& report) const = 0;
};

}  // namespace shapelane
