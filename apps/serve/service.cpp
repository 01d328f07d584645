#include "serve/service.hpp"

#include <algorithm>

#include <shapelane/runtime.hpp>

#include "base/json.hpp"
#include "base/text.hpp"
#include "serve/embeddings.hpp"
#include "serve/infer_response.hpp"
#include "serve/inflate.hpp"
#include "serve/limits.hpp"
#include "serve/request_json.hpp"
#include "serve/rerank.hpp"

namespace shapelane::serve {
namespace {

using Action = Route::Action;

/// An inference that is one request to a session.
class SessionInference : public Inference {
 public:
  explicit SessionInference(Pending pending) : pending_(std::move(pending)) {}

  bool has_ended() const override { return pending_.wait_for({}); }
  Tensors get() const override { return pending_.get(); }
  bool cancel() override { return pending_.cancel(); }
  void abandon() override { pending_.abandon(); }
  void on_done(std::function<void()> callback) override {
    pending_.on_done([callback = std::move(callback)](const Pending& /*ended*/) { callback(); });
  }

 private:
  Pending pending_;
};

/// An inference that is one step of a sequence. It updates the sequence before the client is
/// answered, so that the client's next request finds the sequence as the answer implies.
class StepInference final : public SessionInference {
 public:
  StepInference(Pending pending, Sequences& sequences, SequenceStep step, const Stream& stream)
      : SessionInference(std::move(pending)),
        sequences_(sequences),
        step_(std::move(step)),
        stream_(stream) {}

  /// The server's callback owns this object, and so keeps it alive.
  void on_done(std::function<void()> callback) override {
    SessionInference::on_done([this, callback = std::move(callback)] {
      sequences_.end_step(step_, stream_, has_succeeded());
      callback();
    });
  }

 private:
  bool has_succeeded() const {
    try {
      get();
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  Sequences& sequences_;
  SequenceStep step_;
  Stream stream_;
};

/// Encodes the response to one request of the Open Inference Protocol.
class InferEncoder final : public ResponseEncoder {
 public:
  InferEncoder(const std::string& model, ResponseOptions options)
      : model_(model), options_(std::move(options)) {}

  std::uint64_t max_bytes(const Tensors& outputs) const override {
    return max_data_bytes(options_, outputs);
  }
  Response encode(const Tensors& outputs) const override {
    return write_infer_response(model_, options_, outputs);
  }

 private:
  const std::string& model_;
  ResponseOptions options_;
};

/// Completes `body` with the readiness. An empty `error` means ready.
Response readiness(Json body, const std::string& error) {
  body["ready"] = error.empty();
  if (!error.empty()) {
    body["error"] = error;
  }
  return {dump(body), error.empty() ? Status::ok : Status::unavailable};
}

Json index_entry(const ServedModel& model) {
  Json entry = {{"name", model.signature.name}, {"version", model_version}, {"state", "READY"}};
  if (const std::string error = model.session.report().device_error; !error.empty()) {
    entry["state"] = "UNAVAILABLE";
    entry["reason"] = error;
  }
  return entry;
}

Json openai_entry(const ServedModel& model, std::time_t created) {
  return {{"id", model.signature.name},
          {"object", "model"},
          {"created", created},
          {"owned_by", "shapelane"}};
}

/// The health endpoints need no token, so they name neither the model nor the cause.
constexpr const char* why_not_ready = "a model's device has failed";

}  // namespace

Service::Service(std::vector<ServedModel> models, AccessPolicy access, std::uint64_t body_bytes,
                 const SequenceLimits& sequence_limits)
    : models_(std::move(models)), access_(std::move(access)), body_bytes_(body_bytes) {
  for (const ServedModel& model : models_) {
    if (!model.signature.state_inputs.empty()) {
      sequences_.try_emplace(model.signature.name, sequence_limits);
    }
  }
}

void Service::check_headers(const Request& request) const {
  const Route route = Route::of(request);
  // An orchestrator's health probes carry no token, and their responses reveal nothing.
  if (route.action != Action::live && route.action != Action::ready &&
      route.action != Action::health) {
    access_.check(request);
  }
  if (route.model) {
    model_of(route);
  }
}

Reply Service::answer(Request request) {
  const Route route = Route::of(request);
  switch (route.action) {
    case Action::infer:
      return infer(model_of(route), std::move(request));
    case Action::embeddings:
      return infer_text(TextTask::embed, std::move(request));
    case Action::rerank:
      return infer_text(TextTask::rerank, std::move(request));
    default:
      return describe(route);
  }
}

const ServedModel& Service::model_named(std::string_view name) const {
  const auto found = std::ranges::find(
      models_, name, [](const ServedModel& model) -> auto& { return model.signature.name; });
  if (found == models_.end()) {
    std::vector<std::string> names;
    names.reserve(models_.size());
    for (const ServedModel& model : models_) {
      names.push_back(quote(model.signature.name));
    }
    throw FieldError(
        Status::not_found,
        fmt::format("there is no model {} here, only {}", quote(name), fmt::join(names, ", ")),
        "model", "model_not_found");
  }
  return *found;
}

const ServedModel& Service::model_of(const Route& route) const {
  const std::string name = route.model.value_or("");
  const ServedModel& model = model_named(name);
  if (route.version && *route.version != model_version) {
    throw HttpError(Status::not_found,
                    fmt::format("model {} has no version {}, only {}", quote(name),
                                quote(*route.version), model_version));
  }
  return model;
}

/// A request may leave out `model` if only one model could be meant.
const ServedModel& Service::text_model_of(const json_fields::Value& root, TextTask task) const {
  const auto does_task = [&](const ServedModel& model) {
    return model.text && model.text->task == task;
  };
  const ServedModel* model = &models_.front();
  if (const auto name = read_field(root, "model", json_fields::as_name)) {
    // A served name has no slash, so a hub id such as `intfloat/e5-small-v2` means its last part.
    model = &model_named(name->substr(name->rfind('/') + 1));
  } else if (std::ranges::count_if(models_, does_task) == 1) {
    model = &*std::ranges::find_if(models_, does_task);
  } else if (models_.size() > 1) {
    throw FieldError(Status::bad_request, "'model' is missing; /v1/models lists the names",
                     "model");
  }
  if (!does_task(*model)) {
    const std::string why = !model->text ? model->why_no_text
                            : task == TextTask::embed
                                ? "it is a reranker, for /v1/rerank"
                                : "it is an embedding model, for /v1/embeddings";
    throw FieldError(Status::bad_request,
                     fmt::format("model {} cannot {}: {}", quote(model->signature.name),
                                 task == TextTask::embed ? "embed" : "rerank", why),
                     "model");
  }
  return *model;
}

/// Calls `submit` with the current time, and counts its inference or its error in the metrics.
template <class Submit>
Reply Service::count_inference(const ServedModel& model, ErrorFormat format, const Submit& submit) {
  const std::string& name = model.signature.name;
  const Metrics::Clock::time_point start = metrics_.begin(name);
  const auto count = [this, &name, start](Status status) { metrics_.end(name, start, status); };
  try {
    DeferredResponse deferred = submit(start);
    deferred.count = count;
    return deferred;
  } catch (const std::exception&) {
    Response response = current_error(format);
    count(response.status);
    return response;
  }
}

Reply Service::infer(const ServedModel& model, Request request) {
  return count_inference(model, ErrorFormat::kserve, [&](Metrics::Clock::time_point start) {
    inflate_body(request, body_bytes_);
    InferRequest parsed = read_infer_request(request, model.signature);
    RunOptions options{.outputs = names_of(parsed.response_options.outputs),
                       .refuse_when_full = true,
                       .priority = parsed.priority};
    if (parsed.timeout) {
      options.deadline = start + *parsed.timeout;
    }
    auto encoder = std::make_shared<const InferEncoder>(model.signature.name,
                                                        std::move(parsed.response_options));
    if (parsed.sequence) {
      Sequences& sequences = sequences_.at(model.signature.name);
      options.stream = sequences.begin_step(*parsed.sequence, model.session);
      auto step =
          std::make_shared<StepInference>(model.session.submit(std::move(parsed.inputs), options),
                                          sequences, *parsed.sequence, *options.stream);
      return DeferredResponse{std::move(step), parsed.priority, std::move(encoder)};
    }
    Pending pending = model.session.submit(std::move(parsed.inputs), std::move(options));
    return DeferredResponse{std::make_shared<SessionInference>(std::move(pending)), parsed.priority,
                            std::move(encoder)};
  });
}

Reply Service::infer_text(TextTask task, Request request) {
  inflate_body(request, body_bytes_);
  const json_fields::Value document = parse_request_json(request.body);
  const json_fields::Value& root = json_fields::as_object(document, "the request");
  const ServedModel& model = text_model_of(root, task);
  const TextModel& text_model = model.text.value();
  return count_inference(model, ErrorFormat::openai, [&](Metrics::Clock::time_point /*start*/) {
    const std::uint64_t priority =
        read_field(root, "priority", json_fields::as_priority).value_or(0);
    TextRequest parsed = task == TextTask::embed
                             ? read_embeddings_request(root, model.signature.name, text_model)
                             : read_rerank_request(root, text_model);
    const auto inference = std::make_shared<TextInference>(
        model.session, text_model, priority,
        reserve_for_texts(request.body.size() +
                          text_count(parsed.input) * limits::bytes_for_each_text));
    inference->start(std::move(parsed.input));
    return DeferredResponse{inference, priority, std::move(parsed.encoder)};
  });
}

/// Counts `bytes` toward the limit on unanswered texts, until the result is destroyed.
std::shared_ptr<void> Service::reserve_for_texts(std::uint64_t bytes) {
  const std::uint64_t others = unanswered_text_bytes_.fetch_add(bytes);
  std::shared_ptr<void> reservation(
      nullptr, [this, bytes](void* /*null*/) { unanswered_text_bytes_ -= bytes; });
  if (others > 0 && others + bytes > limits::unanswered_text_bytes &&
      bytes > limits::small_body_bytes) {
    throw HttpError(Status::unavailable,
                    fmt::format("over {} of texts are waiting for answers",
                                describe_bytes(limits::unanswered_text_bytes)));
  }
  return reservation;
}

bool Service::is_ready() const {
  return std::ranges::all_of(models_, [](const ServedModel& model) {
    return model.session.report().device_error.empty();
  });
}

Response Service::describe(const Route& route) {
  switch (route.action) {
    case Action::live:
      return {dump({{"live", true}})};
    case Action::ready:
      return readiness(Json::object(), is_ready() ? "" : why_not_ready);
    case Action::health:
      if (!is_ready()) {
        throw HttpError(Status::unavailable, why_not_ready);
      }
      return readiness(Json::object(), "");
    case Action::server_metadata:
      return {dump({{"name", "shapelane"},
                    {"version", version()},
                    {"extensions", Json::array({"binary_tensor_data", "model_configuration",
                                                "schedule_policy", "sequence"})}})};
    case Action::metrics: {
      std::map<std::string, Report> reports;
      for (const ServedModel& model : models_) {
        reports[model.signature.name] = model.session.report();
      }
      std::map<std::string, SequenceCounts> sequences;
      for (auto& [name, table] : sequences_) {
        sequences[name] = table.counts();
      }
      return metrics_.expose(reports, sequences);
    }
    case Action::index: {
      Json list = Json::array();
      for (const ServedModel& model : models_) {
        list.push_back(index_entry(model));
      }
      return {dump(list)};
    }
    case Action::model_list: {
      Json list = Json::array();
      for (const ServedModel& model : models_) {
        list.push_back(openai_entry(model, started_));
      }
      return {dump({{"object", "list"}, {"data", list}})};
    }
    case Action::model_entry:
      return {dump(openai_entry(model_of(route), started_))};
    case Action::model_ready:
      return readiness({{"name", model_of(route).signature.name}},
                       model_of(route).session.report().device_error);
    case Action::model_configuration:
      return {model_of(route).signature.configuration()};
    default:
      return {model_of(route).signature.metadata()};
  }
}

}  // namespace shapelane::serve
