#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "providers/workarounds/cpu_nodes.hpp"
#include "providers/workarounds/guards.hpp"
#include "providers/workarounds/known_fault.hpp"

namespace shapelane {

/// Protects one model from the operators that a vendor's library is known to compute wrongly. It
/// finds the affected nodes. Each is either moved to the CPU, or guarded by a check that rejects
/// the requests which would trigger the bug.
///
/// A provider loads the result of `rewrite` with `open`, and runs requests with `run`.
class Workarounds {
 public:
  /// `config` holds the model, and everything that it refers to must outlive this object. `vendor`
  /// lists the known bugs.
  Workarounds(const OrtSessionConfig& config, const workarounds::Vendor& vendor);
  Workarounds(const Workarounds&) = delete;
  Workarounds& operator=(const Workarounds&) = delete;

  /// For each node that is moved to the CPU, a clause that says why.
  std::vector<std::string> reasons() const;

  /// True if the model needs no workaround. This is meaningful only with the original ONNX file.
  bool empty() const {
    return cpu_nodes_.empty() && ranges_.empty() && float64_inputs_.empty() &&
           checked_nodes_.empty();
  }

  /// Applies the workarounds to `variant`, which must be the model or a copy in which only the
  /// declarations of the inputs differ.
  Model rewrite(const Model& variant) const;

  /// Loads a result of `rewrite`, or an EPContext model that was compiled from one.
  std::unique_ptr<OrtSession> open(const Model& rewritten, Ort::SessionOptions options) const;

  /// Runs a request on a session from `open`. Throws `bad_input` if a check fails. Thread-safe.
  std::vector<Tensor> run(const OrtSession& session, const Request& request) const;

  /// Describes the workarounds as JSON, to be stored with the compiled model for `restore`.
  Json record() const;

  /// Call this before loading a compiled model, with the `record` that was stored with it, or null
  /// if an earlier release stored none. Throws if the compiled model lacks a needed workaround. If
  /// the original ONNX file is absent, this skips that test, and takes the request checks from
  /// `record`.
  void restore(const Json& record);

 private:
  void add_node(const workarounds::NodeView& view, const workarounds::Vendor& vendor);

  /// The model with one more output, `index_checks_output`, which only `run` asks for.
  Model extended_;
  OrtSessionConfig config_;
  std::vector<workarounds::CpuNode> cpu_nodes_;
  std::vector<workarounds::InputRange> ranges_;
  /// The positions of the float64 inputs that the vendor converts to float32.
  std::set<std::size_t> float64_inputs_;
  /// For each node whose indices the graph checks: its first output, and its description.
  std::vector<std::string> checked_outputs_;
  std::vector<std::string> checked_nodes_;
  bool awaits_record_;
};

}  // namespace shapelane
