#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "padding/buckets.hpp"
#include "runtime/ort_session.hpp"

namespace shapelane {

/// Decides whether padding keeps a model's answers, by running requests padded and alone on the
/// CPU. That is evidence, not proof. Thread-safe.
class PaddingJudge {
 public:
  /// Warns at once, or with `strict` throws, if the graph itself rules padding out.
  explicit PaddingJudge(const Setup& setup);

  /// False once padding has been found to change answers.
  bool allows_padding() const;

  /// The shapes to cut the outputs back to, or nothing if `request` must not be padded to `bucket`.
  std::optional<std::vector<Shape>> approve(const Request& request, const Shapes& bucket);

  /// Each padded run on the device earns 2% of its time for further checks.
  void credit(std::chrono::duration<double> device_time);

  std::uint64_t runs() const;

 private:
  struct Bucket {
    std::set<std::size_t> checked;  ///< Digests of the first requests.
    bool too_large{};               ///< The model fails at the bucket's own shapes.
  };
  /// Input shapes and an output's index.
  using Question = std::pair<Shapes, std::size_t>;

  std::optional<std::vector<Shape>> known_shapes(const Request& request) const;
  std::vector<Shape> learn_shapes(const Request& request, const std::vector<Tensor>& alone);
  std::optional<std::string> find_change(const Request& request, const Shapes& bucket,
                                         const std::vector<Tensor>& alone, bool with_junk);
  std::vector<Tensor> run(const Request& request);
  void forbid(const std::string& reason);

  const Setup& setup_;
  Setup untraced_;
  mutable std::mutex mutex_;
  std::optional<OrtSession> cpu_;
  std::optional<std::string> forbidden_;
  std::map<Shapes, Bucket> buckets_;
  std::map<Question, Shape> solo_shapes_;
  /// Until an output's declared shape turns out to be untrue, it saves a run for each new shape.
  bool declarations_hold_{true};
  std::chrono::duration<double> balance_{};
  std::uint64_t runs_{};
};

}  // namespace shapelane
