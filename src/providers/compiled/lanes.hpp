#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "providers/compiled/ep_context_cache.hpp"
#include "providers/lane_stats.hpp"

namespace shapelane {

/// Caches a model's lanes. Each is loaded from disk, or compiled, when it is first needed. A lane
/// here is a compiled ONNX Runtime session. There is one for each set of input shapes or, if the
/// compiler takes dynamic shapes, for each choice of optional inputs. Beyond `max_compiled_lanes`
/// (32), the cache evicts the least recently used lane. Thread-safe: requests on existing lanes
/// keep running while a new lane is compiled.
class CompiledLanes {
 public:
  /// One compiled session, with its shapes as text and its usage counts.
  struct Lane {
    std::unique_ptr<OrtSession> session;
    std::string shapes;
    LaneStats stats;
    std::uint64_t last_use{};
  };

  /// With `suggest_padding`, the warning about evictions advises the user to allow padding.
  CompiledLanes(const Model& model, const SessionOptions& options, Diagnostics& diagnostics,
                VendorCompiler& compiler, bool suggest_padding)
      : diagnostics_(diagnostics),
        compiler_(compiler),
        suggest_padding_(suggest_padding),
        contexts_(model, options, diagnostics, compiler) {}

  /// Adds a lane for each set of input shapes in `buckets`, with a single call of the compiler. Use
  /// this only if `compiler.compiles_together()` is true.
  void compile_together(std::span<const Shapes> buckets);

  /// Returns the lane for these shapes, compiling it if necessary. Throws if compiling fails, or if
  /// the compiler leaves all the computation on the CPU (with `strict`, any of it).
  std::shared_ptr<Lane> get(const Shapes& shapes);

  /// Fills in the report's cache status, lanes and node counts.
  void describe(Report& report) const;

 private:
  std::shared_ptr<Lane> find(const Shapes& key);
  std::shared_ptr<Lane> add(const Shapes& key, std::unique_ptr<OrtSession> session);

  Diagnostics& diagnostics_;
  VendorCompiler& compiler_;
  bool suggest_padding_;
  EpContextCache contexts_;
  std::mutex compiling_;
  mutable std::mutex mutex_;
  std::map<Shapes, std::shared_ptr<Lane>> lanes_;
  std::uint64_t uses_{};
};

}  // namespace shapelane
