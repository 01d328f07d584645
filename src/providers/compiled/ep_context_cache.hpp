#pragma once

#include <atomic>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "cache/model_cache.hpp"
#include "providers/compiled/compiler.hpp"
#include "shapes/shape_counts.hpp"

namespace shapelane {

/// Creates the ONNX Runtime sessions for a set of input shapes from the fastest available source:
/// the compiled folder (made ahead of time), then the cache (the vendor's own, if the user has
/// named its folder), then the vendor's compiler. It stores newly compiled code as ONNX Runtime's
/// EPContext models, in which one node stands for each compiled subgraph. A *bucket* is a shape for
/// each of the model's inputs, unset for an omitted optional input. For a compiler that takes
/// dynamic shapes, it only says which inputs are given.
///
/// Not thread-safe, except that any thread may call `cache_status`.
class EpContextCache {
 public:
  /// All the arguments must outlive this object.
  EpContextCache(const Model& model, const SessionOptions& options, Diagnostics& diagnostics,
                 VendorCompiler& compiler);

  /// Returns a session for each of `buckets`. Pass several buckets only if the compiler
  /// `compiles_together`. Throws if compiling fails, or leaves all computation on the CPU.
  VendorCompiler::Sessions open(std::span<const Shapes> buckets);

  /// Compiles `buckets` into a new entry of a compiled folder, and returns the entry. Throws as
  /// `open` does.
  cache::Entry compile_into(const cache::Store& folder, std::span<const Shapes> buckets);

  /// Text such as `ids [1, 32], mask [1, 32]`.
  std::string describe(const Shapes& bucket) const;

  /// The value of `Report::cache`: `off` if no cache or compiled folder is in use, `hit` if `open`
  /// has been called and has never had to compile, and otherwise `miss`.
  std::string cache_status() const;

 private:
  using Jobs = std::vector<VendorCompiler::Job>;

  bool is_off() const { return !compiled_folder_ && !cache_ && vendor_cache_.empty(); }
  void check_placement(const VendorCompiler::Sessions& sessions) const;
  Jobs jobs_for(std::span<const Shapes> buckets) const;
  cache::Key key_for(const Jobs& jobs);
  bool may_cache(const Jobs& jobs);
  VendorCompiler::Sessions load_or_compile(const Jobs& jobs);
  std::optional<VendorCompiler::Sessions> from_compiled_folder(const cache::Key& key,
                                                               std::size_t count);
  VendorCompiler::Sessions from_cache(const cache::Key& key, const Jobs& jobs);
  VendorCompiler::Sessions from_vendor_cache(const cache::Key& key, Jobs jobs);
  VendorCompiler::Sessions load(const cache::Entry& entry);
  VendorCompiler::Compiled compile(Jobs jobs, const std::filesystem::path& folder = {});

  const Model& model_;
  const SessionOptions& options_;
  Diagnostics& diagnostics_;
  cache::ModelCache model_cache_;
  VendorCompiler& compiler_;
  std::optional<cache::Store> compiled_folder_;
  std::optional<cache::Store> cache_;
  std::filesystem::path vendor_cache_;
  cache::Key base_key_;
  std::set<std::string> cached_shapes_;
  std::atomic<std::size_t> opened_{};
  std::atomic<std::size_t> hits_{};
};

}  // namespace shapelane
