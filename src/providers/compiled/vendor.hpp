#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include <shapelane/report.hpp>

#include "runtime/ort_session.hpp"

namespace shapelane {

/// A provider that compiles the model for the shapes it is told: what is particular to it.
class Vendor {
 public:
  Vendor() = default;
  Vendor(const Vendor&) = delete;
  Vendor& operator=(const Vendor&) = delete;
  virtual ~Vendor() = default;

  virtual std::string_view name() const = 0;

  /// Whether each lane takes one shape, or else all that the profiles allow.
  virtual bool needs_static_shapes() const = 0;

  /// Whether all buckets must be compiled at load, one after another.
  virtual bool compiles_together() const { return false; }

  /// How many requests it runs side by side.
  virtual std::size_t streams() const { return 1; }

  /// Whether its device is the host's own cores.
  virtual bool runs_on_host() const { return false; }

  /// Compiles the model with its inputs declared as `inputs`. Called by one thread at a time.
  virtual std::unique_ptr<OrtSession> compile(std::vector<TensorInfo> inputs) = 0;

  virtual std::vector<Tensor> run(const OrtSession& session, const Request& request) const {
    return session.run(request);
  }

  /// Fills in the device, the precision and the options that were sent.
  virtual void describe(Report& report) const = 0;
};

/// The most lanes that a session keeps compiled. Each may hold a copy of the weights.
constexpr std::size_t most_compiled_lanes = 32;

/// For `Backend::apply`: fixes each dynamic dimension at its one size in the profiles, by name.
/// Throws `bad_setup` where that cannot be done.
void fix_dimensions(const Setup& setup, std::string_view provider, Ort::SessionOptions& options);

}  // namespace shapelane
