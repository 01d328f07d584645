#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <shapelane/detail/provider_traits.hpp>
#include <shapelane/report.hpp>

#include "cache/store.hpp"
#include "runtime/ort_session.hpp"

namespace shapelane {

class Workarounds;

/// The interface to an execution provider that compiles a model for particular input shapes, such
/// as OpenVINO or QNN. An implementation holds what is specific to its vendor, and creates the ONNX
/// Runtime sessions. `EpContextCache` caches the results, and `open_compiled` runs requests on
/// them.
///
/// A *lane* is one ONNX Runtime session, compiled for one set of static or dynamic input shapes. A
/// *compiled folder* holds lanes that were compiled ahead of time, and a file of session options,
/// called the *plan*.
class VendorCompiler {
 public:
  /// Describes one lane to compile.
  struct Job {
    /// The input declarations to compile for, in the model's order. An empty name marks an optional
    /// input whose default is compiled in as a constant.
    std::vector<TensorInfo> inputs;
    std::string shapes;  ///< The inputs' shapes as text, for reports and cache keys.
    /// Where to write the EPContext model, or empty to write none. No other call of `compile`
    /// writes to the same folder.
    std::filesystem::path context{};
    /// The folder to use for the vendor's cache, in place of the folder that the user named. Empty
    /// for no vendor cache.
    std::filesystem::path vendor_cache{};
  };

  using Sessions = std::vector<std::unique_ptr<OrtSession>>;

  /// The result of `compile`.
  struct Compiled {
    Sessions sessions;
    std::string metadata{};  ///< Stored with the EPContext models, and passed to `load`.
  };

  VendorCompiler() = default;
  VendorCompiler(const VendorCompiler&) = delete;
  VendorCompiler& operator=(const VendorCompiler&) = delete;
  virtual ~VendorCompiler() = default;

  virtual std::string_view name() const = 0;

  /// True if each lane runs one shape, and false if a lane runs every shape in the profiles (the
  /// user's ranges of input shapes).
  virtual bool needs_static_shapes() const = 0;

  /// True if the lanes are compiled in one call of `compile` when the model is loaded. QNN needs
  /// that to share the weights between lanes.
  virtual bool compiles_together() const { return false; }

  /// How many requests can run concurrently.
  virtual std::size_t streams() const { return 1; }

  /// True if the device is the host's CPU.
  virtual bool runs_on_host() const { return false; }

  /// The narrowest format in which the device computes float32 values.
  virtual ComputeType precision() const { return ComputeType::float32; }

  /// Creates a session for each of `jobs`. There are several only if `compiles_together`. Only one
  /// thread at a time calls `compile` or `load`.
  virtual Compiled compile(std::span<const Job> jobs) = 0;

  /// Creates a session from each EPContext model that one call of `compile` wrote.
  virtual Sessions load(std::span<const Model> contexts, const std::string& metadata) = 0;

  /// Everything that the compiled code depends on, except the model, the shapes and ONNX Runtime.
  virtual cache::Key cache_key() const = 0;

  /// The name of an option that the user has set and that works only while compiling, such as one
  /// that dumps the vendor's graph. A cache hit would skip its effect, so such an option turns
  /// caching off. Empty if there is none.
  virtual std::string compile_only_option() const = 0;

  /// Why compiled code cannot be stored or cached at present. Empty if it can be.
  virtual std::string why_cannot_store() const { return {}; }

  /// The workarounds for the vendor's known bugs. `Workarounds::record` is stored with the compiled
  /// code. Null if the vendor has no table of known bugs.
  virtual Workarounds* workarounds() { return nullptr; }

  /// Why this machine cannot load lanes that were compiled together. Empty if it can.
  virtual std::string why_cannot_load_together() const { return {}; }

  /// The folder that the user has named for the vendor's own cache, or empty. If it is set, that
  /// cache replaces shapelane's cache of EPContext models, but a compiled folder is still searched
  /// first.
  virtual std::filesystem::path vendor_cache() const { return {}; }

  /// The options that a compiled folder's plan must state, because their defaults differ on the
  /// target device. An example is QNN's `soc_model`, the chip that the model was compiled for.
  virtual OptionMap pinned_options() const { return {}; }

  /// The libraries that the target device needs, but that compiling does not load.
  virtual std::vector<std::string> device_libraries() const { return {}; }

  /// Returns `placement`, the assignment of nodes to providers, changed so that the nodes which
  /// this provider leaves on the CPU on purpose cause no CPU fallback warning.
  virtual Placement without_intended_fallbacks(Placement placement) const { return placement; }

  virtual std::vector<Tensor> run(const OrtSession& session, const Request& request) const {
    return session.run(request);
  }

  /// Fills in the report's device, precision, and the options that were sent to the provider.
  virtual void describe(Report& report) const = 0;
};

/// The maximum number of compiled lanes in one `shapelane::Session`. Each lane may hold its own
/// copy of the weights.
constexpr std::size_t max_compiled_lanes = 32;

/// The first option in `raw` whose name suggests that it makes ONNX Runtime or a vendor write files
/// while compiling. Empty if there is none.
std::string raw_option_writing_files(const OptionMap& raw);

/// Why the compiled model cannot be cached for a later session. Empty if it can be.
std::string why_not_cacheable(const Model& model, const VendorCompiler& compiler);

/// Adds the session settings that make ONNX Runtime write an EPContext model, if the job asks for
/// one.
OptionMap with_ep_context_options(OptionMap raw, const VendorCompiler::Job& job);

}  // namespace shapelane
