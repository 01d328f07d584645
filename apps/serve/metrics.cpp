#include "serve/metrics.hpp"

#include "base/os.hpp"
#include "base/text.hpp"

namespace shapelane::serve {
namespace {

std::string label(std::string_view name, std::string_view value) {
  std::string text = fmt::format("{}=\"", name);
  for (const char letter : printable(value)) {
    text += letter == '\\' || letter == '"' ? std::string{'\\', letter} : std::string{letter};
  }
  return text + '"';
}

std::string label(Status status) { return label("code", std::to_string(static_cast<int>(status))); }

/// Collects the lines of one metric, which Prometheus's text format requires to be adjacent.
class MetricFamily {
 public:
  MetricFamily(std::string_view name, std::string_view type, std::string_view help)
      : name_(name), text_(fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type)) {}

  template <class Value>
  void add(const std::vector<std::string>& labels, Value value, std::string_view suffix = {}) {
    text_ +=
        fmt::format("{}{}{} {}\n", name_, suffix,
                    labels.empty() ? "" : fmt::format("{{{}}}", fmt::join(labels, ",")), value);
  }

  const std::string& text() const { return text_; }

 private:
  std::string_view name_;
  std::string text_;
};

std::string sequence_metrics(const std::map<std::string, SequenceCounts>& sequences) {
  MetricFamily open("shapelane_sequences_open", "gauge", "Sequences whose state is being kept.");
  MetricFamily started("shapelane_sequences_started_total", "counter",
                       "Sequences that were opened.");
  MetricFamily expired("shapelane_sequences_expired_total", "counter",
                       "Sequences that were idle for too long.");
  MetricFamily refused("shapelane_sequences_refused_total", "counter",
                       "Sequences that found no room to start.");
  for (const auto& [name, counts] : sequences) {
    const std::string model = label("model", name);
    open.add({model}, counts.open);
    started.add({model}, counts.started);
    expired.add({model}, counts.expired);
    refused.add({model}, counts.refused);
  }
  return sequences.empty() ? "" : open.text() + started.text() + expired.text() + refused.text();
}

}  // namespace

void Metrics::count_response(Status status) {
  const std::lock_guard lock(mutex_);
  ++responses_[status];
}

Metrics::Clock::time_point Metrics::begin(const std::string& model) {
  const std::lock_guard lock(mutex_);
  ++models_[model].in_flight;
  return Clock::now();
}

void Metrics::end(const std::string& model, Clock::time_point start, Status status) {
  const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
  const std::lock_guard lock(mutex_);
  Inferences& inferences = models_[model];
  --inferences.in_flight;
  ++inferences.ended[status];
  if (status == Status::ok) {
    inferences.seconds += seconds;
    for (std::size_t i = 0; i < bucket_seconds.size(); ++i) {
      inferences.within[i] += seconds <= bucket_seconds[i] ? 1U : 0U;
    }
  }
}

Response Metrics::expose(const std::map<std::string, Report>& reports,
                         const std::map<std::string, SequenceCounts>& sequences) {
  MetricFamily info("shapelane_model_info", "gauge", "Where each model runs.");
  MetricFamily requests("shapelane_requests_total", "counter",
                        "Inference requests, by HTTP status.");
  MetricFamily in_flight("shapelane_requests_in_flight", "gauge",
                         "Requests that are queued or running.");
  MetricFamily queue_depth("shapelane_queue_depth", "gauge", "Requests that are waiting to start.");
  MetricFamily duration("shapelane_request_duration_seconds", "histogram",
                        "From a request's last byte until its answer is ready to send.");
  MetricFamily executions("shapelane_executions_total", "counter", "Runs that answered requests.");
  MetricFamily responses("shapelane_http_responses_total", "counter",
                         "All responses, by HTTP status.");
  MetricFamily memory("process_resident_memory_bytes", "gauge", "Resident memory size in bytes.");
  memory.add({}, os::resident_memory());

  const std::lock_guard lock(mutex_);
  for (const auto& [name, report] : reports) {
    const std::string model = label("model", name);
    const Inferences& inferences = models_[name];
    info.add({model, label("provider", report.provider), label("device", report.device)}, 1);
    for (const auto& [status, count] : inferences.ended) {
      requests.add({model, label(status)}, count);
    }
    in_flight.add({model}, inferences.in_flight);
    queue_depth.add({model}, report.queued);
    for (std::size_t i = 0; i < bucket_seconds.size(); ++i) {
      duration.add({model, label("le", fmt::to_string(bucket_seconds[i]))}, inferences.within[i],
                   "_bucket");
    }
    const std::uint64_t answered = inferences.ended.at(Status::ok);
    duration.add({model, label("le", "+Inf")}, answered, "_bucket");
    duration.add({model}, inferences.seconds, "_sum");
    duration.add({model}, answered, "_count");
    executions.add({model}, report.executions);
  }
  for (const auto& [status, count] : responses_) {
    responses.add({label(status)}, count);
  }
  return {.body = info.text() + requests.text() + in_flight.text() + queue_depth.text() +
                  duration.text() + executions.text() + sequence_metrics(sequences) +
                  responses.text() + memory.text(),
          .headers = {{"Content-Type", "text/plain; version=0.0.4; charset=utf-8"}}};
}

}  // namespace shapelane::serve
