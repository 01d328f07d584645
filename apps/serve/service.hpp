#pragma once

#include <atomic>
#include <cstdint>
#include <ctime>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "serve/access.hpp"
#include "serve/json_fields.hpp"
#include "serve/metrics.hpp"
#include "serve/routes.hpp"
#include "serve/sequences.hpp"
#include "serve/served_model.hpp"

namespace shapelane::serve {

/// Serves a fixed set of models with the Open Inference Protocol (KServe v2), and text models also
/// with OpenAI's and Cohere's protocols. It checks access, routes each request, submits inferences
/// to the model's session, and keeps the metrics. The server's own health endpoints skip the access
/// check, but a model's `ready` does not.
class Service : public Handler {
 public:
  /// `body_bytes` limits the size of a compressed body after decompression.
  Service(std::vector<ServedModel> models, AccessPolicy access, std::uint64_t body_bytes,
          const SequenceLimits& sequence_limits);

  void check_headers(const Request& request) const override;
  Reply answer(Request request) override;
  ErrorFormat error_format(std::string_view target) const override {
    return Route::error_format(target);
  }
  void count(Status status) override { metrics_.count_response(status); }

 private:
  const ServedModel& model_named(std::string_view name) const;
  const ServedModel& model_of(const Route& route) const;
  const ServedModel& text_model_of(const json_fields::Value& root, TextTask task) const;
  template <class Submit>
  Reply count_inference(const ServedModel& model, ErrorFormat format, const Submit& submit);
  Reply infer(const ServedModel& model, Request request);
  Reply infer_text(TextTask task, Request request);
  std::shared_ptr<void> reserve_for_texts(std::uint64_t bytes);
  Response describe(const Route& route);
  bool is_ready() const;

  // The models' threads use these two, which must therefore outlive the models.
  std::map<std::string, Sequences> sequences_;  ///< For each model that has state, by its name.
  std::atomic<std::uint64_t> unanswered_text_bytes_{};
  std::vector<ServedModel> models_;
  std::time_t started_ = std::time(nullptr);
  AccessPolicy access_;
  std::uint64_t body_bytes_;
  Metrics metrics_;
};

}  // namespace shapelane::serve
